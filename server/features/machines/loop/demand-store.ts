import type { QueuedJob } from "../../../core/scheduler/place.js";
import { DUE, isMetBy, listRequiredValues } from "../../../core/state/parking-store.js";
import { as, columns } from "../../../platform/db/columns.js";
import type { Queries } from "../../../platform/db/database.js";
import { sql, table } from "../../../platform/db/sql.js";
import type { AgentProfile } from "../decision/agent-profile.js";

/** Counts the jobs in each queue, but only up to `limit`, so that a long queue costs no more than a short one. */
export async function countQueues(db: Queries, heads: QueuedJob[], limit: number): Promise<number[]> {
  const fronts = heads.map(({ pool, queue, demand }) => ({ pool, queue, maxCount: demand.together ?? limit }));
  const rows = await db.rows(sql`
    select (
      select count(*) from (select from jobs where ${DUE} and pool = q.pool and queue = q.queue order by seq limit q.max_count) front
    ) ${as("count", "bigint")} from ${table("q", fronts, { pool: "text", queue: "text", maxCount: "integer" })} order by ordinal`);
  return rows.map(({ count }) => count);
}

/**
 * Selects the queues of up to `limit` parked jobs that a new machine may suit. A queue may also have jobs that are not
 * parked.
 */
export function selectParkedQueues(db: Queries, profile: AgentProfile, limit: number) {
  const { pool, labels, unknown } = profile;
  const job = columns("jobs", "pool, queue, seq, name, demand, target_agent_id, avoid_agent_id").notNull("queue");
  return db.rows(sql`
    select distinct on (queue) ${job}, count(*) over (partition by queue) ${as("count", "bigint")} from (
      select ${job.untyped()} from jobs
      where pool = ${pool} and state = 'queued' and parked and target_agent_id is null
        and ${isMetBy(profile, { labels: ["zone", ...unknown], resources: unknown })}
        and (${profile.zones}::text[] && ${listRequiredValues(sql`(demand -> 'require' ->> 'zone')`)}
          or not coalesce(demand -> 'require', '{}') ? 'zone'
          or ${"zone" in labels})
      limit ${limit}
    ) parked order by queue, seq`);
}
