import { as, columns } from "../../../platform/db/columns.js";
import type { Queries, Transaction } from "../../../platform/db/database.js";
import { interval, sql } from "../../../platform/db/sql.js";
import { type Head, toBranchRef } from "../../repos/store/head-store.js";
import { CONSUMER_NAME, type Position } from "./link-store.js";

/** The latest plan of each workspace for this commit. */
export async function selectPlanIdsAt(db: Queries, { repoId, ref, commit, branch }: Position): Promise<string[]> {
  const rows = await db.rows(sql`
    select distinct on (workspace) ${columns("plans", "id")} from plans
    where repo_id = ${repoId} and ref = ${ref} and revision ->> 'commit' = ${commit} and revision ->> 'branch' = ${branch}
    order by workspace, seq desc`);
  return rows.map(({ id }) => id);
}

/** For each workspace, the plan that reports for the commit which the pull request's merge has made. */
export async function selectMergePlanIds(db: Queries, { repoId, branch, pull }: Head): Promise<string[]> {
  const rows = await db.rows(sql`
    select distinct on (workspace) ${columns("plans", "id")} from plans
    where repo_id = ${repoId} and ref = ${toBranchRef(branch)} and (revision #>> '{pullRequest,number}')::integer = ${pull?.number}
    order by workspace, apply_id is not null desc, for_apply desc, seq desc`);
  return rows.map(({ id }) => id);
}

/** Selects the open pull requests at this commit that a workspace follows, and whether the plans of each are submitted. */
export function selectPullsAt(db: Queries, repoId: string, commit: string) {
  return db.rows(sql`
    select ${columns("repo_heads h", "repo_id, ref, commit, branch")}, h.state = 'open' and not exists (
      select from repo_deliveries where repo_id = h.repo_id and ref = h.ref and consumer = ${CONSUMER_NAME}
    ) ${as("is_heard", "boolean")}
    from repo_heads h
    where repo_id = ${repoId} and commit = ${commit} and pull is not null and state not in ('closed', 'merged')
      and exists (select from repo_workspaces where repo_id = h.repo_id and branch = h.branch)`);
}

/**
 * Selects the plans whose statuses may be out of date. `is_replaced` says that another plan reports for that commit:
 * one with an apply comes first, then one that was made for an apply, and then the latest.
 */
export function selectDueReports(db: Queries, limit: number) {
  return db.rows(sql`
    select ${columns("plans p", "id, reported")}, exists (
      select from plans o
      where o.repo_id = p.repo_id and o.ref = p.ref and o.workspace = p.workspace
        and o.revision -> 'commit' = p.revision -> 'commit'
        and (o.apply_id is not null, o.for_apply, o.seq) > (p.apply_id is not null, p.for_apply, p.seq)
    ) ${as("is_replaced", "boolean")}
    from plans p where report_at <= now() and repo_id is not null order by report_at limit ${limit}`);
}

/** Without `nextInMs` the plan is settled. One that has been superseded since it was read stays due. */
export function storeReport(
  tx: Transaction,
  { id, superseded }: { id: string; superseded: boolean },
  reported: string,
  nextInMs: number | undefined,
): void {
  tx.write(sql`
    update plans set reported = ${reported}, report_at = now() + ${interval(sql`${nextInMs}`)}
    where id = ${id} and superseded = ${superseded}`);
}
