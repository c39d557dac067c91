import type { Transport } from "@connectrpc/connect";
import type { JobSpec } from "../../proto/gen/muster/v1/job_pb.js";

/** What a kind of job has to work with. */
export interface Site {
  spec: JobSpec;
  /** Where the job runs: its `workdir`, or else a folder of its own that starts out empty. */
  folder: string;
  /** A private folder. It is emptied before `collect`. */
  temp: string;
  transport: Transport;
  jobToken: string;
  signal: AbortSignal;
}

/**
 * Turns a job into work, whatever the executor. `prepare` and `collect` may take long, and must be safe to repeat,
 * wait out outages and stop on the signal.
 */
export interface Kind {
  /** Sets the folder up, and returns the command lines to run in it. `item` is that of a member of a batch. */
  prepare(site: Site, item: string | undefined): Promise<string[][]>;
  /** The part of the spec that `collect` gets, if it has anything to do. It is written to disk, so it has no secrets. */
  toCollect(spec: JobSpec): JobSpec | undefined;
  /** Delivers what the job has left, however it ended. A rejection keeps the job from succeeding. */
  collect(site: Site): Promise<{ warnings: string[] }>;
}
