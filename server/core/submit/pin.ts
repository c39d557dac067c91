// The stage between a submission's validation and its admission. It waits for other hosts, so no transaction is open.
import type { User } from "../../base/access/callers.js";
import type { Context, Tick } from "../state/context.js";
import type { ValidatedJob } from "./validate.js";

/** Fixes what the jobs name and what may change later, such as a branch. */
export async function pinJobs(context: Context, submitter: User | Tick, jobs: ValidatedJob[]): Promise<ValidatedJob[]> {
  const requested = jobs.map(({ spec }) => spec);
  const specs = await context.hooks.pinSpecs(context, submitter, requested);
  return specs === requested ? jobs : jobs.map((job, index) => ({ ...job, spec: specs[index] ?? job.spec }));
}
