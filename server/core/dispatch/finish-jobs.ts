import {
  buildLostEnding,
  describeOutcome,
  type Ending,
  interpretOutcome,
  type OutcomeContext,
} from "../../../model/endings.js";
import { toAllocationKey } from "../../../model/ids.js";
import { refusal } from "../../../model/refusal.js";
import type { FinalStateName } from "../../../model/states.js";
import type { Finish, Outcome } from "../../../proto/gen/muster/v1/agent_service_pb.js";
import type { AgentCaller } from "../../base/access/callers.js";
import type { Transaction } from "../../platform/db/database.js";
import { lockAgent, selectLeaseEnd } from "../state/agent-store.js";
import { type AgentAttempt, type AttemptEnd, endAttemptsIfOpen } from "../state/attempt-store.js";
import { deleteClaims } from "../state/claim-store.js";
import type { Context } from "../state/context.js";
import { type LockedJob, lockAgentJobs, lockJobs } from "../state/job-store.js";
import type { JobMove } from "../state/move.js";
import { releaseJobsStillOnAgent } from "../state/release-store.js";
import { buildMoveAfterAttempt, buildTakeBackMove, findClaimedIds, moveJobs } from "../state/transitions.js";
import { readReportedUsage } from "../state/usage.js";
import { requireAllocation, storeUploads, toReceipt } from "./append-logs.js";
import { buildGiveBackMove, countClaimAsAttempt, describeClaimStart, isGivenBack } from "./claims.js";
import { pauseIfKeepsFailing } from "./failures.js";
import { delayIfHeld } from "./log-rationing.js";
import { reassign } from "./reassign.js";

// An end is dated back by the time that its outcome waited for others, but not by an outage, since retention goes by it.
const MAX_ENDED_MS_AGO = 1000;

export async function finishJobs(context: Context, agent: AgentCaller, finishes: Finish[]) {
  const reports = finishes.map(toFinishReport);
  const ids = reports.map(({ allocation }) => allocation.jobId);
  const uploads = reports.map(({ upload }) => upload);
  const receipts = await context.db.transaction(async (tx) => {
    const pausableAgent = agent.pausesAfterFailures ? await lockAgent(tx, agent.id) : undefined;
    const [jobs, attempts] = await Promise.all([lockJobs(tx, ids), storeUploads(context, tx, agent, uploads)]);
    const { moves, endings, receipts } = await endAttempts(context, tx, agent, reports, { jobs, attempts });
    moveJobs(context, tx, moves);
    if (pausableAgent) await pauseIfKeepsFailing(context, tx, pausableAgent, endings);
    return receipts;
  });
  await delayIfHeld(context, agent.id, uploads, receipts);
  return receipts;
}

export function toFinishReport({ upload, outcome, logEnd, startedMsAgo, endedMsAgo }: Finish) {
  if (!upload || !outcome) throw refusal("invalid", "a finish needs an upload and an outcome");
  // An unknown start is taken to be the end.
  const times = {
    startedMsAgo: Math.max(startedMsAgo, endedMsAgo),
    endedMsAgo: Math.min(endedMsAgo, MAX_ENDED_MS_AGO),
  };
  return { upload, outcome, logEnd: Number(logEnd), allocation: requireAllocation(upload), times };
}

