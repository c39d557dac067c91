import { requireField } from "../../client/connection/replies.js";
import type { LogOptions } from "../../client/follow.js";
import type { JobClient } from "../../client/job-client.js";
import type { Job } from "../../proto/gen/muster/v1/job_pb.js";
import type { ReadLogsResponse } from "../../proto/gen/muster/v1/job_service_pb.js";
import { writeRecords } from "../output/job-output.js";
import { Timestamps } from "../output/timestamps.js";
import type { WaitReporter } from "../output/wait-reporter.js";
import { note } from "../terminal/failure.js";

export type ShownLogOptions = LogOptions & { timestamps?: boolean };

/** Shows the output of every attempt, and returns the job once it has ended. */
export function followJob(muster: JobClient, id: string, waitReporter: WaitReporter): Promise<Job> {
  return showLogs(
    muster,
    id,
    { attempt: 1, follow: true, laterAttempts: true, retryForMs: Number.POSITIVE_INFINITY },
    waitReporter,
  );
}

/** Writes a job's output, and returns the job as it was at the end of that output. */
export async function showLogs(
  muster: JobClient,
  id: string,
  { timestamps, ...options }: ShownLogOptions,
  waitReporter: WaitReporter,
): Promise<Job> {
  let last: ReadLogsResponse | undefined;
  let times = new Timestamps();
  const warnIfIncomplete = () =>
    last?.incomplete && note(`attempt ${last.attempt} was lost, so the end of its log may be missing`);
  for await (const message of muster.logs(id, options)) {
    if (options.follow) waitReporter.update(requireField(message.job));
    if (last && message.attempt > last.attempt) {
      warnIfIncomplete();
      note(`attempt ${message.attempt}`);
      times = new Timestamps();
    }
    await writeRecords(timestamps ? times.add(message.records) : message.records);
    last = message;
  }
  warnIfIncomplete();
  return requireField(last?.job);
}

/** Returns the job once it has ended, or as soon as `stopsWaiting` is true of it. */
export async function waitForJob(
  muster: JobClient,
  id: string,
  waitReporter: WaitReporter,
  stopsWaiting?: (job: Job) => boolean,
): Promise<Job> {
  let latest: Job | undefined;
  for await (const job of muster.watch(id, { retryForMs: Number.POSITIVE_INFINITY })) {
    latest = job;
    waitReporter.update(job);
    if (stopsWaiting?.(job)) break;
  }
  return requireField(latest);
}
