import type { WhenName } from "../../../model/needs.js";
import { as, columns } from "../../platform/db/columns.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { allOf, type Row, type Sql, sql, table } from "../../platform/db/sql.js";
import { BATCH_OUTCOME } from "./batch-store.js";
import { isBlocked } from "./node-store.js";
import { BATCH_VERDICT, JOB_VERDICT } from "./verdicts.js";

// A row of `needs` says that a job, a batch or a pipeline, the waiter, waits for the end of a job or a batch.
const NEED = columns("needs", "waiter_id, needed_id, needed_name");
const NEED_WITH_OUTCOME = sql`${NEED}, ${columns("needs", "waiter_when, outcome, verdict")}`;

export type Needed = Pick<Row<typeof NEED>, "neededId" | "neededName">;

export interface NeedEdge {
  waiterId: string;
  waiterPool: string;
  waiterWhen: WhenName;
  neededId: string;
}

export function selectJobOrBatchPools(db: Queries, ids: string[]) {
  return db.rows(sql`
    select ${columns("jobs", "id, pool, workspace")} from jobs where id = any(${ids})
    union all select id, pool, null from batches where id = any(${ids})`);
}

/**
 * Locks the needed jobs and batches first. One that ends at this moment has then either ended before these rows are
 * written, which copy its outcome, or finds the rows when it ends.
 */
export function insertNeeds(tx: Transaction, edges: NeedEdge[]): void {
  if (edges.length === 0) return;
  const ids = edges.map(({ neededId }) => neededId);
  tx.write(sql`
    update jobs set awaited = true
    where id = any(array(select id from jobs where id = any(${ids}) order by id for no key update))`);
  tx.write(sql`select from batches where id = any(${ids}) order by id for share`);
  // A needed job or batch that retention has just deleted counts as lost.
  tx.write(sql`
    insert into needs (waiter_id, needed_id, kept_id, needed_name, outcome, verdict, waiter_when)
    select e.waiter_id, e.needed_id, coalesce(j.batch_id, e.needed_id),
      case when coalesce(j.pool, b.pool) = e.waiter_pool then coalesce(j.name, b.name) else '' end,
      case when j.ended_at is not null then j.state
        when b.ended_at is not null then (select ${BATCH_OUTCOME} from batches where id = b.id)
        when j.id is null and b.id is null then 'lost' end,
      case when j.ended_at is not null then (select ${JOB_VERDICT} from jobs where id = j.id)
        when b.ended_at is not null then (select ${BATCH_VERDICT} from batches where id = b.id)
        when j.id is null and b.id is null then 'failure' end,
      e.waiter_when
    from ${table("e", edges, { waiterId: "text", waiterPool: "text", waiterWhen: "text", neededId: "text" })}
    left join jobs j on j.id = e.needed_id left join batches b on b.id = e.needed_id`);
}

export function deleteNeeds(tx: Transaction, waiterId: string, neededIds: string[]): void {
  tx.write(sql`delete from needs where waiter_id = ${waiterId} and needed_id = any(${neededIds})`);
}

export function copyOutcomesOfJobs(tx: Transaction, ids: string[]): void {
  if (ids.length === 0) return;
  tx.write(sql`
    update needs set (outcome, verdict) = (select state, ${JOB_VERDICT} from jobs where id = needed_id)
    where needed_id = any(${ids})`);
}

export function copyOutcomeOfBatchIfEnded(tx: Transaction, id: string): void {
  tx.write(sql`
    update needs set (outcome, verdict) = (select ${BATCH_OUTCOME}, ${BATCH_VERDICT} from batches where id = ${id})
    where needed_id = ${id} and (select ended_at is not null from batches where id = ${id})`);
}

export type NeedWithOutcome = Row<typeof NEED_WITH_OUTCOME>;

/**
 * Marks up to `limit` new outcomes as settled. For each of their waiters it returns one need of each verdict, which is
 * all that a decision takes. A pipeline may have thousands, so for that it returns any one.
 */
