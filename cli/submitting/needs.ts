import type { JobClient } from "../../client/job-client.js";
import { joinSubfolder, splitSubfolder } from "../../model/subfolders.js";
import { completeJobId } from "../flags/complete-id.js";
import type { RequestedJob } from "./submit.js";

/** Puts whole IDs in place of the starts of IDs that the jobs need. The name of one of the jobs comes first. */
export async function completeNeeds(muster: JobClient, requested: RequestedJob[]): Promise<RequestedJob[]> {
  const names = new Set(requested.map(({ spec }) => spec.name));
  const completed: RequestedJob[] = [];
  for (const job of requested) {
    const needs: string[] = [];
    for (const need of job.spec.needs ?? []) {
      const { source, folder } = splitSubfolder(need, (text) => names.has(text));
      const id = names.has(source) ? source : await completeJobId(() => muster, source, ["job", "batch"]);
      needs.push(joinSubfolder({ source: id, folder }));
    }
    completed.push({ ...job, spec: { ...job.spec, needs } });
  }
  return completed;
}
