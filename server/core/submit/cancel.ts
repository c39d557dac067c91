import { buildCanceledEnding } from "../../../model/endings.js";
import { isBatchId, isPipelineId } from "../../../model/ids.js";
import { isFinal } from "../../../model/states.js";
import type { Job } from "../../../proto/gen/muster/v1/job_pb.js";
import type { User } from "../../base/access/callers.js";
import { hasRole, listPlaces, requireRole } from "../../base/access/rights.js";
import { audit } from "../../base/audit/audit.js";
import type { Transaction } from "../../platform/db/database.js";
import { describeAll } from "../queries/read-job.js";
import { settleBatch } from "../scheduler/settle-batches.js";
import { settleNeeds } from "../scheduler/settle-needs.js";
import { selectBatches, stopBatch } from "../state/batch-store.js";
import type { Context } from "../state/context.js";
import { requireJob, requirePipeline } from "../state/find-job.js";
import { lockJobs, selectJobs } from "../state/job-store.js";
import type { JobMove } from "../state/move.js";
import { lockPipelines, selectPipelineJobIds, storePipelineCancel } from "../state/pipeline-store.js";
import { findClaimedIds, moveJobs, stopRunningJobs } from "../state/transitions.js";

/**
 * Cancels jobs, batches, and every live job of pipelines, whatever its `when`. A running or claimed job keeps its state
 * until its agent reports that it has ended.
 */
export async function cancelJobs(context: Context, user: User, given: string[], force: boolean): Promise<Job[]> {
  const { db, notifier } = context;
  const by = user.name;
  const pipelineIds = given.filter(isPipelineId);
  const { rows, batchIds } = await db.transaction(async (tx) => {
    const ids = [...given.filter((id) => !isPipelineId(id)), ...(await cancelPipelines(tx, user, pipelineIds))];
    const batchIds = ids.filter(isBatchId).sort();
    const [jobs, batches] = await Promise.all([lockJobs(tx, ids), selectBatches(tx, batchIds)]);
    const found = new Map([...jobs, ...batches].map((row) => [row.id, row]));
    for (const id of ids) {
      const row = requireJob(user, id, found.get(id));
      if (hasRole(user, "operator", row)) continue;
      const mayCancel = "kind" in row && (await context.kinds[row.kind].mayCancel(tx, user, id));
      if (!mayCancel) requireRole(user, "operator", row, "canceling anything but one's own plan");
    }

    const live = [...jobs.filter(({ state }) => !isFinal(state)), ...batches.filter(({ endedAt }) => !endedAt)];
    auditCancel(tx, user, live, force);
    for (const id of batchIds) stopBatch(tx, id, { cause: `canceled by ${by}`, canceledBy: by, force });
    const claimed = await findClaimedIds(tx, jobs);
    const moves = jobs
      .filter(({ id, state }) => state !== "running" && !isFinal(state) && !claimed.has(id))
      .map((job): JobMove => ({ job, to: "canceled", cause: buildCanceledEnding(by, job.attempt).reason }));
    moveJobs(context, tx, moves);
    const [, changed] = await Promise.all([stopRunningJobs(context, tx, ids, by, force), selectJobs(tx, ids)]);
    return { rows: changed, batchIds };
  });
  // The cancel is stored, so no more members get a grant. This ends a small batch at once, and the scheduler finishes a
  // large one.
  for (const batch of await selectBatches(db, batchIds)) await settleBatch(context, batch);
  if (batchIds.length > 0) notifier.send("schedule");
  if (pipelineIds.length > 0) await settleNeeds(context);
  return describeAll(context, given, rows);
}

/** Marks the pipelines as canceled, so that no retry joins them, and returns their jobs and batches that are live. */
async function cancelPipelines(tx: Transaction, user: User, ids: string[]): Promise<string[]> {
  if (ids.length === 0) return [];
  const pipelines = await lockPipelines(tx, ids);
  for (const id of ids) {
    const pipeline = requirePipeline(
      user,
      id,
      pipelines.find((each) => each.id === id),
    );
    for (const place of listPlaces(pipeline)) requireRole(user, "operator", place, "canceling a pipeline");
  }
  storePipelineCancel(tx, ids, user.name);
  for (const { id, pools, endedAt } of pipelines)
    if (!endedAt) audit(tx, user, { action: "pipeline.cancel", subject: id, pool: pools });
  return selectPipelineJobIds(tx, ids, "live");
}

/** Writes one audit entry for each pool, however many jobs there are. Each job's own events name who canceled it. */
function auditCancel(tx: Transaction, user: User, live: { id: string; pool: string }[], force: boolean): void {
  for (const pool of new Set(live.map((job) => job.pool))) {
    const [subject = "", ...others] = live.filter((job) => job.pool === pool).map(({ id }) => id);
    const detail = others.length > 0 ? `and ${others.length} more: ${others.join(", ")}` : "";
    audit(tx, user, { action: force ? "job.force" : "job.cancel", subject, pool, detail });
  }
}
