import { type Muster, present } from "../client/connect.js";
import type { Job } from "../proto/gen/muster/v1/job_pb.js";
import { note } from "./failure.js";
import { writeRecords } from "./output/job-output.js";
import type { Progress } from "./output/progress.js";

/** Shows the output of every attempt, and returns the job once it has ended. */
export async function followJob(muster: Muster, id: string, progress: Progress): Promise<Job> {
  const options = { attempt: 1, follow: true, laterAttempts: true, retryForMs: Number.POSITIVE_INFINITY };
  let latest: Job | undefined;
  let shown = 1;
  for await (const { job, attempt, records } of muster.logs(id, options)) {
    latest = present(job);
    progress.see(latest);
    if (attempt > shown) note(`attempt ${attempt}`);
    shown = attempt;
    await writeRecords(records);
  }
  return present(latest);
}

export async function waitFor(muster: Muster, id: string, progress: Progress): Promise<Job> {
  let latest: Job | undefined;
  for await (const job of muster.watch(id, { retryForMs: Number.POSITIVE_INFINITY })) {
    latest = job;
    progress.see(job);
  }
  return present(latest);
}
