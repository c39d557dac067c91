import { type Job, JobState } from "../proto/gen/muster/v1/job_pb.js";

export const EXIT = { failure: 1, usage: 2, timedOut: 124, muster: 125, canceled: 130 } as const;

/** What `muster run` and `muster job wait` exit with. */
export function exitCodeOf(job: Pick<Job, "state" | "exitCode">): number {
  switch (job.state) {
    case JobState.SUCCEEDED:
      return 0;
    case JobState.FAILED:
      return job.exitCode || EXIT.muster;
    case JobState.TIMED_OUT:
      return EXIT.timedOut;
    case JobState.CANCELED:
      return EXIT.canceled;
    default:
      return EXIT.muster;
  }
}
