import { refusal } from "../../../model/refusal.js";
import { quoted } from "../../../model/text.js";
import type { Schedule } from "../../../proto/gen/muster/v1/schedule_service_pb.js";
import type { User } from "../../base/access/callers.js";
import { hasRole, listPlaces, requireFound } from "../../base/access/rights.js";
import { audit } from "../../base/audit/audit.js";
import { createCipherSource } from "../../base/secrets/cipher.js";
import type { Context } from "../../core/state/context.js";
import { showSpec } from "../../core/state/specs.js";
import { selectNow } from "../../platform/db/clock.js";
import type { Database, Queries, Transaction } from "../../platform/db/database.js";
import { mapInSlices } from "../../platform/pacing/slices.js";
import { computeNextTick } from "./cron.js";
import { describeSchedule, describeTick, explainDeadToken } from "./describe.js";
import * as store from "./store.js";
import { selectLastResults, selectTicks } from "./ticks-store.js";

export async function listSchedules(db: Queries, user: User): Promise<Schedule[]> {
  const rows = await store.selectSchedules(db, user);
  const ticks = await selectLastResults(
    db,
    rows.map(({ id }) => id),
  );
  const results = new Map(ticks.map((tick) => [tick.scheduleId, describeTick(tick)]));
  return rows.map((row) => ({ ...describeSchedule(row), lastResult: results.get(row.id) }));
}

export async function getSchedule(context: Context, user: User, name: string): Promise<Schedule> {
  const { db } = context;
  const row = await findSchedule(db, user, name);
  const getCipher = createCipherSource(context, db);
  const stored = await store.selectScheduleSpecs(db, row);
  const isOperator = listPlaces(row).every((place) => hasRole(user, "operator", place));
  const specs = await mapInSlices(stored, (spec) => showSpec(getCipher, spec, isOperator));
  const jobs = specs.map((spec) => ({ ...spec, batch: spec.batch && { ...spec.batch, items: [] } }));
  const [ticks, [last]] = await Promise.all([selectTicks(db, row.id), selectLastResults(db, [row.id])]);
  return { ...describeSchedule(row), jobs, ticks: ticks.map(describeTick), lastResult: last && describeTick(last) };
}

export function pauseSchedule(db: Database, user: User, name: string): Promise<Schedule> {
  return db.transaction(async (tx) => {
    const row = await findSchedule(tx, user, name);
    await store.markSchedulePaused(tx, row.id);
    audit(tx, user, { action: "schedule.pause", subject: row.name, pool: row.pools });
    return describeSchedule(await findSchedule(tx, user, row.id));
  });
}

export function resumeSchedule(db: Database, user: User, name: string): Promise<Schedule> {
  return db.transaction(async (tx) => {
    const row = await findSchedule(tx, user, name);
    if (row.tokenStatus !== "valid")
      throw refusal("wrong_state", `schedule ${row.name} cannot fire: ${explainDeadToken(row)}`);
    await store.resumeScheduleIfPaused(tx, row.id, computeNextTick(row, await selectNow(tx)));
    audit(tx, user, { action: "schedule.resume", subject: row.name, pool: row.pools });
    return describeSchedule(await findSchedule(tx, user, row.id));
  });
}

export function deleteSchedule(db: Database, user: User, name: string): Promise<void> {
  return db.transaction(async (tx) => removeSchedule(tx, user, await findSchedule(tx, user, name)));
}

export async function removeSchedule(tx: Transaction, user: User, row: store.ScheduleRow): Promise<void> {
  await store.deleteScheduleWithSpecs(tx, row.id);
  audit(tx, user, { action: "schedule.delete", subject: row.name, pool: row.pools });
}

/** One that the user may not see is reported as not found, so that its existence does not leak. */
export async function findSchedule(db: Queries, user: User, nameOrId: string): Promise<store.ScheduleRow> {
  const notFound = () => refusal("not_found", `there is no schedule ${quoted(nameOrId)}; see: muster schedule list`);
  return requireFound(user, await store.selectSchedule(db, nameOrId), listPlaces, notFound);
}
