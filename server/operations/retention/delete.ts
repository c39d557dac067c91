import { durationMs } from "@bufbuild/protobuf/wkt";
import { isBatchId, isPipelineId } from "../../../model/ids.js";
import { refusal } from "../../../model/refusal.js";
import type { DeleteJobsRequest } from "../../../proto/gen/muster/v1/job_service_pb.js";
import type { User } from "../../base/access/callers.js";
import { listWholePools } from "../../base/access/rights.js";
import { audit } from "../../base/audit/audit.js";
import { selectBatches } from "../../core/state/batch-store.js";
import type { Context } from "../../core/state/context.js";
import { deleteBatch, deleteJobs } from "../../core/state/deletion-store.js";
import { findPipeline, requireJob } from "../../core/state/find-job.js";
import { selectJobs } from "../../core/state/job-store.js";
import { deleteLogRows } from "../../core/state/log-store.js";
import { selectNodes } from "../../core/state/node-store.js";
import { deletePipelines, listExpiredPipelines, selectPipelineJobIds } from "../../core/state/pipeline-store.js";
import { type Sql, sql } from "../../platform/db/sql.js";
import { deleteBulkRows } from "../../platform/disk/wal.js";
import * as store from "./deletion-store.js";

/** In these counts, a batch is one job. */
export interface Deletion {
  deleted: number;
  kept: number;
}

const PORTION = 200;

export function deleteRequestedJobs(
  context: Context,
  user: User,
  { ids, olderThan }: DeleteJobsRequest,
  signal: AbortSignal,
) {
  if ((olderThan !== undefined) === ids.length > 0) throw refusal("invalid", "give either IDs or an age");
  return olderThan
    ? deleteOlderThan(context, user, durationMs(olderThan), signal)
    : deleteByIds(context, user, ids, signal);
}

/** Refuses the whole request if any of the jobs cannot be deleted. */
async function deleteByIds(context: Context, user: User, given: string[], signal: AbortSignal): Promise<Deletion> {
  const { db } = context;
  const ids = [...new Set(given)].filter((id) => !isPipelineId(id));
  const pipelineIds = given.filter(isPipelineId);
  for (const id of pipelineIds) {
    const { endedAt } = await findPipeline(db, user, id);
    if (!endedAt) throw refusal("wrong_state", `${id} has not ended; wait for it, or cancel it first`);
  }
  const [jobs, batches] = await Promise.all([selectJobs(db, ids), selectBatches(db, ids.filter(isBatchId))]);
  const found = new Map([...jobs, ...batches].map((row) => [row.id, row]));
  const inUse = await findUses(context, [...found.keys()]);
  for (const id of ids) {
    const row = requireJob(user, id, found.get(id));
    if ("batchId" in row && row.batchId)
      throw refusal("invalid", `${id} is a member of a batch, and goes only with it: muster job delete ${row.batchId}`);
    if (!row.endedAt) throw refusal("wrong_state", `${id} has not ended; wait for it, or cancel it first`);
    if (inUse.has(id)) throw refusal("wrong_state", `${id} cannot be deleted yet, because ${inUse.get(id)}`);
  }
  const inPipelines = await selectNodes(db, await selectPipelineJobIds(db, pipelineIds, "all"));
  if (pipelineIds.length > 0) await deleteAuditedPipelines(context, user, sql`${pipelineIds}::text[]`);
  const ended = inPipelines.filter(({ endedAt }) => endedAt);
  return deleteUnused(context, user, [...found.values(), ...ended], signal);
}

/** Returns how many there were. */
function deleteAuditedPipelines({ db }: Context, user: User, ids: Sql): Promise<number> {
  return db.transaction(async (tx) => {
    const pipelines = await deletePipelines(tx, ids);
    for (const { id, pools } of pipelines) audit(tx, user, { action: "pipeline.delete", subject: id, pool: pools });
    return pipelines.length;
  });
}

