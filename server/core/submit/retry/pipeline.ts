// A retry joins its pipeline if that is still live. Otherwise it makes a new one, since a result never changes, which
// shares with the old one the jobs that are not run again.
import { newId } from "../../../../model/ids.js";
import { refusal } from "../../../../model/refusal.js";
import type { User } from "../../../base/access/callers.js";
import type { Transaction } from "../../../platform/db/database.js";
import { canAccessPipeline } from "../../state/find-job.js";
import {
  addToPipeline,
  insertPipeline,
  lockPipelines,
  type PipelineRow,
  selectPipelineJobIds,
  storeCountedJobs,
} from "../../state/pipeline-store.js";
import { toAuthor } from "../rows.js";
import { findLatest, type Latest } from "./latest.js";

export interface RetriedPipeline {
  row: PipelineRow;
  /** By the ID of each job and batch that counts toward its result. */
  jobs: Map<string, Latest>;
}

/** What a retry changes in a pipeline. */
export interface PipelineChange {
  old: PipelineRow;
  /** The ID of the pipeline that the retry runs in, which may be the old one's. */
  id: string;
  countedIds: string[];
  /** The batches that hold the members of one that is partly retried. The pipeline waits for them all. */
  partIds: string[];
}

/** Locks a pipeline and its retries, and returns the latest, unless the user cannot access it. */
export async function lockLatestPipeline(
  tx: Transaction,
  user: User,
  id: string,
): Promise<RetriedPipeline | undefined> {
  let row: PipelineRow | undefined;
  for (let nextId: string | null = id; nextId !== null; ) {
    const [next]: PipelineRow[] = await lockPipelines(tx, [nextId]);
    row = next ?? row;
    nextId = next?.retriedAs ?? null;
  }
  if (!row || !canAccessPipeline(user, row)) return undefined;
  if (row.canceledBy !== null && !row.endedAt)
    throw refusal("wrong_state", `${row.id} is being canceled; wait for it: muster job wait ${row.id}`);
  return { row, jobs: await findLatest(tx, user, await selectPipelineJobIds(tx, [row.id], "counted")) };
}

/** `replacements` maps jobs and batches to the retries that stand for them. */
export function planPipelineChange({ row, jobs }: RetriedPipeline, replacements: Map<string, string>): PipelineChange {
  const countedIds = [...jobs].map(([id, latest]) => replacements.get(latest.id) ?? (latest.leftOut ? id : latest.id));
  const isChanged = countedIds.some((id) => !jobs.has(id));
  const partIds = [...jobs.values()].flatMap(({ id, leftOut }) => (leftOut ? [id, ...leftOut.batchIds] : []));
  return { old: row, id: row.endedAt && isChanged ? newId("pipeline") : row.id, countedIds, partIds };
}

/** `newIds` are the retries that were stored for this pipeline, whether they count or not. */
export async function storePipelineChange(tx: Transaction, user: User, change: PipelineChange, newIds: string[]) {
  const { old, id, countedIds, partIds } = change;
  const kept = new Set(id === old.id ? await selectPipelineJobIds(tx, [id], "all") : []);
  const added = [...new Set([...countedIds, ...partIds, ...newIds])].filter((jobId) => !kept.has(jobId));
  if (id === old.id) addToPipeline(tx, id, added);
  else insertPipeline(tx, { id, name: old.name, retryOf: old.id, ...toAuthor(user) }, added);
  storeCountedJobs(tx, id, countedIds);
}
