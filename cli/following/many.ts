import PQueue from "p-queue";
import { requireField } from "../../client/connection/replies.js";
import type { JobClient } from "../../client/job-client.js";
import type { Job } from "../../proto/gen/muster/v1/job_pb.js";
import type { ReadLogsResponse } from "../../proto/gen/muster/v1/job_service_pb.js";
import { formatJobLabel } from "../output/jobs.js";
import { PrefixedLines } from "../output/prefixed-lines.js";
import { ResultReporter } from "../output/result-reporter.js";
import { Timestamps } from "../output/timestamps.js";
import type { WaitReporter } from "../output/wait-reporter.js";
import type { ShownLogOptions } from "./job.js";
import type { LogStarts } from "./tails.js";

export interface FollowOptions {
  /** Whether to show the jobs' own output, each line with its job's label. */
  output: boolean;
  timestamps?: boolean;
  starts?: LogStarts;
  /** Where to write a line for each job as it ends. */
  results?: NodeJS.WriteStream;
}

export const FOR_EVER = { retryForMs: Number.POSITIVE_INFINITY };
const EVERY_ATTEMPT = { ...FOR_EVER, attempt: 1, follow: true, laterAttempts: true };
// Following a job takes a connection, so only this many are followed live. The output of any other job is shown once a
// connection is free, or for a batch's member, at the latest when it ends.
export const MAX_FOLLOWED = 200;
const MAX_MEMBERS_FOLLOWED = 64;
const MAX_READS = 8;

/** Follows jobs and batches together, prints a summary, and returns them as they ended. */
export async function followAll(
  muster: JobClient,
  jobs: Job[],
  options: FollowOptions,
  waitReporter: WaitReporter,
): Promise<Job[]> {
  const reporter = new ResultReporter(jobs, waitReporter, options.results);
  const follow = (job: Job) => followJobOrBatch(muster, job, options, reporter);
  const ended = await new PQueue({ concurrency: MAX_FOLLOWED }).addAll(jobs.map((job) => () => follow(job)));
  reporter.printSummary();
  return ended;
}

export function followJobOrBatch(muster: JobClient, job: Job, options: FollowOptions, reporter: ResultReporter) {
  return (job.members ? followBatch : followOne)(muster, job, options, reporter);
}

async function followOne(muster: JobClient, job: Job, options: FollowOptions, reporter: ResultReporter): Promise<Job> {
  let latest = job;
  const onUpdate = (update: Job) => {
    latest = update;
    reporter.update(update);
  };
  if (options.output)
    await printPrefixedLog(muster, job.id, reporter.formatLabel(job), toLogOptions(job, options), onUpdate);
  else for await (const update of muster.watch(job.id, FOR_EVER)) onUpdate(update);
  await reporter.reportResult(latest);
  return latest;
}

async function followBatch(
  muster: JobClient,
  batch: Job,
  options: FollowOptions,
  reporter: ResultReporter,
): Promise<Job> {
  const { output } = options;
  const followed = new Map<string, Promise<void>>();
  const reads = new PQueue({ concurrency: MAX_READS });
  const show = (member: Job) =>
    printPrefixedLog(muster, member.id, reporter.formatLabel(member), toLogOptions(member, options));
  let latest = batch;
  for await (const update of muster.watchBatch(batch.id, FOR_EVER)) {
    latest = requireField(update.batch);
    reporter.update(latest);
    for (const member of output ? update.running : []) {
      if (followed.size >= MAX_MEMBERS_FOLLOWED || followed.has(member.id)) continue;
      const shown = show(member);
      // A failure is reported below, where the promise is awaited with the member's result.
      shown.catch(() => {});
      followed.set(member.id, shown);
    }
    const finishers = update.results.map(({ job, hasOutput }) => async () => {
      const member = requireField(job);
      if (followed.has(member.id)) await followed.get(member.id);
      else if (output && hasOutput) await show(member);
      followed.delete(member.id);
      await reporter.reportResult(member);
    });
    await reads.addAll(finishers);
  }
  return latest;
}

function toLogOptions({ id }: Job, { timestamps, starts }: FollowOptions): ShownLogOptions {
  return { ...EVERY_ATTEMPT, timestamps, ...starts?.get(id) };
}

/** Prints what the jobs have written so far, one after the other. `withNames` adds its batch's name to a member's label. */
export async function showInTurn(muster: JobClient, jobs: Job[], options: ShownLogOptions, withNames: boolean) {
  for (const job of jobs) {
    if (job.attempt >= (options.attempt ?? 1))
      await printPrefixedLog(muster, job.id, formatJobLabel(job, withNames), options);
  }
}

async function printPrefixedLog(
  muster: JobClient,
  id: string,
  label: string,
  { timestamps, ...options }: ShownLogOptions,
  onUpdate?: (job: Job) => void,
) {
  const lines = new PrefixedLines(label);
  let last: ReadLogsResponse | undefined;
  let times = new Timestamps();
  const closeAttempt = async () => {
    times = new Timestamps();
    await lines.end();
    if (last?.incomplete)
      await lines.writeNote(`attempt ${last.attempt} was lost, so the end of its log may be missing`);
  };
  for await (const message of muster.logs(id, options)) {
    onUpdate?.(requireField(message.job));
    if (last && message.attempt > last.attempt) {
      await closeAttempt();
      await lines.writeNote(`attempt ${message.attempt}`);
    }
    await lines.write(timestamps ? times.add(message.records) : message.records);
    last = message;
  }
  await closeAttempt();
}
