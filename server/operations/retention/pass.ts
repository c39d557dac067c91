import { deleteSignInsBefore } from "../../base/access/sign-in-store.js";
import { deleteMachineTokensBefore } from "../../base/access/store.js";
import { deleteAuditEntriesBefore } from "../../base/audit/store.js";
import { deleteAgentEventsBefore, deleteAgentsGoneBefore } from "../../core/state/agent-store.js";
import type { Context } from "../../core/state/context.js";
import { deleteEmptiedBatches, deleteJobs, selectExpiredJobIds } from "../../core/state/deletion-store.js";
import { deleteLogRows, deleteLogRowsOfPastAttempts } from "../../core/state/log-store.js";
import { deletePipelines, listExpiredPipelines } from "../../core/state/pipeline-store.js";
import { deleteServedUsersBefore } from "../../core/state/share-store.js";
import { deleteSubmissionsBefore } from "../../core/state/submission-store.js";
import { deleteExchangedTokensBefore } from "../../features/federation/store.js";
import { deleteBulkRows } from "../../platform/disk/wal.js";
import { deleteOldCounts } from "../activity/store.js";

const PORTION = 200;
const MIN_AUDIT_MS = 365 * 86_400_000;

/**
 * Deletes one small portion of whatever has passed `--retention`, and returns whether there is more.
 * Each statement commits by itself, so no lock is held for long and a crash in between does no harm.
 */
export async function expireOnce(context: Context, now: Date): Promise<boolean> {
  const { db, settings } = context;
  const cutoff = new Date(now.getTime() - settings.retentionMs);
  const auditCutoff = new Date(now.getTime() - Math.max(settings.retentionMs, MIN_AUDIT_MS));
  // Pipelines come first, since each keeps its jobs.
  const pipelines = await deletePipelines(db, listExpiredPipelines(cutoff, null, PORTION));
  const jobIds = await selectExpiredJobIds(db, cutoff, PORTION);
  // Logs are deleted first and in portions of their own, because deleting the jobs could cascade to gigabytes of them.
  const deleteLogs = (portion: number) => deleteLogRows(db, jobIds, portion);
  const hasLogsLeft = jobIds.length > 0 && (await deleteBulkRows(context, PORTION, deleteLogs));
  if (hasLogsLeft) return true;
  const hasMoreLogs = await deleteBulkRows(context, PORTION, (portion) =>
    deleteLogRowsOfPastAttempts(db, cutoff, portion),
  );
  const counts = [
    pipelines.length,
    await deleteJobs(db, jobIds),
    await deleteEmptiedBatches(db, cutoff, PORTION),
    await deleteSubmissionsBefore(db, cutoff, PORTION),
    await deleteServedUsersBefore(db, cutoff, PORTION),
    await deleteAgentEventsBefore(db, cutoff, PORTION),
    await deleteAgentsGoneBefore(db, cutoff, PORTION),
    await deleteMachineTokensBefore(db, cutoff, PORTION),
    await deleteExchangedTokensBefore(db, cutoff, PORTION),
    await deleteAuditEntriesBefore(db, auditCutoff, PORTION),
    await deleteSignInsBefore(db, now, PORTION),
    await deleteOldCounts(db, now, PORTION),
  ];
  return hasMoreLogs || counts.includes(PORTION);
}