export function claimDecidingNeeds(tx: Queries, limit: number): Promise<NeedWithOutcome[]> {
  const ofWaiter = sql`${NEED_WITH_OUTCOME.untyped()} from needs where waiter_id = w.waiter_id`;
  const isPipeline = sql`starts_with(w.waiter_id, 'pipeline_')`;
  return tx.rows(sql`
    with claimed as (
      update needs set settled = true
      where ctid = any(array(select ctid from needs where outcome is not null and not settled limit ${limit}))
      returning waiter_id
    )
    select ${NEED_WITH_OUTCOME.from("deciding")} from (select distinct waiter_id from claimed) w, lateral (
      (select distinct on (verdict) ${ofWaiter} and not ${isPipeline} order by verdict, needed_id)
      union all (select ${ofWaiter} and ${isPipeline} limit 1)
    ) deciding`);
}

/**
 * The needs by which blocked jobs and batches wait for the success of these, directly or through each other, nearest
 * first. Each step of the recursion is a look-up by index, and PostgreSQL stops taking steps at the limit.
 */
export function selectDependents(tx: Queries, ids: string[], limit: number) {
  return tx.rows(sql`
    with recursive dependents (waiter_id, needed_id, needed_name) as (
      select id collate "C", null::text collate "C", null::text from unnest(${ids}::text[]) id
      union
      select ${NEED.from("next")} from dependents d, lateral (
        select ${NEED} from needs n
        where needed_id = d.waiter_id and outcome is null and waiter_when = 'success' and ${isBlocked(sql`n.waiter_id`)} offset 0
      ) next
    )
    select ${NEED} from dependents where needed_id is not null limit ${limit}`);
}

/** Spares later scheduling passes the needs of waiters that have been canceled. */
export function settleNeedsOfWaiters(tx: Transaction, waiterIds: string[]): void {
  if (waiterIds.length === 0) return;
  tx.write(sql`
    update needs set settled = true where waiter_id = any(${waiterIds}) and outcome is not null and not settled`);
}

/** For each waiter, returns one of its needs that have not ended, and the count of them. */
export async function selectOpenNeeds(db: Queries, waiterIds: string[]) {
  const open = sql`
    select distinct on (waiter_id) ${NEED}, count(*) over (partition by waiter_id) ${as("count", "bigint")}
    from needs where waiter_id = any(${waiterIds}) and outcome is null order by waiter_id, needed_id`;
  const rows = waiterIds.length > 0 ? await db.rows(open) : [];
  return new Map(rows.map((row) => [row.waiterId, row]));
}

/** A pipeline, or an unfinished job or batch, for which this one and its artifacts must be kept, or else null. */
export function findKeepingWaiter(id: Sql): Sql {
  return sql`(
    select waiter_id from needs n where n.kept_id = ${id} and coalesce(
      (select ended_at is null from jobs where id = n.waiter_id),
      (select ended_at is null from batches where id = n.waiter_id),
      (select true from pipelines where id = n.waiter_id)
    ) limit 1
  )`;
}

/** A job or a batch. A member needs what its batch does, and `specId` is then the batch's. */
export interface GraphVertex {
  id: string;
  specId: string;
}

/** The oldest jobs and batches that need, or are needed by, a vertex of the frontier, and are not yet known. */
export function selectNeighbours(
  db: Queries,
  frontier: GraphVertex[],
  known: string[],
  pools: string[] | null,
  limit: number,
): Promise<GraphVertex[]> {
  return db.rows(sql`
    select v.id ${as("id", "text")}, v.spec_id ${as("spec_id", "text")} from (
      select needed_id as id from needs where waiter_id = any(${frontier.map(({ specId }) => specId)})
      union select waiter_id from needs where needed_id = any(${frontier.map(({ id }) => id)})
      except select unnest(${known}::text[])
    ) n, lateral (
      select id, coalesce(batch_id, id) as spec_id, pool, seq from jobs where id = n.id
      union all select id, id, pool, seq from batches where id = n.id offset 0
    ) v
    where ${allOf(pools && sql`v.pool = any(${pools})`)} order by v.seq limit ${limit}`);
}

export function selectEdgesAmong(db: Queries, vertices: GraphVertex[]) {
  return db.rows(sql`
    select ${columns("needs n", "needed_id")}, v.id ${as("waiter_id", "text")}
    from ${table("v", vertices, { id: "text", specId: "text" })},
      lateral (select needed_id from needs where waiter_id = v.spec_id offset 0) n
    where n.needed_id = any(${vertices.map(({ id }) => id)}) order by v.ordinal, n.needed_id`);
}
