// A queued job that no agent suits can be parked, which keeps scheduling passes from reading it again and again.
import type { Queries, Transaction } from "../../platform/db/database.js";
import { type Sql, sql, table } from "../../platform/db/sql.js";
import type { SchedulerAgent } from "./placement.js";

/** The jobs that scheduling passes read. It must match the condition of the index `jobs_due`. */
export const DUE = sql`state = 'queued' and not_before is null and not awaits_turn and not parked and not awaits_release`;

/**
 * Parking takes this lock exclusively and registering shares it, so no job is parked while an agent that suits it
 * registers.
 */
export const PARKING_LOCK = sql`hashtextextended('muster parking', 0)`;

/** Parks up to `length` jobs from the front of each queue, and returns how many it parked. */
export async function parkFronts(tx: Queries, queues: { pool: string; queue: string }[], length: number) {
  const parked = await tx.rows(sql`
    update jobs set parked = true where id = any(array(
      select front.id from ${table("q", queues, { pool: "text", queue: "text" })}, lateral (
        select id from jobs where ${DUE} and pool = q.pool and queue = q.queue
        order by seq limit ${length} for no key update skip locked
      ) front
    )) returning 1`);
  return parked.length;
}

/** Brings back the parked jobs that a registering agent may suit. */
export function unparkJobs(
  tx: Transaction,
  agent: Pick<SchedulerAgent, "id" | "pool" | "labels" | "resources" | "features">,
) {
  tx.write(sql`select pg_advisory_xact_lock_shared(${PARKING_LOCK})`);
  tx.write(sql`
    update jobs set parked = false
    where pool = ${agent.pool} and state = 'queued' and parked and coalesce(target_agent_id, ${agent.id}) = ${agent.id}
      and ${isMetBy(agent)}`);
}

/** The array of the values in a requirement. It must agree with `listValues` in model/requirements.ts. */
export function listRequiredValues(values: Sql): Sql {
  return sql`array_append(regexp_split_to_array(${values}, ' *, *'), ${values})`;
}

/** Whether a job's demand may be met by such an agent. The labels and resources in `open` count as met. */
export function isMetBy(
  { labels, resources, features }: Pick<SchedulerAgent, "labels" | "resources" | "features">,
  open: { labels: string[]; resources: string[] } = { labels: [], resources: [] },
): Sql {
  const label = sql`(${JSON.stringify(labels)}::jsonb ->> rtrim(required.key, '!'))`;
  return sql`not exists (
      select from jsonb_each_text(demand -> 'require') required
      where rtrim(required.key, '!') <> all(${open.labels}::text[])
        and coalesce(${label} = any(${listRequiredValues(sql`required.value`)}), false) = (required.key like '%!')
    )
    and ${JSON.stringify(features)}::jsonb @> coalesce(demand -> 'features', '[]')
    and (${features.includes("isolation") || features.includes("no-isolation")}
      or demand ? 'trust' or demand -> 'features' ? 'containers')
    and not exists (
      select from jsonb_each((demand -> 'resources') - ${open.resources}::text[]) wanted
      where wanted.value::numeric - 0.001 > coalesce((${JSON.stringify(resources)}::jsonb -> wanted.key)::numeric, 0)
    )`;
}
