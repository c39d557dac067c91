import { deleteSignInsBefore } from "../access/sign-in-store.js";
import { deleteMachineTokensBefore } from "../access/store.js";
import { deleteOldCounts } from "../activity/store.js";
import { deleteAgentEventsBefore, deleteAgentsGoneBefore } from "../agents/store.js";
import { deleteEntriesBefore } from "../audit/store.js";
import type { Context } from "../context.js";
import { deleteLogRows, deleteLogRowsOfPastAttempts } from "../logs/store.js";
import { deleteSubmissionsBefore } from "../submissions/store.js";
import { deleteEmptiedBatches, deleteJobs, selectExpiredJobIds } from "./store.js";

const PORTION = 200;
const LEAST_AUDIT_MS = 365 * 86_400_000;

/**
 * Deletes one small portion of whatever has passed `--retention`, and returns whether there is more.
 * Each statement commits by itself, so no lock is held for long and a crash in between does no harm.
 */
export async function expireOnce({ db, settings }: Context, now: Date): Promise<boolean> {
  const cutoff = new Date(now.getTime() - settings.retentionMs);
  const auditCutoff = new Date(now.getTime() - Math.max(settings.retentionMs, LEAST_AUDIT_MS));
  const jobIds = await selectExpiredJobIds(db, cutoff, PORTION);
  // Logs go first, because a portion of jobs could take gigabytes of them along.
  if (jobIds.length > 0 && (await deleteLogRows(db, jobIds, PORTION)) === PORTION) return true;
  const counts = [
    await deleteJobs(db, jobIds),
    await deleteLogRowsOfPastAttempts(db, cutoff, PORTION),
    await deleteEmptiedBatches(db, cutoff, PORTION),
    await deleteSubmissionsBefore(db, cutoff, PORTION),
    await deleteAgentEventsBefore(db, cutoff, PORTION),
    await deleteAgentsGoneBefore(db, cutoff, PORTION),
    await deleteMachineTokensBefore(db, cutoff, PORTION),
    await deleteEntriesBefore(db, auditCutoff, PORTION),
    await deleteSignInsBefore(db, now, PORTION),
    await deleteOldCounts(db, now, PORTION),
  ];
  return counts.includes(PORTION);
}
