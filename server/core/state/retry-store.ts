// A job, a member, a batch and a pipeline each have at most one retry, so their retries form a chain. The latest batch
// of a chain stands for all its members: its own, and those of earlier batches that no later one has run again.

import { JOB_STATES } from "../../../model/states.js";
import { as, columns, json } from "../../platform/db/columns.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { raw, type Sql, sql, table } from "../../platform/db/sql.js";
import { isBlocked } from "./node-store.js";

type ChainTable = "jobs" | "batches" | "pipelines";

export interface RetryLink {
  oldId: string;
  newId: string;
}

export const NOT_SUCCEEDED = JOB_STATES.filter((state) => state !== "succeeded");

/** An array of the ID itself and of those that its link leads to, nearest first, up to the first that is gone. */
export function listChain(tableName: ChainTable, id: Sql | string, link: "retry_of" | "retried_as"): Sql {
  const [from, next] = [raw(tableName), raw(link)];
  return sql`array(
    with recursive chain (id, next) as (
      select link.id, link.${next} from ${from} link where link.id = ${id}
      union all
      select found.id, found.next from chain, lateral (
        select link.id, link.${next} as next from ${from} link where link.id = chain.next offset 0
      ) found
    )
    select chain.id from chain
  )`;
}

/** Whether one of the batches has run a member again, whose `retried_as` is given. */
export function isRunAgainIn(retriedAs: Sql, batchIds: Sql): Sql {
  return sql`(select later.batch_id = any(${batchIds}) from jobs later where later.id = ${retriedAs}) is true`;
}

/** Maps each job or batch that exists to its latest retry, or else to itself. */
export async function selectLatestIds(db: Queries, ids: string[]): Promise<Map<string, string>> {
  const id = sql`given.id`;
  const rows = await db.rows(sql`
    select given.id ${as("id", "text")}, chain.ids[cardinality(chain.ids)] ${as("latest_id", "text")}
    from unnest(${ids}::text[]) given (id), lateral (
      select ${listChain("jobs", id, "retried_as")} || ${listChain("batches", id, "retried_as")} as ids offset 0
    ) chain
    where cardinality(chain.ids) > 0`);
  return new Map(rows.map((row) => [row.id, row.latestId]));
}

/** Counts the inherited members that have not succeeded, and lists the batches that they are in, for each batch that has any. */
export async function selectLeftOutMembers(db: Queries, batchIds: string[]) {
  if (batchIds.length === 0) return [];
  return db.rows(sql`
    select ${columns("batches b", "id")}, count(*) filter (where member.ended_at is null) ${as("live", "bigint")},
      count(member.ended_at) ${as("ended", "bigint")},
      json_agg(distinct member.batch_id) ${as("batch_ids", json<string[]>())}
    from batches b, lateral (select ${listChain("batches", sql`b.id`, "retry_of")} as ids offset 0) chain, lateral (
      select ended_at, batch_id from jobs j
      where batch_id = any(chain.ids[2:]) and state = any(${NOT_SUCCEEDED})
        and not ${isRunAgainIn(sql`j.retried_as`, sql`chain.ids`)} offset 0
    ) member
    where b.id = any(${batchIds}) and b.retry_of is not null group by b.id`);
}

/** Lists a batch and those that it retries, newest first. One is not intact once its deletion has begun. */
export function selectBatchChain(db: Queries, batchId: string) {
  return db.rows(sql`
    select ${columns("batches b", "id, total, inherited, succeeded, retry_of")},
      b.total = (select count(*) from jobs where batch_id = b.id) ${as("is_intact", "boolean")}
    from batches b where b.id = any(${listChain("batches", batchId, "retry_of")}) order by b.seq desc`);
}

/** Why a job or a batch was canceled by its needs, or null if it was not. */
function findUnmet(id: Sql): Sql {
  return sql`coalesce((select unmet from jobs where id = ${id}), (select unmet from batches where id = ${id}))`;
}

/**
 * Lists what was canceled for needing these jobs and batches, or has a `when` about them, directly or through each other.
 * A waiter may name an earlier run of its need, so those are followed too, and are among the IDs that it returns.
 */
export async function selectAffectedDependents(db: Queries, ids: string[]): Promise<string[]> {
  const rows = await db.rows(sql`
    with recursive reached (id) as (
      select id collate "C" from unnest(${ids}::text[]) id
      union
      select next.id from reached, lateral (
        select retry_of as id from jobs where id = reached.id
        union all select retry_of from batches where id = reached.id
        union all select waiter_id from needs n where kept_id = reached.id
          and (waiter_when <> 'success' or ${findUnmet(sql`n.waiter_id`)} is not null)
      ) next where next.id is not null
    )
    select id ${as("id", "text")} from reached`);
  return rows.map(({ id }) => id);
}

