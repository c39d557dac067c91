import { describeCycle, findCycle } from "../../../model/cycles.js";
import { getBatchId, isBatchId } from "../../../model/ids.js";
import { refusal } from "../../../model/refusal.js";
import { findFolderProblem, joinSubfolder, splitSubfolder } from "../../../model/subfolders.js";
import { quoted } from "../../../model/text.js";
import type { User } from "../../base/access/callers.js";
import { canSee } from "../../base/access/rights.js";
import type { Queries } from "../../platform/db/database.js";
import { selectJobOrBatchPools } from "../state/need-store.js";
import { describePartialBatch } from "../state/need-wording.js";
import { selectLeftOutMembers } from "../state/retry-store.js";

export interface NamedJob {
  id: string;
  name: string;
  needs: string[];
}

/**
 * Returns each job's needs as ID or ID:DIR. A name refers to another job of the same submission, and anything else must
 * be an ID.
 */
export function resolveNames(jobs: NamedJob[]): string[][] {
  if (jobs.every(({ needs }) => needs.length === 0)) return jobs.map(() => []);
  const idsByName = new Map<string, string | undefined>();
  for (const { name, id } of jobs) idsByName.set(name, idsByName.has(name) ? undefined : id);
  const resolved = jobs.map((job) => {
    const needs = job.needs.map((need) => {
      const { source, folder } = splitSubfolder(need, (text) => idsByName.has(text));
      const id = idsByName.has(source) ? idsByName.get(source) : source;
      if (id === undefined)
        throw refusal("invalid", `job ${quoted(job.name)} needs ${quoted(source)}, which several jobs are named`);
      const problem = findFolderProblem(folder);
      if (problem) throw refusal("invalid", `job ${quoted(job.name)} needs ${quoted(need)}: ${problem}`);
      return joinSubfolder({ source: id, folder });
    });
    return { ...job, needs: [...new Set(needs)] };
  });
  const byId = new Map(resolved.map((job) => [job.id, job]));
  const cycle = findCycle(resolved, ({ needs }) => listNeededIds(needs).flatMap((id) => byId.get(id) ?? []));
  if (cycle)
    throw refusal(
      "invalid",
      `the jobs need each other in a cycle: ${describeCycle(cycle.map(({ name }) => quoted(name)))}`,
    );
  return resolved.map(({ needs }) => needs);
}

/** Returns the distinct IDs without their folders. A spec may name one job several times, with different folders. */
export function listNeededIds(needs: string[]): string[] {
  return [...new Set(needs.map((need) => splitSubfolder(need).source))];
}

/**
 * Refuses a need, given as a bare ID, that is neither in this submission nor a stored job that the user may access. It
 * also refuses a retry of some members of a batch, if another has already ended without success.
 */
export async function checkNeeds(db: Queries, user: User, jobs: NamedJob[]): Promise<void> {
  const own = new Set(jobs.map(({ id }) => id));
  const wanted = new Set(jobs.flatMap(({ needs }) => needs.filter((id) => !own.has(getBatchId(id) ?? id))));
  if (wanted.size === 0) return;
  const [found, retries] = await Promise.all([
    selectJobOrBatchPools(db, [...wanted]),
    selectLeftOutMembers(db, [...wanted].filter(isBatchId)),
  ]);
  for (const job of found) if (canSee(user, job)) wanted.delete(job.id);
  const [missing] = wanted;
  const nameWaiter = (id: string) => quoted(jobs.find(({ needs }) => needs.includes(id))?.name ?? "");
  if (missing !== undefined) {
    throw refusal(
      "not_found",
      `job ${nameWaiter(missing)} needs ${quoted(missing)}, which is neither the ID of a job or batch, nor the name of one submitted with it`,
    );
  }
  const partial = retries.find(({ ended }) => ended > 0);
  if (partial) throw refusal("wrong_state", `job ${nameWaiter(partial.id)} needs ${describePartialBatch(partial.id)}`);
}
