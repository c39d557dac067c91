import type { Ending } from "../../model/endings.js";
import { type JobStateName, jobMayMove } from "../../model/states.js";
import { formatDuration } from "../../model/units.js";
import type { Context } from "../context.js";
import type { Transaction } from "../db/database.js";
import { changeJobsIfUnmoved, type JobChange, type LockedJob } from "./store.js";

/** The next state of a job that the transaction has locked. */
export interface Move extends Omit<JobChange, "id" | "allocation" | "fromState" | "state"> {
  job: LockedJob;
  to: JobStateName;
}

const FIRST_BACKOFF_MS = 1000;
const LONGEST_BACKOFF_MS = 300_000;

/** The one way in which a job's state changes. */
export function moveJobs({ hints }: Context, tx: Transaction, moves: Move[]): void {
  if (moves.length === 0) return;
  const changes = moves.map(({ job, to, ...change }) => {
    if (!jobMayMove(job.state, to)) throw new Error(`job ${job.id} cannot go from ${job.state} to ${to}`);
    return { ...change, id: job.id, allocation: job.allocation, fromState: job.state, state: to };
  });
  changeJobsIfUnmoved(tx, changes);
  tx.afterCommit(() => {
    for (const { to, agentId } of moves) if (to === "allocated") hints.send(`agent:${agentId}`);
    if (moves.some(({ to }) => to !== "allocated" && to !== "running")) hints.send("schedule");
    for (const { job } of moves) hints.send(`job:${job.id}`);
  });
}

export function takeBack(job: LockedJob, why: string): Move {
  return { job, to: "queued", cause: `taken back from agent ${job.agentName}: ${why}` };
}

/**
 * What follows the end of a job's running attempt: a retry or the job's own end.
 * `mayRunUntil` is for an attempt that is not known to be dead, and holds its successor back.
 */
export function afterAttempt(job: LockedJob, ending: Ending, mayRunUntil?: Date): Move {
  const retryable = ending.state === "failed" || ending.state === "timed_out" || ending.state === "lost";
  if (!retryable || job.canceledBy !== null || job.attempt > job.retries) {
    const { agentId, agentName } = job;
    return { job, to: ending.state, cause: ending.reason, exitCode: ending.exitCode, agentId, agentName };
  }
  const delayMs = Math.min(FIRST_BACKOFF_MS * 2 ** (job.attempt - 1), LONGEST_BACKOFF_MS);
  const when = mayRunUntil ? "once its lease is over" : `after ${formatDuration(delayMs)}`;
  const cause = `attempt ${job.attempt} of ${job.retries + 1} ${ending.reason}; retrying ${when}`;
  return { job, to: "queued", cause, delayMs, notBefore: mayRunUntil, avoidAgentId: job.agentId };
}
