import { ONLY_AWAITS_RELEASE } from "../../core/state/release-store.js";
import { as, columns } from "../../platform/db/columns.js";
import type { Queries } from "../../platform/db/database.js";
import { allOf, type Row, sql } from "../../platform/db/sql.js";

/**
 * A pool with its counts. The queued jobs are counted in several parts because each part has its own partial index. A job
 * that an agent has prefetched beyond its free slots counts as queued.
 */
const POOL = sql`
  ${columns("pools p", "name, description, strategy, max_per_user, max_priority, created_at")},
  online.agents ${as("agents_online", "bigint")}, online.slots ${as("slots", "bigint")},
  (select count(*) from jobs where pool = p.name and state = 'blocked') ${as("jobs_blocked", "bigint")},
  (select count(*) from jobs where pool = p.name and state = 'queued' and not_before is null and not awaits_turn and not parked and not awaits_release)
    + (select count(*) from jobs where pool = p.name and ${ONLY_AWAITS_RELEASE})
    + (select count(*) from jobs where pool = p.name and state = 'queued' and parked)
    + (select count(*) from jobs where pool = p.name and state = 'queued' and awaits_turn)
    + (select count(*) from jobs where pool = p.name and not_before is not null)
    + held.jobs - held.in_slots ${as("jobs_queued", "bigint")},
  held.in_slots ${as("jobs_active", "bigint")}`;
export type PoolRow = Row<typeof POOL>;

/** A null `names` selects every pool. */
export function selectPools(db: Queries, names: string[] | null): Promise<PoolRow[]> {
  return db.rows(sql`
    select ${POOL}
    from pools p, lateral (
      select count(*) as agents, coalesce(sum(concurrency), 0) as slots
      from agents where pool = p.name and not removed and status in ('idle', 'busy') and not disconnected
    ) online, lateral (
      select coalesce(sum(jobs), 0)::bigint as jobs,
        coalesce(sum(greatest(running, least(jobs, (select concurrency from agents where id = agent_id)))), 0)::bigint as in_slots
      from (
        select agent_id, count(*) as jobs, count(*) filter (where state = 'running') as running
        from jobs where pool = p.name and state in ('allocated', 'running') group by agent_id
      ) by_agent
    ) held
    where ${allOf(names && sql`p.name = any(${names})`)}
    order by p.name`);
}
