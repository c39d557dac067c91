import type { Transaction } from "../db/database.js";
import { sql } from "../db/sql.js";
import type { Host } from "./fit.js";

/** Parking takes it alone and registering shares it, so no job is parked behind the back of an agent that suits it. */
export const PARKING_LOCK = sql`hashtextextended('muster parking', 0)`;

/** Brings back the parked jobs that a registering agent may suit. */
export function unparkFor(tx: Transaction, agent: Pick<Host, "id" | "pool" | "labels" | "resources" | "features">) {
  tx.write(sql`select pg_advisory_xact_lock_shared(${PARKING_LOCK})`);
  tx.write(sql`
    update jobs set parked = false
    where pool = ${agent.pool} and state = 'queued' and parked and coalesce(target_agent_id, ${agent.id}) = ${agent.id}
      and ${JSON.stringify(agent.labels)}::jsonb @> coalesce(demand -> 'require', '{}')
      and ${JSON.stringify(agent.features)}::jsonb @> coalesce(demand -> 'features', '[]')
      and not exists (
        select from jsonb_each(demand -> 'resources') wanted
        where wanted.value::numeric - 0.001 > coalesce((${JSON.stringify(agent.resources)}::jsonb -> wanted.key)::numeric, 0)
      )`);
}
