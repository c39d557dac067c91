import type { TickOutcome } from "../../../proto/gen/muster/v1/schedule_service_pb.js";
import type { User } from "../../base/access/callers.js";
import { areAccessible } from "../../base/access/rights.js";
import type { StoredSpec } from "../../core/state/specs.js";
import { as, columns } from "../../platform/db/columns.js";
import type { Queries } from "../../platform/db/database.js";
import { type Row, type Sql, sql } from "../../platform/db/sql.js";

export type TickOutcomeName = Lowercase<Exclude<keyof typeof TickOutcome, "UNSPECIFIED">>;

/** A schedule `s` with its token `t`, and the person `p` whose that is. `next_tick_at` is null while it is paused. */
const SCHEDULE = sql`
  ${columns("schedules s")}, ${columns("tokens t", "name as token_name")},
  coalesce(p.name, t.name) ${as("owner_name", "text")}, p.disabled_at is not null ${as("is_owner_disabled", "boolean")},
  p.id is not null ${as("is_owned_by_person", "boolean")},
  case when t.revoked_at is not null then 'revoked' when t.expires_at <= now() then 'expired' else 'valid' end
    ${as("token_status", "'valid' | 'revoked' | 'expired'")}`;
export type ScheduleRow = Row<typeof SCHEDULE>;

export type NewSchedule = Pick<
  ScheduleRow,
  "id" | "name" | "cron" | "timezone" | "allowOverlap" | "tokenId" | "pools" | "workspace" | "specIds" | "nextTickAt"
>;

export type DueSchedule = ScheduleRow & { nextTickAt: Date };

export interface TickResult {
  outcome: TickOutcomeName;
  reason?: string;
  jobIds?: string[];
  pipelineId?: string;
  nextTickAt: Date;
  notBefore?: Date;
}

const TICKS_KEPT_PER_OUTCOME = 20;

const SCHEDULES = sql`
  select ${SCHEDULE} from schedules s join tokens t on t.id = s.token_id left join people p on p.id = t.person_id`;

export async function insertScheduleIfNew(tx: Queries, schedule: NewSchedule): Promise<boolean> {
  const { id, name, cron, timezone, allowOverlap, tokenId, pools, workspace, specIds, nextTickAt } = schedule;
  const rows = await tx.rows(sql`
    insert into schedules (id, name, cron, timezone, allow_overlap, token_id, pools, workspace, spec_ids, next_tick_at)
    values (${id}, ${name}, ${cron}, ${timezone}, ${allowOverlap}, ${tokenId}, ${pools}, ${workspace}, ${specIds}, ${nextTickAt})
    on conflict do nothing returning 1`);
  return rows.length > 0;
}

/** With a user, it selects only those that the user can access. */
export function selectSchedules(db: Queries, user?: User): Promise<ScheduleRow[]> {
  const filter = user ? areAccessible(user, sql`s.pools`, sql`s.workspace`) : sql`true`;
  return db.rows(sql`${SCHEDULES} where ${filter} order by s.name`);
}

export function selectSchedulesOfUser(db: Queries, userId: string): Promise<ScheduleRow[]> {
  return db.rows(sql`${SCHEDULES} where t.user_id = ${userId} order by s.name`);
}

export function selectSchedulesByName(db: Queries, names: string[]): Promise<ScheduleRow[]> {
  return db.rows(sql`${SCHEDULES} where s.name = any(${names})`);
}

/** A match by ID wins over one by name, so that nobody can hijack a schedule by using its ID as a name. */
export function selectSchedule(db: Queries, nameOrId: string) {
  return db.first(sql`${SCHEDULES} where s.id = ${nameOrId} or s.name = ${nameOrId} order by s.id <> ${nameOrId}`);
}

export async function countSchedulesIn(db: Queries, pool: string): Promise<number> {
  const { count } = await db.one(
    sql`select count(*) ${as("count", "bigint")} from schedules where ${pool} = any(pools)`,
  );
  return count;
}

export function selectScheduleSpecs(db: Queries, { specIds }: ScheduleRow): Promise<StoredSpec[]> {
  return db.rows(sql`
    select ${columns("specs", "id, spec")}
    from unnest(${specIds}::text[]) with ordinality as wanted(id, ordinal) join specs using (id)
    order by ordinal`);
}

export async function lockSchedule(tx: Queries, id: string): Promise<void> {
  await tx.rows(sql`select 1 from schedules where id = ${id} for update`);
}

export async function storeSchedulePools(tx: Queries, id: string, pools: string[]): Promise<void> {
  await tx.rows(sql`update schedules set pools = ${pools}, revision = revision + 1 where id = ${id}`);
}

