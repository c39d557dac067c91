import PQueue from "p-queue";
import type { LogOptions } from "../../client/follow.js";
import type { JobClient } from "../../client/job-client.js";
import { getRecordLength } from "../../model/logs.js";
import { hasEnded } from "../../model/states.js";
import type { Job } from "../../proto/gen/muster/v1/job_pb.js";

const MAX_READS = 8;

type LogStart = Pick<LogOptions, "attempt" | "position" | "tail">;
/** By job, where to start showing its output. A job that is not here is shown from its start. */
export type LogStarts = Map<string, LogStart>;

/**
 * Finds where the last lines of each job that has begun start now. A job may have to wait for its turn to be followed,
 * and what it writes until then must not push earlier lines out.
 */
export async function findTails(muster: JobClient, jobs: Job[], tail: number): Promise<LogStarts> {
  const starts: LogStarts = new Map();
  const queue = new PQueue({ concurrency: MAX_READS });
  const begun = jobs.filter(({ attempt }) => attempt > 0);
  await queue.addAll(begun.map((job) => async () => starts.set(job.id, await findTail(muster, job, tail))));
  return starts;
}

async function findTail(muster: JobClient, job: Job, tail: number): Promise<LogStart> {
  if (!hasEnded(job)) {
    for await (const { attempt, position, records } of muster.logs(job.id, { tail }))
      return { attempt, position: records.reduce((start, each) => start - BigInt(getRecordLength(each)), position) };
  }
  return { attempt: job.attempt, tail };
}
