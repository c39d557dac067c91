import { exitCodeOf } from "../../../model/exit-codes.js";
import { LIMITS } from "../../../model/limits.js";
import { isFinal, JOB_STATES, type JobStateName, toJobState } from "../../../model/states.js";
import { addUsage } from "../../../model/usage.js";
import type { Outcome } from "../../../proto/gen/muster/v1/agent_service_pb.js";
import type { BatchChanges } from "./batch-store.js";
import type { LockedJob } from "./job-store.js";
import { readReportedUsage } from "./usage.js";

export interface MemberMove {
  job: Pick<LockedJob, "batchId" | "memberIndex" | "state">;
  to: JobStateName;
  exitCode?: number | null;
  /** The attempt ended without its command having run. */
  neverRan?: boolean;
  claimStart?: string;
  outcome?: Outcome;
}

/** Sums up the moves for each batch that they touch. The result is sorted by ID, which is the order of locking. */
export function computeBatchChanges(moves: MemberMove[]): BatchChanges[] {
  const byBatch = new Map<string, BatchChanges>();
  for (const { job, to, exitCode, neverRan, claimStart, outcome } of moves) {
    const { batchId, memberIndex: index, state: from } = job;
    if (batchId === null || index === null) continue;
    const batch = byBatch.get(batchId) ?? createEmptyChanges(batchId);
    byBatch.set(batchId, batch);
    batch.changes[from]--;
    batch.changes[to]++;
    batch.usage = addUsage(batch.usage, readReportedUsage(outcome?.usage));
    const starts = to === "running" || claimStart !== undefined;
    batch.started ||= starts;
    if (isFinal(to)) batch.ended++;
    // A canceled member gives the batch its exit code only if no member failed, since a failure often causes the
    // cancel.
    const rank = to === "canceled" ? LIMITS.jobsPerSubmission + index : index;
    if (isFinal(to) && to !== "succeeded" && rank < (batch.firstUnsuccessful?.[0] ?? Number.POSITIVE_INFINITY)) {
      batch.firstUnsuccessful = [rank, exitCodeOf({ state: toJobState(to), exitCode: exitCode ?? undefined })];
    }
    // The member was taken back from its agent, or ended while it was not running.
    const missedStart = from === "allocated" ? !starts : from !== "running" && isFinal(to);
    if (missedStart || neverRan) {
      const canceledBy = `the all-or-nothing batch, as member ${index} failed to start`;
      batch.failedStart ??= { canceledBy, cause: `canceled by ${canceledBy}` };
    }
  }
  return [...byBatch.values()].sort((a, b) => (a.batchId < b.batchId ? -1 : 1));
}

function createEmptyChanges(batchId: string): BatchChanges {
  const changes = Object.fromEntries(JOB_STATES.map((state) => [state, 0])) as BatchChanges["changes"];
  return { batchId, changes, started: false, ended: 0 };
}
