// What the scheduler's fair share is computed from.
import { as, columns } from "../../platform/db/columns.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { sql, table } from "../../platform/db/sql.js";

/** Counts the allocated and running jobs of these pools, by their demand and the size of their agent. */
export function selectHoldings(db: Queries, pools: string[]) {
  return db.rows(sql`
    select ${columns("jobs j", "pool")}, ${columns("jobs j", "demand")},
      ${columns("agents a", "concurrency")}, ${columns("agents a", "resources")},
      count(*) ${as("count", "bigint")}
    from (select pool, demand, agent_id from jobs where state in ('allocated', 'running') offset 0) j
    join agents a on a.id = j.agent_id
    where j.pool = any(${pools}) group by j.pool, j.demand, a.concurrency, a.resources`);
}

/** `servedAt` is in microseconds. */
export function selectServedUsers(db: Queries, pools: string[]) {
  return db.rows(sql`
    select ${columns("served_users", "pool, user_id")},
      (extract(epoch from served_at) * 1000000)::bigint ${as("served_at", "bigint")}
    from served_users where pool = any(${pools})`);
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
