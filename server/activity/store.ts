import type { FinalStateName } from "../../model/states.js";
import { only, type Queries } from "../db/database.js";
import { allOf, interval, sql, table } from "../db/sql.js";

export interface Counts extends Record<Exclude<FinalStateName, "timed_out">, number> {
  timedOut: number;
  queued: number;
  active: number;
  started: number;
  totalWaitMs: number;
  longestWaitMs: number;
}

/** Everything is counted twice, so that a chart of a week reads as few rows as one of some hours. */
export const SPANS = {
  short: { seconds: 10, keptMs: 12 * 3_600_000 },
  long: { seconds: 600, keptMs: 8 * 86_400_000 },
};

export function noCounts(): Counts {
  const ended = { succeeded: 0, failed: 0, timedOut: 0, lost: 0, canceled: 0 };
  return { queued: 0, active: 0, started: 0, totalWaitMs: 0, longestWaitMs: 0, ...ended };
}

/** Adds to the stretches that the present is in. Their rows are locked in one order, as replicas do this at once. */
export async function addCounts(db: Queries, counts: (Counts & { pool: string })[]): Promise<void> {
  if (counts.length === 0) return;
  const given = table("c", counts, {
    pool: "text",
    queued: "integer",
    active: "integer",
    started: "integer",
    totalWaitMs: "float8",
    longestWaitMs: "float8",
    succeeded: "integer",
    failed: "integer",
    timedOut: "integer",
    lost: "integer",
    canceled: "integer",
  });
  await db.rows(sql`
    insert into activity as a (
      span_seconds, start, pool, queued, active, started, total_wait_ms, longest_wait_ms,
      succeeded, failed, timed_out, lost, canceled
    )
    select span, date_bin(span * interval '1 second', now(), 'epoch'), pool, queued, active, started, total_wait_ms,
      longest_wait_ms, succeeded, failed, timed_out, lost, canceled
    from unnest(${Object.values(SPANS).map(({ seconds }) => seconds)}::integer[]) span, ${given}
    order by span, pool
    on conflict (span_seconds, start, pool) do update
    set queued = greatest(a.queued, excluded.queued), active = greatest(a.active, excluded.active),
      started = a.started + excluded.started, total_wait_ms = a.total_wait_ms + excluded.total_wait_ms,
      longest_wait_ms = greatest(a.longest_wait_ms, excluded.longest_wait_ms),
      succeeded = a.succeeded + excluded.succeeded, failed = a.failed + excluded.failed,
      timed_out = a.timed_out + excluded.timed_out, lost = a.lost + excluded.lost,
      canceled = a.canceled + excluded.canceled`);
}

/** The steps in which anything was counted. Depths add up across pools, and not across time. */
export function selectSteps(db: Queries, pools: string[] | null, since: Date, stepSeconds: number) {
  const span = stepSeconds % SPANS.long.seconds === 0 ? SPANS.long : SPANS.short;
  const filter = allOf(sql`span_seconds = ${span.seconds} and start >= ${since}`, pools && sql`pool = any(${pools})`);
  return db.rows<Counts & { start: Date }>(sql`
    select date_bin(${interval(stepSeconds * 1000)}, start, 'epoch') as start, max(queued) as queued, max(active) as active,
      sum(started)::bigint as started, sum(total_wait_ms) as total_wait_ms, max(longest_wait_ms) as longest_wait_ms,
      sum(succeeded)::bigint as succeeded, sum(failed)::bigint as failed, sum(timed_out)::bigint as timed_out,
      sum(lost)::bigint as lost, sum(canceled)::bigint as canceled
    from (
      select start, sum(queued) as queued, sum(active) as active, sum(started) as started,
        sum(total_wait_ms) as total_wait_ms, max(longest_wait_ms) as longest_wait_ms, sum(succeeded) as succeeded,
        sum(failed) as failed, sum(timed_out) as timed_out, sum(lost) as lost, sum(canceled) as canceled
      from activity where ${filter} group by start
    ) stretches
    group by 1`);
}

export async function selectNow(db: Queries): Promise<Date> {
  return only(await db.rows<{ now: Date }>(sql`select now()`)).now;
}

export async function deleteOldCounts(db: Queries, now: Date, limit: number): Promise<number> {
  const cutoffs = Object.values(SPANS).map(({ seconds, keptMs }) => ({ seconds, time: new Date(+now - keptMs) }));
  const deleted = await db.rows(sql`
    delete from activity where ctid = any(array(
      select old.ctid from ${table("c", cutoffs, { seconds: "integer", time: "timestamptz" })}, lateral (
        select ctid from activity where span_seconds = c.seconds and start < c.time order by start limit ${limit}
      ) old limit ${limit}
    )) returning 1`);
  return deleted.length;
}