/** Deleting a batch's retry frees that batch, so those that are kept are tried again for as long as any goes. */
async function deleteUnused(context: Context, user: User, targets: store.DeletionTarget[], signal: AbortSignal) {
  let left = targets;
  for (let before = Number.POSITIVE_INFINITY; left.length < before; ) {
    before = left.length;
    const kept: store.DeletionTarget[] = [];
    for (let start = 0; start < left.length; start += PORTION)
      kept.push(...(await deletePortion(context, user, left.slice(start, start + PORTION), signal)));
    left = kept;
  }
  return { deleted: targets.length - left.length, kept: left.length };
}

/** Deletes the jobs in the user's pools that ended at least `ageMs` ago, and skips those that are still in use. */
async function deleteOlderThan(context: Context, user: User, ageMs: number, signal: AbortSignal): Promise<Deletion> {
  const { db } = context;
  const cutoff = await store.selectTimeAgo(db, ageMs);
  const expired = listExpiredPipelines(cutoff, listWholePools(user), PORTION);
  for (let count = PORTION; count === PORTION; ) count = await deleteAuditedPipelines(context, user, expired);
  const kept: store.DeletionTarget[] = [];
  let deleted = 0;
  for (const table of ["jobs", "batches"] as const) {
    for (let afterId = ""; ; ) {
      const targets = await store.selectEnded(db, table, { cutoff, pools: listWholePools(user), afterId }, PORTION);
      if (targets.length === 0) break;
      afterId = targets.at(-1)?.id ?? "";
      const inUse = await deletePortion(context, user, targets, signal);
      deleted += targets.length - inUse.length;
      kept.push(...inUse);
    }
  }
  const rest = await deleteUnused(context, user, kept, signal);
  return { deleted: deleted + rest.deleted, kept: rest.kept };
}

/**
 * Returns those that are still in use. Like retention, it uses small statements, so no lock is held for long and it is
 * safe to stop at any point.
 */
async function deletePortion(context: Context, user: User, given: store.DeletionTarget[], signal: AbortSignal) {
  const { db } = context;
  const inUse = await findUses(
    context,
    given.map(({ id }) => id),
  );
  const targets = given.filter(({ id }) => !inUse.has(id));
  // The audit entry is written first, so that an interrupted deletion still has one.
  await db.transaction(async (tx) => {
    for (const pool of new Set(targets.map((target) => target.pool))) {
      const [subject = "", ...others] = targets.filter((target) => target.pool === pool).map(({ id }) => id);
      const detail = others.length > 0 ? `and ${others.length} more: ${others.join(", ")}` : "";
      audit(tx, user, { action: "job.delete", subject, pool, detail });
    }
  });
  const ids = targets.map(({ id }) => id);
  await store.reviewInputsNow(db, ids);
  await deleteWithLogs(context, ids, signal);
  for (const batchId of ids.filter(isBatchId)) {
    for (;;) {
      const memberIds = await store.selectMemberIds(db, batchId, PORTION);
      if (memberIds.length === 0) break;
      await deleteWithLogs(context, memberIds, signal);
    }
    await deleteBatch(db, batchId);
  }
  return given.filter(({ id }) => inUse.has(id));
}

async function deleteWithLogs(context: Context, ids: string[], signal: AbortSignal): Promise<void> {
  const { db } = context;
  for (let hasMore = true; hasMore; ) {
    signal.throwIfAborted();
    hasMore = await deleteBulkRows(context, PORTION, (portion) => deleteLogRows(db, ids, portion));
  }
  await store.releaseUploads(db, ids);
  await deleteJobs(db, ids);
}

/** Returns the IDs that are still in use, each with the reason. */
async function findUses({ db, kinds }: Context, ids: string[]): Promise<Map<string, string>> {
  const uses = new Map<string, string>();
  for (const { id, waiterId, retryId, earlierId } of await store.selectKeepers(db, ids)) {
    if (earlierId) uses.set(id, `it links ${earlierId} to its later retries; delete that first`);
    if (retryId) uses.set(id, `its retry ${retryId} may use its artifacts`);
    if (waiterId) uses.set(id, "a job that has not ended needs it");
    if (waiterId && isPipelineId(waiterId))
      uses.set(id, `it goes only with its pipeline: muster job delete ${waiterId}`);
  }
  for (const hooks of Object.values(kinds)) for (const { id, use } of await hooks.listUses(db, ids)) uses.set(id, use);
  return uses;
}
