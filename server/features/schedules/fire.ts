import { getErrorMessage } from "../../../model/errors.js";
import { refusal, refusalOf } from "../../../model/refusal.js";
import { Strategy } from "../../../proto/gen/muster/v1/job_pb.js";
import { JobService } from "../../../proto/gen/muster/v1/job_service_pb.js";
import { toUser, type User } from "../../base/access/callers.js";
import { authorize } from "../../base/access/permissions.js";
import { lockToken } from "../../base/access/store.js";
import { createCipherSource } from "../../base/secrets/cipher.js";
import type { Context } from "../../core/state/context.js";
import { countUnfinished } from "../../core/state/job-store.js";
import { hasLiveJobs } from "../../core/state/pipeline-store.js";
import { admitJobs } from "../../core/submit/admit.js";
import { storePipeline } from "../../core/submit/pipeline.js";
import type { ValidatedJob } from "../../core/submit/validate.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { computeNextTick } from "./cron.js";
import { explainDeadToken } from "./describe.js";
import { pinTick } from "./slow-pins.js";
import { clearStall } from "./stall-store.js";
import { announceDeadTokens, recordStalledTick } from "./stalls.js";
import {
  type DueSchedule,
  lockIfStillDue,
  recordTickIfStillDue,
  type ScheduleRow,
  selectDueSchedules,
} from "./store.js";
import { loadJobs } from "./templates.js";

const SCHEDULES_PER_PASS = 50;
const MAX_PASS_MS = 1000;
const RETRY_MS = 10_000;

/** Runs the ticks that are due at `now`, which is the database's time, and returns whether more may be due. */
export async function fireDueSchedules(context: Context, now: Date): Promise<boolean> {
  await announceDeadTokens(context);
  const due = await selectDueSchedules(context.db, now, SCHEDULES_PER_PASS);
  const started = performance.now();
  for (const schedule of due) {
    // The pass stops early, because the server reports a background loop as stalled if one pass takes too long.
    if (performance.now() - started > MAX_PASS_MS) return true;
    await runTick(context, schedule, now).catch((error) => postponeTick(context, schedule, now, error));
  }
  return due.length === SCHEDULES_PER_PASS;
}

async function runTick(context: Context, schedule: DueSchedule, now: Date): Promise<void> {
  // The next tick is computed from now rather than from the due time, so all missed ticks are merged into this one.
  const nextTickAt = computeNextTick(schedule, now);
  try {
    await fireSchedule(context, schedule, nextTickAt);
  } catch (error) {
    if (!refusalOf(error)) throw error;
    const reason = getErrorMessage(error);
    if (reason !== schedule.lastReason) context.log.warn(`schedule ${schedule.name} did not fire: ${reason}`);
    await recordStalledTick(context, schedule, { outcome: "refused", reason, nextTickAt });
  }
}

async function fireSchedule(context: Context, schedule: DueSchedule, nextTickAt: Date): Promise<void> {
  const { db } = context;
  // The token is checked before overlap, or else a stopped schedule's ticks could alternate between skipped and
  // refused.
  if (schedule.tokenStatus !== "valid") throw refusal("bad_token", explainDeadToken(schedule));
  // No lock is needed until the transaction below: it finds out if there has been another tick or a run by hand, and
  // jobs that have ended stay ended.
  if (!schedule.allowOverlap && (await isLastTickLive(db, schedule))) {
    const reason = "the jobs of an earlier tick had not ended";
    return recordStalledTick(context, schedule, { outcome: "skipped", reason, nextTickAt });
  }
  // With "retry", a leader that lacks the secret key postpones the tick instead of refusing it.
  const getCipher = createCipherSource(context, db, "retry");
  const jobs = await pinTick(context, schedule, await loadJobs(getCipher, db, schedule));
  if (!jobs) return;
  await db.transaction(async (tx) => {
    const token = await lockToken(tx, schedule.tokenId, "share");
    if (!token || token.revokedAt || token.expired)
      throw refusal(
        "bad_token",
        explainDeadToken({ ...schedule, tokenStatus: token?.expired ? "expired" : "revoked" }),
      );
    const isStillDue = await lockIfStillDue(tx, schedule);
    if (!isStillDue) return;
    clearStall(tx, schedule);
    const user = { ...authorize(toUser(token), JobService.method.submitJobs), schedule: schedule.name };
    if (await hasNothingToFill(context, tx, user, jobs)) {
      const reason = "every matching agent had its jobs";
      return recordTickIfStillDue(tx, schedule, { outcome: "skipped", reason, nextTickAt });
    }
    const { id: pipelineId } = await storePipeline(context, tx, user, schedule.name, jobs);
    const jobIds = jobs.map(({ id }) => id);
    await recordTickIfStillDue(tx, schedule, { outcome: "fired", jobIds, pipelineId, nextTickAt });
  });
}

/** A retry of the tick's jobs counts too. A tick that fired before an upgrade may have no pipeline. */
export async function isLastTickLive(db: Queries, { lastPipelineId, lastJobIds }: ScheduleRow): Promise<boolean> {
  return lastPipelineId ? hasLiveJobs(db, lastPipelineId) : (await countUnfinished(db, lastJobIds)) > 0;
}

/**
 * Whether all the jobs use the `fill` strategy and every agent already has them. Firing then would leave an empty batch
 * at every tick.
 */
async function hasNothingToFill(context: Context, tx: Transaction, user: User, jobs: ValidatedJob[]): Promise<boolean> {
  if (jobs.some(({ spec }) => spec.strategy !== Strategy.FILL)) return false;
  const admitted = await admitJobs(context, tx, user, jobs);
  return admitted.every(({ members }) => members?.total === 0 && !members.refusalReason);
}

/**
 * Retries a tick later after an unexpected error. A broken connection must not lose the tick, and a schedule that
 * always fails must not block the others.
 */
async function postponeTick(context: Context, schedule: DueSchedule, now: Date, error: unknown): Promise<void> {
  context.log.warn({ err: error }, `schedule ${schedule.name} failed, and is tried again: ${getErrorMessage(error)}`);
  await recordStalledTick(context, schedule, {
    outcome: "delayed",
    reason: "the server failed at it, and tries again; see the server's log",
    nextTickAt: schedule.nextTickAt,
    notBefore: new Date(now.getTime() + RETRY_MS),
  });
}
