import { as, columns } from "../../platform/db/columns.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { interval, sql } from "../../platform/db/sql.js";
import { type DueSchedule, isStillDue, type TickOutcomeName } from "./store.js";

// Jobs that run longer than their interval make every other tick a skip, and each skip would begin a new stall. So
// stalls from skips are announced at most once in this period. One that begins within the period is announced if it
// lasts beyond it.
const SKIP_QUIET_MS = 86_400_000;

/** Marks the schedule as stalled and records the webhook event, unless another leader has already run this tick. */
export function storeStall(tx: Transaction, due: DueSchedule, outcome: TickOutcomeName, reason: string): void {
  // For a schedule with several pools, the event's `pool` matches no single pool. So only webhooks for every pool
  // receive it, and only they are allowed to.
  tx.write(sql`
    with announced as (
      update schedules set announced_outcome = ${outcome}, announced_at = now()
      where ${isStillDue(due)} and (
        announced_outcome is distinct from ${outcome}
        or (stalled_since is null or announced_at < stalled_since)
          and (${outcome !== "skipped"} or announced_at < now() - ${interval(SKIP_QUIET_MS)})
      ) returning id, name, pools, announced_outcome, token_id
    )
    select announce('schedule-stalled', jsonb_build_object(
      'id', id, 'name', name, 'pool', array_to_string(pools, ', '), 'outcome', announced_outcome, 'reason', ${reason}::text,
      'submittedBy', (select coalesce(p.name, t.name) from tokens t left join people p on p.id = t.person_id where t.id = token_id)
    )) from announced`);
  tx.write(sql`update schedules set stalled_since = now() where ${isStillDue(due)} and stalled_since is null`);
}

export function clearStall(tx: Transaction, due: DueSchedule): void {
  tx.write(sql`update schedules set stalled_since = null where ${isStillDue(due)} and stalled_since is not null`);
}

/** Selects the active schedules whose token is revoked or expired, and for which no webhook event says so yet. */
export async function selectIdsWithDeadTokens(db: Queries): Promise<string[]> {
  const rows = await db.rows(sql`
    select ${columns("schedules s", "id")} from schedules s
    where next_tick_at is not null and (stalled_since is null or announced_outcome is distinct from 'refused')
      and (select revoked_at is not null or expires_at <= now() from tokens where id = s.token_id)`);
  return rows.map(({ id }) => id);
}

/** Maps each token's ID to the names of the schedules that submit with it. */
export async function selectScheduleNamesByToken(db: Queries, tokenIds: string[]): Promise<Map<string, string[]>> {
  const rows = await db.rows(sql`
    select ${columns("schedules", "token_id")}, array_agg(name order by name) ${as("names", "text[]")}
    from schedules where token_id = any(${tokenIds}) group by 1`);
  return new Map(rows.map(({ tokenId, names }) => [tokenId, names]));
}