/** Stores the end of each attempt whose whole log is in, and returns the moves that follow for their jobs. */
export async function endAttempts(
  context: Context,
  tx: Transaction,
  agent: AgentCaller,
  reports: ReturnType<typeof toFinishReport>[],
  locked: { jobs: LockedJob[]; attempts: Map<string, AgentAttempt> },
) {
  const jobs = new Map(locked.jobs.map((job) => [job.id, job]));
  const moves = new Map<string, JobMove>();
  const ends = new Map<string, AttemptEnd>();
  const endings: FinalStateName[] = [];
  const givenBack: string[] = [];
  const receipts = [];

  for (const { allocation, outcome, logEnd, times } of reports) {
    const key = toAllocationKey(allocation);
    const job = jobs.get(allocation.jobId);
    const attempt = locked.attempts.get(key);
    const { closed, position } = toReceipt(attempt);
    receipts.push({ position, closed: closed || position >= logEnd });
    if (!job || ends.has(key) || moves.has(key)) continue;
    const isAllocated = job.state === "allocated" && job.agentId === agent.id && job.allocation === allocation.number;
    if (isAllocated && !attempt) moves.set(key, buildTakeBackMove(job, "it declined the job"));
    if (!attempt || attempt.closed || position < logEnd) continue;
    // An allocation that has an attempt is claimed.
    if (isAllocated && isGivenBack(outcome, Number(position))) {
      givenBack.push(job.id);
      moves.set(key, buildGiveBackMove(job));
      continue;
    }

    const { jobId, number, state, agentName, timeoutMs } = attempt;
    const outcomeContext = { agentName, timeoutMs, canceledBy: job.canceledBy };
    const ending = interpretOutcome(outcome, outcomeContext);
    const isLate = state !== "running";
    ends.set(key, {
      jobId,
      number,
      state: isLate ? state : ending.state,
      reason: isLate ? describeLateReport(attempt, outcome, outcomeContext) : ending.reason,
      exitCode: ending.exitCode,
      closed: outcome.result.case !== "lost",
      reported: true,
      ...readReportedUsage(outcome.usage),
      ...times,
    });
    const kind = context.kinds[job.kind];
    const isUndone = outcome.lastStepNeverStarted ? await kind.undoStart(tx, job.id) : false;
    if (isLate) {
      kind.onLateReport(tx, job.id, ending, outcome);
      continue;
    }
    if (job.awaitsRelease && ending.state !== "lost") releaseJobsStillOnAgent(tx, [job.id]);
    const mayRunUntil = mayStillRun(outcome) ? await selectLeaseEnd(tx, agent.id) : undefined;
    const move = isUndone ? await reassign(tx, job, ending) : buildEndMove(job, ending, mayRunUntil);
    moves.set(key, { ...move, ...times, neverRan: neverRan(outcome), outcome });
    endings.push(ending.state);
  }
  deleteClaims(tx, givenBack);
  endAttemptsIfOpen(tx, [...ends.values()]);
  return { moves: [...moves.values()], endings, receipts };
}

/** Gives up on an agent's jobs: its attempts and claims are lost, and its other allocations go back to the queue. */
export async function loseAgentJobs(
  context: Context,
  tx: Transaction,
  agentId: string,
  cause: string,
  mayRunUntil?: Date,
) {
  const jobs = await lockAgentJobs(tx, agentId);
  const ending = buildLostEnding(cause);
  const claimed = await findClaimedIds(tx, jobs);
  const mayBeRunning = (job: LockedJob) => job.state === "running" || claimed.has(job.id);
  const ends = jobs.filter(mayBeRunning).map((job) => {
    const { attempt } = claimed.has(job.id) ? countClaimAsAttempt(job) : job;
    return { ...ending, jobId: job.id, number: attempt, closed: false, reported: false };
  });
  endAttemptsIfOpen(tx, ends);
  const moves = jobs.map((job) =>
    mayBeRunning(job) ? buildEndMove(job, ending, mayRunUntil) : buildTakeBackMove(job, cause),
  );
  moveJobs(context, tx, moves);
}

/** The move for a job whose running attempt has ended, or whose claim has, before its start was reported. */
function buildEndMove(job: LockedJob, ending: Ending, mayRunUntil?: Date): JobMove {
  if (job.state === "running") return buildMoveAfterAttempt(job, ending, mayRunUntil);
  const move = buildMoveAfterAttempt(countClaimAsAttempt(job), ending, mayRunUntil);
  return { ...move, job, claimStart: describeClaimStart(job) };
}

/** Whether the job's command was never launched. A hook's exit means that the attempt failed before its command. */
function neverRan({ result }: Outcome): boolean {
  return result.case === "exit" ? result.value.hook !== "" : result.case !== "lost";
}

function mayStillRun({ result }: Outcome): boolean {
  return result.case === "lost" && !result.value.confirmedDead;
}

/** An attempt that was declared lost stays lost, but its reason gains what the agent finally reported. */
function describeLateReport(attempt: AgentAttempt, outcome: Outcome, outcomeContext: OutcomeContext): string {
  if (outcome.result.case === "lost") return attempt.reason;
  return `${attempt.reason}; reported later: ${describeOutcome(outcome, outcomeContext)}`;
}
