import { deleteAgentEventsBefore, deleteAgentsGoneBefore } from "./agents/store.js";
import type { Context } from "./context.js";
import { deleteJobs, deleteSubmissionsBefore, selectJobIdsEndedBefore } from "./jobs/store.js";
import { deleteLogRows } from "./logs/store.js";

const BATCH = 200;

/**
 * Deletes one small batch of whatever has passed `--retention`, and returns whether there is more.
 * Each statement commits by itself, so no lock is held for long and a crash in between does no harm.
 */
export async function expireOnce({ db, settings }: Context, now: Date): Promise<boolean> {
  const cutoff = new Date(now.getTime() - settings.retentionMs);
  const jobIds = await selectJobIdsEndedBefore(db, cutoff, BATCH);
  // Logs go first, because a batch of jobs could take gigabytes of them along.
  if (jobIds.length > 0 && (await deleteLogRows(db, jobIds, BATCH)) === BATCH) return true;
  const counts = [
    await deleteJobs(db, jobIds),
    await deleteSubmissionsBefore(db, cutoff, BATCH),
    await deleteAgentEventsBefore(db, cutoff, BATCH),
    await deleteAgentsGoneBefore(db, cutoff, BATCH),
  ];
  return counts.includes(BATCH);
}
