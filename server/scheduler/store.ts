import { IS_OPEN, SLOTS_IN_USE } from "../agents/store.js";
import type { Queries } from "../db/database.js";
import { sql, table } from "../db/sql.js";
import { LOCKED_JOB, type LockedJob } from "../jobs/store.js";
import type { Capacity } from "./explain.js";
import type { Demand, OpenAgent, WaitingJob } from "./place.js";

/** Only those in pools where a job is due. */
export function selectOpenAgents(tx: Queries): Promise<OpenAgent[]> {
  return tx.rows(sql`
    select a.id, a.name, a.pool, a.concurrency, ${SLOTS_IN_USE} as in_use,
      t.origin is not distinct from 'built-in' as admin_only
    from agents a join tokens t on t.id = a.token_id
    where ${IS_OPEN} and (
      select true from jobs where pool = a.pool and state = 'queued' and not_before is null
      order by by_admin, seq limit 1
    )
    order by a.id`);
}

export function lockQueueHeads(tx: Queries, demands: Demand[]): Promise<(LockedJob & WaitingJob)[]> {
  return tx.rows(sql`
    select head.*
    from ${table("d", demands, { pool: "text", byAdmin: "boolean", room: "integer", skipAvoiding: "text" })},
    lateral (
      select ${LOCKED_JOB}, seq, by_admin, avoid_agent_id from jobs
      where state = 'queued' and not_before is null and pool = d.pool and by_admin = d.by_admin
        and (avoid_agent_id = d.skip_avoiding) is not true
      order by seq limit d.room
      for no key update skip locked
    ) head
    order by head.seq`);
}

/** By pool. One with no agent online is absent. */
export async function selectCapacity(db: Queries, pools: string[]): Promise<Map<string, Capacity>> {
  if (pools.length === 0) return new Map();
  const rows = await db.rows<Capacity & { pool: string }>(sql`
    select pool,
      coalesce(sum(concurrency) filter (where open), 0) as slots,
      coalesce(sum(concurrency) filter (where open and built_in), 0) as admin_only_slots,
      count(*) filter (where open) as open_agents,
      count(*) filter (where not open and paused) as paused,
      count(*) filter (where not open and not paused and unfit_reason = '') as draining,
      count(*) filter (where not paused and unfit_reason <> '') as unfit,
      min(name || ': ' || unfit_reason) filter (where not paused and unfit_reason <> '') as unfit_example
    from (
      select a.*, ${IS_OPEN} as open, t.origin is not distinct from 'built-in' as built_in
      from agents a join tokens t on t.id = a.token_id
      where a.pool = any(${pools}) and not a.removed and a.status in ('idle', 'busy')
    ) online
    group by pool`);
  return new Map(rows.map((row) => [row.pool, row]));
}
