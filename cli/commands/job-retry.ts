import { durationFromMs } from "@bufbuild/protobuf/wkt";
import type { Command } from "commander";
import { requireField } from "../../client/connection/replies.js";
import { isPipelineId } from "../../model/ids.js";
import { MAX_TIMEOUT_DAYS } from "../../model/readers/job-values.js";
import { type Pair, parsePairs } from "../../model/readers/values.js";
import { parseResource } from "../../model/resources.js";
import { quoted } from "../../model/text.js";
import { type Job, JobState } from "../../proto/gen/muster/v1/job_pb.js";
import { connectFromFlags } from "../flags/connect.js";
import { addRemoteCommand, type OutputOptions } from "../flags/remote.js";
import { distinctPairs, duration } from "../flags/values.js";
import { JOB } from "../output/jobs.js";
import { printLines, printOne } from "../output/print.js";
import { note } from "../terminal/failure.js";

interface Options extends OutputOptions {
  resource?: Pair<number>[];
  timeout?: number;
  resume?: boolean;
}

const MAX_NAMES_SHOWN = 10;

export function addRetryCommand(job: Command): void {
  const description =
    "Run a job again, or what did not succeed of a batch or a pipeline, with what that canceled. Prints the ID to follow.";
  addRemoteCommand(job, "retry <id>", description)
    .option(
      "--resource <name=amount>",
      "hold this much instead, or with 0 none; may be repeated",
      distinctPairs((text) => parsePairs(text, parseResource)),
    )
    .option("--timeout <duration>", "stop each attempt after this long instead", duration(1, MAX_TIMEOUT_DAYS))
    .option("--resume", "start with the last attempt's artifacts, such as a checkpoint")
    .option("--no-resume", "start afresh, even if the last run resumed")
    .action(retry);
}

async function retry(id: string, options: Options, command: Command): Promise<void> {
  const reply = await connectFromFlags(command).jobs.retryJob({
    id,
    idempotencyKey: crypto.randomUUID(),
    resources: Object.fromEntries(options.resource ?? []),
    timeout: options.timeout === undefined ? undefined : durationFromMs(options.timeout),
    resume: options.resume,
  });
  const job = requireField(reply.job);
  if (options.json) printOne(JOB, job, options);
  else printLines([job.id]);
  const others = reply.jobs.filter((other) => other.id !== job.id && !reply.reportIds.includes(other.id));
  if (others.length > 0) note(`${isPipelineId(id) ? "running again" : "resuming with it"}: ${formatNames(others)}`);
  const reports = reply.jobs.filter(({ id }) => reply.reportIds.includes(id));
  if (reports.length > 0) note(`running again for the new results, by \`when: always\`: ${formatNames(reports)}`);
  for (const { name, reason } of reply.leftBehind.slice(0, MAX_NAMES_SHOWN))
    note(`not running ${name ? quoted(name) : "a dependent"} again: ${reason}`);
  if (reply.leftBehind.length > MAX_NAMES_SHOWN) note("more dependents are not run again either");
  // A mistyped resource would otherwise leave the retry in the queue for ever, without a word.
  const waiting = options.resource ? reply.jobs.filter(({ state }) => state === JobState.QUEUED) : [];
  for (const { name, reason } of waiting.slice(0, MAX_NAMES_SHOWN)) note(`${quoted(name)} is queued: ${reason}`);
  if (job.pipelineId) note(`its pipeline is ${job.pipelineId}`);
}

function formatNames(jobs: Job[]): string {
  const shown = jobs.slice(0, MAX_NAMES_SHOWN).map(({ name }) => quoted(name));
  return [...shown, ...(jobs.length > shown.length ? [`and ${jobs.length - shown.length} more`] : [])].join(", ");
}
