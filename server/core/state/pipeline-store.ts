// A pipeline waits for its jobs and batches as a job waits for its needs, through rows of `needs`. So the end of a job
// never writes the pipeline's row, and a job that is in no pipeline costs nothing more.

import type { User } from "../../base/access/callers.js";
import { areAccessible } from "../../base/access/rights.js";
import { as, columns } from "../../platform/db/columns.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { anyColumnContains } from "../../platform/db/search.js";
import { allOf, type Row, type Sql, sql } from "../../platform/db/sql.js";
import { awaitsApproval } from "./approval-store.js";
import type { ListFilter } from "./batch-store.js";
import { buildCountsQuery, COUNTS } from "./count-store.js";
import { insertNeeds } from "./need-store.js";
import { listChain } from "./retry-store.js";
import type { Author } from "./submission-store.js";
import { pipelineMatchesSubmitter } from "./submitter-store.js";

const PIPELINE = columns("pipelines p");
export type PipelineRow = Row<typeof PIPELINE>;

/** `due_id` is one of its jobs and batches that waits only for an approval. */
const SUMMARY = sql`
  ${PIPELINE}, ${COUNTS},
  (select id from approvals a where id = any(own.ids) and ${awaitsApproval("a")} order by due_at, id limit 1)
    ${as("due_id", "text | null")}`;
export type PipelineSummary = Row<typeof SUMMARY>;

/** An array of the jobs and batches that count toward a pipeline's result. */
export function listCountedIds(pipelineId: Sql | string): Sql {
  return sql`array(select needed_id from needs where waiter_id = ${pipelineId} and counted)`;
}

/** Joins the pipelines `p` with the `counts` of their `own` jobs. */
export const WITH_COUNTS = sql`
  lateral (select ${listCountedIds(sql`p.id`)} as ids offset 0) own, lateral (${buildCountsQuery(sql`own.ids`)}) counts`;

export interface NewPipeline extends Author {
  id: string;
  name: string;
  retryOf?: string;
}

/** Its jobs and batches must have been stored. */
export function insertPipeline(tx: Transaction, pipeline: NewPipeline, jobIds: string[]): void {
  const { id, name, submittedBy, tokenId, userId, schedule, retryOf } = pipeline;
  tx.write(sql`
    insert into pipelines (id, name, submitted_by, submitter_token_id, user_id, schedule, retry_of, pools, workspace)
    values (${id}, ${name}, ${submittedBy}, ${tokenId}, ${userId}, ${schedule}, ${retryOf}, array(
      select pool from jobs where id = any(${jobIds}) union select pool from batches where id = any(${jobIds}) order by 1
    ), (
      select min(workspace) from jobs where id = any(${jobIds})
      having count(workspace) = ${jobIds.length} and count(distinct (pool, workspace)) = 1
    ))`);
  if (retryOf) tx.write(sql`update pipelines set retried_as = ${id} where id = ${retryOf}`);
  addToPipeline(tx, id, jobIds);
}

export function addToPipeline(tx: Transaction, id: string, jobIds: string[]): void {
  insertNeeds(
    tx,
    jobIds.map((neededId) => ({ waiterId: id, waiterPool: "", waiterWhen: "always", neededId })),
  );
}

/** Makes only these of a locked pipeline's jobs and batches count. It keeps the others, and waits for them. */
export function storeCountedJobs(tx: Transaction, id: string, jobIds: string[]): void {
  tx.write(
    sql`update needs set counted = not counted where waiter_id = ${id} and counted <> (needed_id = any(${jobIds}))`,
  );
  tx.write(sql`update pipelines set revision = revision + 1 where id = ${id} and ended_at is null`);
}

export async function selectPipelines(db: Queries, ids: string[]): Promise<PipelineRow[]> {
  return ids.length > 0 ? db.rows(sql`select ${PIPELINE} from pipelines p where id = any(${ids})`) : [];
}

export async function lockPipelines(tx: Queries, ids: string[]): Promise<PipelineRow[]> {
  if (ids.length === 0) return [];
  return tx.rows(sql`select ${PIPELINE} from pipelines p where id = any(${ids}) order by id for no key update`);
}

export async function selectSummaries(db: Queries, ids: string[]): Promise<PipelineSummary[]> {
  if (ids.length === 0) return [];
  return db.rows(sql`select ${SUMMARY} from pipelines p, ${WITH_COUNTS} where p.id = any(${ids}) order by p.seq desc`);
}

