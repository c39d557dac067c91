// What users do to a schedule that was perhaps made by someone with another role. Nobody gains by it: new jobs are
// submitted with their author's token, and only someone who is trusted as far as that token says when they run.
import { refusal } from "../../../model/refusal.js";
import { quoted } from "../../../model/text.js";
import type { Job } from "../../../proto/gen/muster/v1/job_pb.js";
import type { Schedule, UpdateScheduleRequest } from "../../../proto/gen/muster/v1/schedule_service_pb.js";
import { toUser, type User } from "../../base/access/callers.js";
import { lockToken } from "../../base/access/store.js";
import { getTrust, isAtLeast } from "../../base/access/trust.js";
import { audit } from "../../base/audit/audit.js";
import { createCipherSource } from "../../base/secrets/cipher.js";
import { getPipeline } from "../../core/queries/pipelines.js";
import type { Context } from "../../core/state/context.js";
import { storeSpecs } from "../../core/state/specs.js";
import { admitJobs } from "../../core/submit/admit.js";
import { pinJobs } from "../../core/submit/pin.js";
import { storePipeline } from "../../core/submit/pipeline.js";
import { selectNow } from "../../platform/db/clock.js";
import type { Transaction } from "../../platform/db/database.js";
import { computeNextTick, validateTiming } from "./cron.js";
import { describeSchedule, explainDeadToken } from "./describe.js";
import { isLastTickLive } from "./fire.js";
import { findSchedule } from "./manage.js";
import { chooseScheduleTokenId } from "./owner.js";
import * as store from "./store.js";
import { admitTemplates, loadJobs, prepareTemplates } from "./templates.js";

export async function updateSchedule(context: Context, user: User, request: UpdateScheduleRequest): Promise<Schedule> {
  const { db } = context;
  const before = await findSchedule(db, user, request.name);
  const { cron = before.cron, timezone = before.timezone, allowOverlap = before.allowOverlap } = request;
  const timing = validateTiming({ cron, timezone });
  const isRetimed = timing.cron !== before.cron || timing.timezone !== before.timezone;
  const nextTickAt = isRetimed ? computeNextTick(timing, await selectNow(db)) : undefined;
  const templates = request.jobs.length > 0 && (await prepareTemplates(context, user, before.name, request.jobs));
  const kept = templates ? [] : await loadJobs(createCipherSource(context, db), db, before);

  return db.transaction(async (tx) => {
    if (!templates) await lockTokenForTiming(tx, user, before);
    await lockIfUnchanged(tx, before);
    await store.storeScheduleTiming(tx, before.id, { ...timing, allowOverlap, nextTickAt });
    let { pools } = before;
    if (templates) {
      const admitted = await admitTemplates(context, tx, user, before.id, templates);
      const specIds = admitted.specs.map(({ id }) => id);
      await store.replaceScheduleJobs(tx, before, { ...admitted, tokenId: chooseScheduleTokenId(user), specIds });
      await storeSpecs(context, tx, admitted.specs);
      pools = [...new Set([...pools, ...admitted.pools])];
    } else {
      // Only someone who could submit the jobs may say when they run.
      const asTemplates = kept.map((job) => ({ ...job, isTemplate: true }));
      await admitJobs(context, tx, user, asTemplates);
    }
    const changes = [isRetimed && "times", allowOverlap !== before.allowOverlap && "overlap", templates && "jobs"];
    const detail = changes.filter(Boolean).join(", ");
    audit(tx, user, { action: "schedule.set", subject: before.name, pool: pools, detail });
    return describeSchedule(await findSchedule(tx, user, before.id));
  });
}

/**
 * Makes the schedule submit as whoever `findOwner` returns. Both they and the caller must be able to submit its jobs, so
 * that nobody gets done in another's name what they may not do themselves, such as applying their own plan.
 */
