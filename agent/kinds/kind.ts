import type { JobSpec } from "../../proto/gen/muster/v1/job_pb.js";

/** What a kind of job has to work with. */
export interface Site {
  spec: JobSpec;
  /** The job's own folder, which starts out empty. */
  folder: string;
  /** Set for a member of a batch that has one. */
  item: string | undefined;
}

/** Turns a job into work, whatever the executor. */
export interface Kind {
  /** Sets the folder up, and returns the command lines to run in it. It must be safe to repeat. */
  prepare(site: Site): Promise<string[][]>;
}