/** Newest first. A live pipeline's state is not stored, so each passes a filter that has any live state. */
export function selectPipelinePage(
  db: Queries,
  user: User,
  wanted: Omit<ListFilter, "pools"> & { withLive: boolean; pool: string },
  limit: number,
) {
  const { states, withLive, pool, name, search, endedSince, beforeSeq, submitter } = wanted;
  const filter = allOf(
    submitter && pipelineMatchesSubmitter(submitter),
    states.length > 0 && sql`coalesce(result = any(${states}), ${withLive})`,
    areAccessible(user, sql`pools`, sql`workspace`),
    pool !== "" && sql`${pool} = any(pools)`,
    name !== "" && sql`name = ${name}`,
    endedSince && sql`ended_at >= ${endedSince}`,
    beforeSeq !== undefined && sql`seq < ${beforeSeq}`,
    search !== "" && anyColumnContains([sql`name`, sql`id`, sql`submitted_by`, sql`schedule`], search),
  );
  return db.rows(
    sql`select ${columns("pipelines", "id, seq")} from pipelines where ${filter} order by seq desc limit ${limit}`,
  );
}

/** Lists the jobs and batches of pipelines: those that count, those that have not ended, or all that they keep. */
export async function selectPipelineJobIds(db: Queries, ids: string[], which: "counted" | "live" | "all") {
  if (ids.length === 0) return [];
  const filter = allOf(which === "counted" && sql`counted`, which === "live" && sql`outcome is null`);
  const rows = await db.rows(sql`
    select distinct ${columns("needs", "needed_id")} from needs where waiter_id = any(${ids}) and ${filter}`);
  return rows.map(({ neededId }) => neededId);
}

/** Finds the newest pipeline that has this job or batch. */
export async function findPipelineIdByJob(db: Queries, jobId: string): Promise<string | undefined> {
  const pipeline = await db.first(sql`
    select ${columns("pipelines", "id")} from pipelines
    where id = any(array(select waiter_id from needs where needed_id = ${jobId})) order by seq desc limit 1`);
  return pipeline?.id;
}

/** Whether a pipeline, or a retry of it, has a job that has not ended. */
export async function hasLiveJobs(db: Queries, id: string): Promise<boolean> {
  const rows = await db.rows(sql`
    select 1 from needs where waiter_id = any(${listChain("pipelines", id, "retried_as")}) and outcome is null limit 1`);
  return rows.length > 0;
}

/** Returns those of the pipelines that have not ended, although all their jobs have. */
export async function selectIdsDueToEnd(tx: Queries, ids: string[]): Promise<string[]> {
  if (ids.length === 0) return [];
  const rows = await tx.rows(sql`
    select ${columns("pipelines", "id")} from pipelines p where id = any(${ids}) and ended_at is null
      and not exists (select from needs where waiter_id = p.id and outcome is null offset 0)`);
  return rows.map(({ id }) => id);
}

export function storeResult(
  tx: Transaction,
  id: string,
  { result, exitCode }: Pick<PipelineRow, "result" | "exitCode">,
) {
  tx.write(sql`update pipelines set result = ${result}, exit_code = ${exitCode}, ended_at = now() where id = ${id}`);
}

export function storePipelineCancel(tx: Transaction, ids: string[], by: string): void {
  if (ids.length === 0) return;
  tx.write(
    sql`update pipelines set canceled_by = coalesce(canceled_by, ${by}) where id = any(${ids}) and ended_at is null`,
  );
}

/** The needs among a pipeline's jobs and batches. A job that was not run again names an earlier run of what it needs. */
export function selectPipelineEdges(db: Queries, ids: string[]) {
  const id = sql`given.id`;
  return db.rows(sql`
    select distinct given.id ${as("needed_id", "text")}, ${columns("needs n", "waiter_id")}
    from unnest(${ids}::text[]) given (id), lateral (
      select waiter_id from needs
      where kept_id = any(${listChain("jobs", id, "retry_of")} || ${listChain("batches", id, "retry_of")}) offset 0
    ) n
    where n.waiter_id = any(${ids}) order by 2, 1`);
}

/** An array of the oldest pipelines that ended before that time. A null `pools` stands for every pool. */
export function listExpiredPipelines(time: Date, pools: string[] | null, limit: number): Sql {
  const filter = allOf(sql`ended_at < ${time}`, pools && sql`pools <@ ${pools}::text[]`);
  return sql`array(select id from pipelines where ${filter} order by ended_at limit ${limit})`;
}

/** Deletes an array of pipelines, and returns them. Their jobs stay, and are no longer kept for their sake. */
export function deletePipelines(db: Queries, ids: Sql) {
  return db.rows(sql`
    with gone as (delete from pipelines where id = any(${ids}) returning id, pools),
      their_needs as (delete from needs where waiter_id = any(array(select id from gone)))
    select ${columns("pipelines", "id, pools")} from gone`);
}
