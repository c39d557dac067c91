import { Terminal } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { hasEnded } from "../../../model/states.js";
import { printable } from "../../../model/text.js";
import { formatPeakMemory, formatProcessorTime } from "../../../model/usage.js";
import type { Job } from "../../../proto/gen/muster/v1/job_pb.js";
import { getJobStyle, getStateStyle, JobBadge } from "../../components/badge.js";
import { Empty } from "../../components/empty.js";
import { Facts, History } from "../../components/facts.js";
import { Choice } from "../../components/filters.js";
import { formatJobTitle, hasNotableReason } from "../../components/job-table.js";
import { Notice } from "../../components/notice.js";
import { Card, Page, Pending } from "../../components/page.js";
import { AgentLink, PoolLink } from "../../components/place-links.js";
import { formatElapsed, Time } from "../../components/time.js";
import { useAddress } from "../../data/address.js";
import { client } from "../../data/client.js";
import { useLive } from "../../data/live.js";
import { LogView } from "../../log/log-view.js";
import { JobActions } from "./actions.js";
import { Attempts } from "./attempts.js";
import { Dependencies } from "./graph.js";
import { RetryNotice } from "./retry.js";
import { Spec } from "./spec.js";

const POLL_MS = 1000;
const MAX_TABS = 8;

export function JobPage({ id }: { id: string }) {
  const { data, error } = useLive((call) => client.jobs.getJob({ id }, call), [id], POLL_MS);
  const trail: [string, string][] = [["Jobs", "jobs"]];
  const job = data?.job;
  if (!job)
    return (
      <Page title="Job" trail={trail}>
        <Pending error={error} />
      </Page>
    );
  if (job.pipelineId) trail.push(["Pipeline", `pipelines/${job.pipelineId}`]);
  if (job.member) trail.push(["Batch", `jobs/${job.member.batchId}`]);
  return (
    <Page
      title={formatJobTitle(job)}
      trail={trail}
      badge={<JobBadge job={job} />}
      about={<code>{job.id}</code>}
      actions={<JobActions job={job} />}
    >
      {hasNotableReason(job) && <Notice tone={getJobStyle(job).tone}>{printable(job.reason)}</Notice>}
      <RetryNotice job={job} />
      <Summary job={job} />
      <Output job={job} />
      <Dependencies job={job} />
      <div class="split">
        <div class="stack">
          {job.attempts.length > 0 && <Attempts job={job} />}
          <Spec spec={job.spec} item={job.member?.item} />
        </div>
        <Card title="Timeline">
          <History events={job.events.map(({ state, cause, time }) => ({ ...getStateStyle(state), cause, time }))} />
        </Card>
      </div>
    </Page>
  );
}

export function Summary({ job, more }: { job: Job; more?: Record<string, ComponentChildren> }) {
  const terraform = job.spec?.kind.case === "terraform" ? job.spec.kind.value : undefined;
  return (
    <Card>
      <Facts
        across
        facts={{
          ...more,
          Pool: job.pool ? <PoolLink pool={job.pool} /> : job.pools.join(", "),
          Agent: job.agentId && <AgentLink pool={job.pool} agentId={job.agentId} agentName={job.agentName} />,
          Plan: terraform && <a href={`plans/${terraform.planId || job.id}`}>{terraform.workspace}</a>,
          Image: job.spec?.image && <code>{job.spec.image}</code>,
          Submitted: <Time at={job.createdAt} />,
          By: job.submittedBy,
          Schedule: job.schedule && <a href={`schedules/${job.schedule}`}>{job.schedule}</a>,
          "Approved by": job.approvedBy,
          "Retry of": job.retryOf && <a href={`jobs/${job.retryOf}`}>The run before</a>,
          Duration: job.startedAt && formatElapsed(job),
          "CPU time": formatProcessorTime(job.usage),
          "Peak memory": formatPeakMemory(job.usage),
          "Exit code": job.exitCode?.toString(),
        }}
      />
    </Card>
  );
}

export function Output({ job }: { job: Job }) {
  const asked = Number(useAddress().query.attempt);
  const attempt = job.attempts.some(({ number }) => number === asked) ? asked : job.attempt;
  if (attempt === 0) {
    return (
      <Card flush>
        <Empty title={hasEnded(job) ? "It never started" : "No output yet"} icon={Terminal}>
          {!hasEnded(job) && "The log follows live once an agent starts the job."}
        </Empty>
      </Card>
    );
  }
  const tabs = job.attempts.filter(({ number }) => number > job.attempt - MAX_TABS || number === attempt);
  return (
    <>
      {job.attempt > 1 && (
        <div class="row">
          <Choice
            label="Log of attempt"
            name="attempt"
            initial={String(job.attempt)}
            options={tabs.map(({ number }) => [String(number), `Attempt ${number}`])}
          />
        </div>
      )}
      <LogView key={attempt} client={client} jobId={job.id} attempt={attempt} />
    </>
  );
}
