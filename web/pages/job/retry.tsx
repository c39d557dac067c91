import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { RotateCw, SlidersHorizontal } from "lucide-preact";
import { useMemo } from "preact/hooks";
import { isPipelineId, newId } from "../../../model/ids.js";
import { MAX_TIMEOUT_DAYS } from "../../../model/readers/job-values.js";
import { parseDurationWithin } from "../../../model/readers/values.js";
import { parseResource } from "../../../model/resources.js";
import type { Job } from "../../../proto/gen/muster/v1/job_pb.js";
import type { LeftBehind, RetryJobRequest } from "../../../proto/gen/muster/v1/job_service_pb.js";
import { Action } from "../../components/action.js";
import { openMessage } from "../../components/dialog.js";
import { Checkbox, Field } from "../../components/form.js";
import { formatJobTitle } from "../../components/job-table.js";
import { Notice } from "../../components/notice.js";
import { useAddress } from "../../data/address.js";
import { client } from "../../data/client.js";
import { parseField, readPairs } from "../../data/form-values.js";

type Changes = Partial<Pick<RetryJobRequest, "resources" | "timeout" | "resume">>;

export function RetryActions({ job }: { job: Job }) {
  const { go } = useAddress();
  // A live pipeline can be retried several times from one page, and its `attempt` tells those apart.
  const idempotencyKey = useMemo(() => newId("job"), [job.id, job.attempt]);
  const retry = async (changes: Changes = {}) => {
    const reply = await client.jobs.retryJob({ id: job.id, idempotencyKey, ...changes });
    const address = `jobs/${reply.job?.id}`;
    // Going to another page would close the message.
    if (reply.leftBehind.length > 0) showLeftBehind(reply.leftBehind, address);
    else go(address);
  };
  const canResume = isPipelineId(job.id) || Boolean(job.spec?.artifacts.length && !job.spec.workdir);
  const body = (
    <>
      <p>This changes what went wrong, and not the jobs that only follow it. An empty field changes nothing.</p>
      <Field label="Timeout" name="timeout" placeholder="As before" hint="For each attempt, such as 30m." />
      <Field
        label="Resources"
        name="resources"
        rows={2}
        mono
        placeholder="memory=8Gi"
        hint="One a line. 0 removes one."
      />
      {canResume && (
        <Checkbox name="resume" on={job.spec?.resume}>
          Start with the last attempt's artifacts, such as a checkpoint
        </Checkbox>
      )}
    </>
  );
  return (
    <>
      <Action label={job.members ? "Retry the rest" : "Retry"} icon={RotateCw} run={retry} />
      <Action
        label="Change and retry"
        icon={SlidersHorizontal}
        confirmation={{
          title: `Retry ${formatJobTitle(job)} with changes`,
          body,
          verb: "Retry with these",
          run: (form) => retry(readChanges(form, job)),
        }}
      />
    </>
  );
}

function showLeftBehind(dependents: LeftBehind[], retryAddress: string): void {
  const notices = dependents.map(({ id, name, reason }) => (
    <Notice tone="busy" key={id}>
      Left out {id ? <a href={`jobs/${id}`}>{name}</a> : "a dependent"}: {reason}
    </Notice>
  ));
  openMessage(
    "Retried, without these jobs",
    <>
      {notices}
      <a href={retryAddress}>Go to the retry</a>
    </>,
  );
}

function readChanges(form: FormData, { spec }: Job): Changes {
  return {
    timeout: parseField(form, "timeout", (given) => durationFromMs(parseDurationWithin(given, 1, MAX_TIMEOUT_DAYS))),
    resources: readPairs(form, "resources", parseResource),
    // A pipeline's jobs may differ, so there an empty box leaves each as it is.
    resume: form.has("resume") || (spec && false),
  };
}

export function RetryNotice({ job: { retriedAs } }: { job: Job }) {
  if (!retriedAs) return null;
  return (
    <Notice tone="busy">
      It was retried as <a href={`jobs/${retriedAs}`}>{retriedAs}</a>.
    </Notice>
  );
}
