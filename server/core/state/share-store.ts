// What the scheduler's fair share is computed from.
import { as, columns, json } from "../../platform/db/columns.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { type Sql, sql, table } from "../../platform/db/sql.js";
import { DUE } from "./parking-store.js";

/** The subquery keeps the planner from estimating each ID, which takes longer than running the statement. */
const anyOf = (userIds: string[]): Sql => sql`any((select ${userIds}::text[])::text[])`;

/** Counts these users' allocated and running jobs in the pool, by their demand and the size of their agent. */
export function selectHoldings(db: Queries, pool: string, userIds: string[]) {
  return db.rows(sql`
    select ${columns("jobs j", "demand")}, ${columns("agents a", "concurrency, resources")}, count(*) ${as("count", "bigint")}
    from (
      select demand, agent_id from jobs
      where state in ('allocated', 'running') and demand ? 'userId' and pool = ${pool} and demand ->> 'userId' = ${anyOf(userIds)}
      offset 0
    ) j join agents a on a.id = j.agent_id
    group by j.demand, a.concurrency, a.resources`);
}

/** Lists those of the users whom the pool has served, beginning with the one who was served longest ago. */
export async function selectServedUserIds(db: Queries, pool: string, userIds: string[]): Promise<string[]> {
  const { served } = await db.one(sql`
    select to_json(array(
      select user_id from served_users where pool = ${pool} and user_id = ${anyOf(userIds)} order by served_at
    )) ${as("served", json<string[]>())}`);
  return served;
}

/** Give the user of each job, in the order of their allocation. The scheduler's lock guards these rows. */
export function storeServedUsers(tx: Transaction, served: { pool: string; userId: string }[]): void {
  if (served.length === 0) return;
  tx.write(sql`
    insert into served_users (pool, user_id, served_at)
    select pool, user_id, (select clock_timestamp()) + max(ordinal) * interval '1 microsecond'
    from ${table("s", served, { pool: "text", userId: "text" })} group by pool, user_id
    on conflict (pool, user_id) do update set served_at = excluded.served_at`);
}

/** A user without a row counts as served longest ago, so deleting the oldest rows costs nobody a turn. */
export async function deleteServedUsersBefore(db: Queries, time: Date, limit: number): Promise<number> {
  const deleted = await db.rows(sql`
    delete from served_users where (pool, user_id) in (
      select pool, user_id from served_users where served_at < ${time} limit ${limit} for update skip locked
    ) returning 1`);
  return deleted.length;
}

/** Has these queued jobs keep their turn. One that another transaction has locked is left to a later pass. */
export function storeReserved(tx: Transaction, jobs: { pool: string; queue: string; seq: number }[]): void {
  if (jobs.length === 0) return;
  tx.write(sql`
    update jobs set reserved_at = now() where id = any(array(
      select found.id from ${table("r", jobs, { pool: "text", queue: "text", seq: "bigint" })}, lateral (
        select id from jobs where ${DUE} and pool = r.pool and queue = r.queue and seq = r.seq
        for no key update skip locked
      ) found
    ))`);
}

/** For locked jobs that have had their turn, so that their retries wait like any other job. */
export function clearReserved(tx: Transaction, ids: string[]): void {
  if (ids.length > 0) tx.write(sql`update jobs set reserved_at = null where id = any(${ids})`);
}
