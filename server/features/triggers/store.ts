import { columns } from "../../platform/db/columns.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { allOf, type Row, sql } from "../../platform/db/sql.js";
import type { Head } from "../repos/store/head-store.js";

const TRIGGER = columns("triggers t");
const RUN = columns("trigger_runs r");

export type TriggerRow = Row<typeof TRIGGER>;
export type RunRow = Row<typeof RUN>;

type NewRun = Omit<RunRow, "reported" | "isSettled" | "createdAt">;

export function selectTriggers(db: Queries, repoId: string): Promise<TriggerRow[]> {
  return db.rows(sql`select ${TRIGGER} from triggers t where repo_id = ${repoId} order by name`);
}

export function selectTriggersWithRepos(db: Queries, repoId: string | undefined) {
  return db.rows(sql`
    select ${TRIGGER}, ${columns("repos p", "name as repo")} from triggers t join repos p on p.id = t.repo_id
    where ${allOf(repoId !== undefined && sql`repo_id = ${repoId}`)} order by p.name, t.name`);
}

export function upsertTrigger(tx: Transaction, t: Omit<TriggerRow, "setAt">): Promise<TriggerRow> {
  return tx.one(sql`
    insert into triggers as t
      (repo_id, name, file, on_push, on_pull_request, branches, only_jobs, pools, secrets, audiences, set_by)
    values (${t.repoId}, ${t.name}, ${t.file}, ${t.onPush}, ${t.onPullRequest}, ${t.branches}, ${t.onlyJobs}, ${t.pools},
      ${t.secrets}, ${t.audiences}, ${t.setBy})
    on conflict (repo_id, name) do update set
      file = excluded.file, on_push = excluded.on_push, on_pull_request = excluded.on_pull_request,
      branches = excluded.branches, only_jobs = excluded.only_jobs, pools = excluded.pools, secrets = excluded.secrets,
      audiences = excluded.audiences, set_by = excluded.set_by, set_at = now()
    returning ${TRIGGER}`);
}

/** Keeps the triggers as they are until the transaction ends. */
export function lockTriggers(tx: Transaction, repoId: string): Promise<TriggerRow[]> {
  return tx.rows(sql`select ${TRIGGER} from triggers t where repo_id = ${repoId} order by name for share`);
}

export function deleteTriggerRows(tx: Transaction, { repoId, name }: TriggerRow): void {
  tx.write(sql`delete from triggers where repo_id = ${repoId} and name = ${name}`);
  tx.write(sql`delete from trigger_runs where repo_id = ${repoId} and trigger_name = ${name} and pipeline_id is null`);
}

/** A head may come back to a commit, as when a pull request is reopened. The new run then takes the old one's place. */
export function upsertRun(tx: Transaction, run: NewRun): void {
  tx.write(sql`
    insert into trigger_runs
      (repo_id, ref, commit, trigger_name, version, status_context, pipeline_id, problem, is_settled)
    values (${run.repoId}, ${run.ref}, ${run.commit}, ${run.triggerName}, ${run.version}, ${run.statusContext},
      ${run.pipelineId}, ${run.problem}, ${run.pipelineId === null})
    on conflict (repo_id, ref, commit, trigger_name) do update set
      version = excluded.version, status_context = excluded.status_context, pipeline_id = excluded.pipeline_id,
      problem = excluded.problem, reported = '', is_settled = excluded.is_settled, created_at = now()`);
}

export function selectRuns(db: Queries, { repoId, ref, commit }: Head): Promise<RunRow[]> {
  return db.rows(sql`
    select ${RUN} from trigger_runs r where repo_id = ${repoId} and ref = ${ref} and commit = ${commit}
    order by trigger_name`);
}

export function selectLastRun(db: Queries, { repoId, name }: TriggerRow): Promise<RunRow | undefined> {
  return db.first(sql`
    select ${RUN} from trigger_runs r where repo_id = ${repoId} and trigger_name = ${name}
    order by created_at desc limit 1`);
}

export function selectEarlierLivePipelines(db: Queries, { repoId, ref, version }: Head) {
  return db.rows(sql`
    select ${columns("pipelines p", "id, pools")} from trigger_runs r join pipelines p on p.id = r.pipeline_id
    where repo_id = ${repoId} and ref = ${ref} and version < ${version} and p.ended_at is null`);
}

/** The other runs are deleted with their pipelines. One that shared its status with a problem is reported again. */
export async function deleteEarlierProblems(db: Queries, { repoId, ref, version }: Head): Promise<void> {
  await db.rows(sql`
    with gone as (
      delete from trigger_runs where repo_id = ${repoId} and ref = ${ref} and version < ${version} and pipeline_id is null
      returning commit, status_context
    )
    update trigger_runs set reported = '', is_settled = false
    where repo_id = ${repoId} and pipeline_id is not null and (commit, status_context) in (select commit, status_context from gone)`);
}

export function selectUnsettledRuns(db: Queries) {
  return db.rows(sql`select ${RUN.notNull("pipelineId")} from trigger_runs r where not is_settled order by created_at`);
}

/** Two pull requests at one commit share a status. It speaks for the newest of their runs that was not canceled. */
export function selectLeadingRun(db: Queries, { repoId, commit, statusContext }: RunRow): Promise<RunRow | undefined> {
  return db.first(sql`
    select ${RUN} from trigger_runs r left join pipelines p on p.id = r.pipeline_id
    where repo_id = ${repoId} and commit = ${commit} and status_context = ${statusContext}
    order by p.canceled_by is not null, r.created_at desc limit 1`);
}

/** The forge may have heard how these runs ended, whereas the backup's jobs will be withheld or lost. */
export function settleRestoredRuns(tx: Transaction): void {
  tx.write(sql`update trigger_runs set is_settled = true where not is_settled`);
}

/** Returns false if the run has changed since it was read, as by a retry. */
export async function markReported(
  tx: Transaction,
  run: RunRow,
  reported: string,
  isSettled: boolean,
): Promise<boolean> {
  const changed = await tx.rows(sql`
    update trigger_runs set reported = ${reported}, is_settled = ${isSettled}
    where pipeline_id = ${run.pipelineId} and reported = ${run.reported} and not is_settled returning 1`);
  return changed.length > 0;
}
