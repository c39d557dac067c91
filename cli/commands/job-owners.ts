import { counted } from "../../model/units.js";
import type { Job } from "../../proto/gen/muster/v1/job_pb.js";

const MAX_OWNERS_SHOWN = 10;

/** As in "3 jobs of ann and bob". */
export function describeWithOwners(jobs: Job[]): string {
  const owners = [...new Set(jobs.map(({ submittedBy }) => submittedBy))].sort();
  const more = owners.length - MAX_OWNERS_SHOWN;
  const shown = more > 0 ? [...owners.slice(0, MAX_OWNERS_SHOWN), counted(more, "other")] : owners;
  return `${counted(jobs.length, "job")} of ${new Intl.ListFormat("en").format(shown)}`;
}