/** Without `nextTickAt`, and during a pause, the next tick stays as it is. */
export async function storeScheduleTiming(
  tx: Queries,
  id: string,
  timing: Pick<ScheduleRow, "cron" | "timezone" | "allowOverlap"> & { nextTickAt: Date | undefined },
): Promise<void> {
  const { cron, timezone, allowOverlap, nextTickAt } = timing;
  await tx.rows(sql`
    update schedules
    set cron = ${cron}, timezone = ${timezone}, allow_overlap = ${allowOverlap}, revision = revision + 1, not_before = null,
      next_tick_at = case when next_tick_at is not null then coalesce(${nextTickAt}, next_tick_at) end
    where id = ${id}`);
}

/** Deletes the old specs. Whatever stalled the schedule may have gone with them, or with their token. */
export async function replaceScheduleJobs(
  tx: Queries,
  old: ScheduleRow,
  { tokenId, pools, workspace, specIds }: Pick<ScheduleRow, "tokenId" | "pools" | "workspace" | "specIds">,
): Promise<void> {
  await tx.rows(sql`delete from specs where id = any(${old.specIds})`);
  await tx.rows(sql`
    update schedules set token_id = ${tokenId}, pools = ${pools}, workspace = ${workspace}, spec_ids = ${specIds}, stalled_since = null
    where id = ${old.id}`);
}

export async function storeScheduleToken(tx: Queries, id: string, tokenId: string): Promise<void> {
  await tx.rows(sql`
    update schedules set token_id = ${tokenId}, revision = revision + 1, stalled_since = null where id = ${id}`);
}

export async function markSchedulePaused(db: Queries, id: string): Promise<void> {
  await db.rows(
    sql`update schedules set next_tick_at = null, not_before = null, stalled_since = null where id = ${id}`,
  );
}

export async function resumeScheduleIfPaused(db: Queries, id: string, nextTickAt: Date): Promise<void> {
  await db.rows(sql`update schedules set next_tick_at = ${nextTickAt} where id = ${id} and next_tick_at is null`);
}

export async function deleteScheduleWithSpecs(db: Queries, id: string): Promise<void> {
  await db.rows(sql`
    with deleted as (delete from schedules where id = ${id} returning spec_ids)
    delete from specs where id = any(array(select unnest(spec_ids) from deleted))`);
}

export function selectDueSchedules(db: Queries, now: Date, limit: number): Promise<DueSchedule[]> {
  return db.rows(sql`
    ${SCHEDULES.notNull("nextTickAt")} where s.next_tick_at <= ${now} and coalesce(s.not_before <= ${now}, true)
    order by s.next_tick_at limit ${limit}`);
}

/** Whether no other leader has run the tick, and no user has changed or run the schedule, since it was read. */
export function isStillDue({ id, nextTickAt, revision }: DueSchedule): Sql {
  return sql`id = ${id} and next_tick_at = ${nextTickAt} and revision = ${revision}`;
}

/** Locks the schedule for this tick. Returns false if it is not still due, or another leader is running it now. */
export async function lockIfStillDue(tx: Queries, due: DueSchedule): Promise<boolean> {
  const rows = await tx.rows(sql`select 1 from schedules where ${isStillDue(due)} for update skip locked`);
  return rows.length > 0;
}

export function recordTickIfStillDue(db: Queries, due: DueSchedule, result: TickResult): Promise<void> {
  const change = sql`last_tick_at = next_tick_at, next_tick_at = ${result.nextTickAt}, not_before = ${result.notBefore}`;
  return recordTick(db, isStillDue(due), change, result);
}

/** Records a run by hand as a tick of this moment. */
export function recordRun(tx: Queries, id: string, result: Pick<TickResult, "jobIds" | "pipelineId">): Promise<void> {
  const change = sql`last_tick_at = now(), revision = revision + 1`;
  return recordTick(tx, sql`id = ${id}`, change, { ...result, outcome: "fired" });
}

async function recordTick(db: Queries, where: Sql, change: Sql, result: Omit<TickResult, "nextTickAt">): Promise<void> {
  const { outcome, reason = "", jobIds, pipelineId } = result;
  await db.rows(sql`
    with taken as (
      update schedules
      set ${change}, last_outcome = ${outcome}, last_reason = ${reason},
        last_job_ids = coalesce(${jobIds}, last_job_ids), last_pipeline_id = coalesce(${pipelineId}, last_pipeline_id)
      where ${where}
      returning id, last_tick_at
    ),
    forgotten as (
      delete from schedule_ticks where (schedule_id, time) in (
        select schedule_id, time from schedule_ticks join taken on id = schedule_id
        where outcome = ${outcome} and time <> last_tick_at order by time desc offset ${TICKS_KEPT_PER_OUTCOME - 1}
      )
    )
    insert into schedule_ticks (schedule_id, time, outcome, reason, job_ids, pipeline_id)
    select id, last_tick_at, ${outcome}, ${reason}, ${jobIds ?? []}::text[], ${pipelineId}::text from taken
    on conflict (schedule_id, time) do update
    set outcome = excluded.outcome, reason = excluded.reason, job_ids = excluded.job_ids, pipeline_id = excluded.pipeline_id`);
}
