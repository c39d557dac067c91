import { Ban, Check, OctagonX, Play, X } from "lucide-preact";
import { isPipelineId } from "../../../model/ids.js";
import { hasEnded } from "../../../model/states.js";
import { type Job, JobState } from "../../../proto/gen/muster/v1/job_pb.js";
import { Action } from "../../components/action.js";
import { Checkbox } from "../../components/form.js";
import { formatJobTitle } from "../../components/job-table.js";
import { client } from "../../data/client.js";
import { SLOW_POLL_MS, useLive } from "../../data/live.js";
import { hasRole, hasRoleThroughout } from "../../data/rights.js";
import { RetryActions } from "./retry.js";

export function JobActions({ job }: { job: Job }) {
  const terraform = job.spec?.kind.case === "terraform" ? job.spec.kind.value : undefined;
  const isApply = Boolean(terraform?.planId);
  const places = isPipelineId(job.id) ? job : { pools: [job.pool], workspace: terraform?.workspace ?? "" };
  if (hasRoleThroughout("operator", places)) return <Buttons job={job} isApply={isApply} />;
  return terraform && !isApply && hasRoleThroughout("planner", places) ? <ButtonsIfOwnPlan job={job} /> : null;
}

function ButtonsIfOwnPlan({ job }: { job: Job }) {
  const { data } = useLive((call) => client.terraform.getPlan({ id: job.id }, call), [job.id], SLOW_POLL_MS);
  return data?.plan?.own ? <Buttons job={job} /> : null;
}

function Buttons({ job, isApply }: { job: Job; isApply?: boolean }) {
  const retry = !isApply && hasSomethingToRetry(job) && <RetryActions job={job} />;
  if (hasEnded(job)) return <>{retry}</>;

  const isPipeline = isPipelineId(job.id);
  const noun = isPipeline ? "pipeline" : job.members ? "batch" : "job";
  const stop = (force: boolean) => () => client.jobs.cancelJobs({ ids: [job.id], force });
  const isRunning = job.state === JobState.RUNNING;
  return (
    <>
      {retry}
      {job.awaitsApproval && !job.member && !isPipeline && <ApprovalActions job={job} />}
      {job.awaitsRelease && hasRole("operator", { pool: job.pool }) && (
        <Action
          label="Release"
          icon={Play}
          confirmation={{
            title: `Release ${formatJobTitle(job)}?`,
            body: (
              <>
                <p>
                  It was unfinished in the backup that was restored. If it has run since that was taken, it runs again.
                </p>
                <Checkbox name="all">Release every such job in pool {job.pool}</Checkbox>
              </>
            ),
            verb: `Release the ${noun}`,
            run: (form) => client.jobs.releaseJobs(form.has("all") ? { all: true, pool: job.pool } : { ids: [job.id] }),
          }}
        />
      )}
      {!job.cancelRequested && (
        <Action
          label="Cancel"
          icon={Ban}
          confirmation={{
            title: `Cancel ${formatJobTitle(job)}?`,
            body: (
              <p>
                {isRunning
                  ? "What is running gets its stop signal, and is killed if it outlasts its grace period."
                  : !isPipeline && "It will not start."}{" "}
                {isPipeline ? "No more of its jobs start." : `Whatever needs this ${noun} to succeed is canceled too.`}
              </p>
            ),
            verb: `Cancel the ${noun}`,
            isDangerous: true,
            run: stop(false),
          }}
        />
      )}
      {isRunning && (
        <Action
          label="Force stop"
          icon={OctagonX}
          confirmation={{
            title: `Kill ${formatJobTitle(job)}?`,
            body: (
              <p>
                Its processes are killed at once, with no time to clean up.{" "}
                {isApply && "An apply that is killed can leave resources that its state does not know of."}
              </p>
            ),
            verb: `Kill the ${noun}`,
            isDangerous: true,
            run: stop(true),
          }}
        />
      )}
    </>
  );
}

/** Once there is a retry, the page leads to that instead. A pipeline can be retried while its other jobs go on. */
function hasSomethingToRetry(job: Job): boolean {
  const { id, members, retriedAs, cancelRequested } = job;
  if (retriedAs && !members) return false;
  if (!members) return hasEnded(job);
  const unsuccessful = members.failed + members.timedOut + members.lost + members.canceled;
  if (!isPipelineId(id)) return hasEnded(job) && unsuccessful > 0;
  return !retriedAs && unsuccessful > members.skipped && (hasEnded(job) || !cancelRequested);
}

export function ApprovalActions({ job, inRow }: { job: Job; inRow?: boolean }) {
  const [id, title] = [job.id, formatJobTitle(job)];
  const subject = inRow ? title : undefined;
  if (!hasRole("operator", { pool: job.pool })) return null;
  return (
    <>
      <Action
        label="Approve"
        subject={subject}
        icon={Check}
        primary
        confirmation={{
          title: `Approve ${title}?`,
          body: <p>It starts as soon as an agent has room. The audit trail records that you approved it.</p>,
          verb: "Approve and run",
          run: () => client.jobs.approveJob({ id }),
        }}
      />
      <Action
        label="Reject"
        subject={subject}
        icon={X}
        confirmation={{
          title: `Reject ${title}?`,
          body: <p>It is canceled, with whatever needs it to succeed. A retry asks for approval again.</p>,
          verb: "Reject and cancel",
          isDangerous: true,
          run: () => client.jobs.rejectJob({ id }),
        }}
      />
    </>
  );
}