export async function changeScheduleOwner(
  context: Context,
  caller: User,
  before: store.ScheduleRow,
  findOwner: (tx: Transaction) => Promise<User>,
): Promise<Schedule> {
  const { db } = context;
  const jobs = await loadJobs(createCipherSource(context, db), db, before);
  const templates = jobs.map((job) => ({ ...job, isTemplate: true }));
  return db.transaction(async (tx) => {
    const owner = await findOwner(tx);
    await lockIfUnchanged(tx, before);
    for (const user of new Set([caller, owner])) await admitJobs(context, tx, user, templates);
    await store.storeScheduleToken(tx, before.id, chooseScheduleTokenId(owner));
    const detail = `from ${before.ownerName} to ${owner.name}`;
    audit(tx, caller, { action: "schedule.hand-over", subject: before.name, pool: before.pools, detail });
    return describeSchedule(await findSchedule(tx, caller, before.id));
  });
}

/** Gives the schedule new times within the caller's transaction. It submits as the user from then on. */
export async function takeOverAndRetime(
  context: Context,
  tx: Transaction,
  user: User,
  before: store.ScheduleRow,
  cron: string,
): Promise<void> {
  const { id, name, timezone, allowOverlap, pools } = await lockIfUnchanged(tx, before);
  const jobs = await loadJobs(createCipherSource(context, tx), tx, before);
  const templates = jobs.map((job) => ({ ...job, isTemplate: true }));
  await admitJobs(context, tx, user, templates);
  const nextTickAt = computeNextTick({ cron, timezone }, await selectNow(tx));
  await store.storeScheduleTiming(tx, id, { cron, timezone, allowOverlap, nextTickAt });
  await store.storeScheduleToken(tx, id, chooseScheduleTokenId(user));
  audit(tx, user, { action: "schedule.set", subject: name, pool: pools, detail: "times" });
}

/** Submits the jobs as a tick would, even during a pause, and returns their pipeline. The next tick stays as it is. */
export async function runSchedule(context: Context, caller: User, name: string): Promise<Job> {
  const { db } = context;
  const schedule = await findSchedule(db, caller, name);
  const pinned = await pinJobs(context, caller, await loadJobs(createCipherSource(context, db), db, schedule));

  const pipelineId = await db.transaction(async (tx) => {
    const author = await lockTokenForTiming(tx, caller, schedule);
    const latest = await lockIfUnchanged(tx, schedule);
    if (!latest.allowOverlap && (await isLastTickLive(tx, latest)))
      throw refusal(
        "wrong_state",
        `the last jobs of schedule ${schedule.name} have not ended; wait for them, or cancel them`,
      );
    const jobs = pinned.map((job) => ({ ...job, retriedTrust: getTrust(author, job.spec.pool) }));
    const { id } = await storePipeline(context, tx, { ...caller, schedule: schedule.name }, schedule.name, jobs);
    await store.recordRun(tx, schedule.id, { jobIds: jobs.map((job) => job.id), pipelineId: id });
    audit(tx, caller, { action: "schedule.run", subject: schedule.name, pool: schedule.pools, detail: id });
    return id;
  });
  return getPipeline(db, caller, pipelineId);
}

/** Checks that the user may say when the schedule's jobs run, and returns whose jobs they are. */
async function lockTokenForTiming(tx: Transaction, user: User, schedule: store.ScheduleRow): Promise<User> {
  const { name, tokenId } = schedule;
  const token = await lockToken(tx, tokenId, "share");
  if (!token || token.revokedAt || token.expired) {
    const reason = explainDeadToken({ ...schedule, tokenStatus: token?.revokedAt ? "revoked" : "expired" });
    throw refusal("wrong_state", `schedule ${name} cannot fire: ${reason}`);
  }
  const author = toUser(token);
  if (schedule.pools.every((pool) => isAtLeast(getTrust(user, pool), getTrust(author, pool)))) return author;
  const problem = `schedule ${name} submits as ${quoted(author.name)}, who has more rights than you`;
  throw refusal("forbidden", `${problem}; ask them, or make it yours with: muster schedule hand-over ${name}`);
}

/** Returns the schedule as it is now. A tick may have fired since it was read, but no user has changed it. */
async function lockIfUnchanged(tx: Transaction, { id, name, revision }: store.ScheduleRow) {
  await store.lockSchedule(tx, id);
  const latest = await store.selectSchedule(tx, id);
  if (latest?.id !== id || latest.revision !== revision)
    throw refusal("wrong_state", `someone has just changed or run schedule ${name}; look at it, and try again`);
  return latest;
}