/** Whether the job or batch has `when: always`, as a report does. */
function runsAlways(id: Sql): Sql {
  return sql`exists (select from needs own where own.waiter_id = ${id} and own.waiter_when = 'always' offset 0)`;
}

/** Joins each `given` retry with the needs `n` that name an earlier run of it, or a member of one. */
function joinEarlierNeeds(retryIds: string[]): Sql {
  const id = sql`given.id`;
  return sql`unnest(${retryIds}::text[]) given (id), lateral (
    select waiter_id, needed_id, kept_id, waiter_when, outcome from needs
    where kept_id = any(${listChain("jobs", id, "retry_of")} || ${listChain("batches", id, "retry_of")})
      and kept_id <> given.id offset 0
  ) n`;
}

/**
 * The needs by which blocked jobs and batches name earlier runs of these retries. One that wants a success and has got it
 * is not outdated, unless that success was a report on what is being retried.
 */
export function selectOutdatedNeeds(db: Queries, retryIds: string[]) {
  return db.rows(sql`
    select ${columns("needs n", "waiter_id, needed_id")} from ${joinEarlierNeeds(retryIds)}
    where ${isBlocked(sql`n.waiter_id`)}
      and (n.outcome is distinct from 'succeeded' or n.waiter_when <> 'success' or ${runsAlways(sql`n.kept_id`)})`);
}

/** Lists those of the retries that have `when: always`, and need another of them. */
export async function selectRenewedReports(db: Queries, retryIds: string[]): Promise<string[]> {
  const rows = await db.rows(sql`
    select distinct ${columns("needs", "waiter_id")} from needs
    where waiter_id = any(${retryIds}) and waiter_when = 'always' and kept_id = any(${retryIds})`);
  return rows.map(({ waiterId }) => waiterId);
}

/** Lists the waiters on earlier runs of those retries that have `when: always`. */
export async function selectReportReaders(db: Queries, retryIds: string[]): Promise<string[]> {
  const rows = await db.rows(sql`
    select distinct ${columns("needs n", "waiter_id")} from ${joinEarlierNeeds(retryIds)} where ${runsAlways(sql`given.id`)}`);
  return rows.map(({ waiterId }) => waiterId);
}

/** Follows the needs that canceled a job or a batch, up to the one that did not succeed for a reason of its own. */
export async function selectFirstCause(db: Queries, id: string): Promise<string> {
  const cause = await db.one(sql`
    with recursive causes (id, depth) as (
      select ${id}::text collate "C", 0
      union all
      select need.needed_id, depth + 1 from causes, lateral (
        select needed_id from needs where waiter_id = causes.id and verdict = ${findUnmet(sql`causes.id`)} limit 1
      ) need
    )
    select id ${as("id", "text")} from causes order by depth desc limit 1`);
  return cause.id;
}

/** Returns false if another retry has come between: `retriedAs` is what each old row had when it was read. */
export async function linkRetriesIfUnchanged(tx: Queries, links: (RetryLink & { retriedAs: string | null })[]) {
  const given = table("given", links, { oldId: "text", newId: "text", retriedAs: "text" });
  const link = (tableName: ChainTable) =>
    tx.rows(sql`
      update ${raw(tableName)} earlier set retried_as = given.new_id from ${given}
      where earlier.id = given.old_id and earlier.retried_as is not distinct from given.retried_as returning 1`);
  const linked = await Promise.all([link("jobs"), link("batches")]);
  return linked.flat().length === links.length;
}

/** The link of their batch guards these against another retry. */
export function linkRetriedMembers(tx: Transaction, links: RetryLink[]): void {
  if (links.length === 0) return;
  tx.write(sql`
    update jobs set retried_as = given.new_id from ${table("given", links, { oldId: "text", newId: "text" })}
    where id = given.old_id`);
}

/**
 * The retry for whose sake a job or a batch must be kept, or null. A batch's retry stands for its members too, and a
 * job's retry may start from its artifacts until it has ended.
 */
export function findKeepingRetry(id: Sql): Sql {
  return sql`coalesce(
    (select retry.id from batches own join batches retry on retry.id = own.retried_as where own.id = ${id}),
    (
      select retry.id from jobs own, lateral (
        select id from jobs where id = any(${listChain("jobs", sql`own.retried_as`, "retried_as")}) and ended_at is null offset 0
      ) retry
      where own.id = ${id} and own.retried_as is not null limit 1
    )
  )`;
}
