import { as, columns } from "../../../platform/db/columns.js";
import type { Queries, Transaction } from "../../../platform/db/database.js";
import { type Row, type Sql, sql } from "../../../platform/db/sql.js";
import { type Head, toBranchRef } from "../../repos/store/head-store.js";
import { supersedePlans } from "../../terraform/store/revision-store.js";
import { STALENESS } from "../../terraform/store/staleness-store.js";
import { WORKSPACE } from "../../terraform/store/workspace-store.js";

export const CONSUMER_NAME = "plans";

/** What connects a workspace to a branch. Its folder is the workspace's working directory. */
const LINK = sql`
  ${columns("repo_workspaces l")}, (select name from repos where id = l.repo_id) ${as("repo_name", "text")}`;

export type LinkRow = Row<typeof LINK>;

export type Follower = Awaited<ReturnType<typeof selectFollowers>>[number];

/** One commit of a pull request, or of a branch. */
export type Position = Pick<Head, "repoId" | "ref" | "commit" | "branch">;

export function selectLinks(db: Queries, workspaces: string[]): Promise<LinkRow[]> {
  return db.rows(sql`select ${LINK} from repo_workspaces l where workspace = any(${workspaces})`);
}

export function storeLink(tx: Transaction, { workspace, repoId, branch, watch }: Omit<LinkRow, "repoName">): void {
  tx.write(sql`
    insert into repo_workspaces (workspace, repo_id, branch, watch) values (${workspace}, ${repoId}, ${branch}, ${watch})
    on conflict (workspace) do update set repo_id = excluded.repo_id, branch = excluded.branch, watch = excluded.watch`);
}

export function deleteLink(tx: Transaction, workspace: string): void {
  tx.write(sql`delete from repo_workspaces where workspace = ${workspace}`);
}

export async function isFollowed(db: Queries, repoId: string, branch: string): Promise<boolean> {
  const rows = await db.rows(sql`select from repo_workspaces where repo_id = ${repoId} and branch = ${branch} limit 1`);
  return rows.length > 0;
}

/**
 * Whether the latest of the chosen plans of the ref, in the workspace `w` with the link `l`, has failed or gone stale. If
 * a person has stopped that plan, or applied another since, their choice stands.
 */
function hasLostPlan(ref: Sql, chosen: Sql): Sql {
  return sql`(
      exists (
        select from (
          select ${columns("plans").untyped()} from plans
          where repo_id = l.repo_id and ref = ${ref} and workspace = w.name and ${chosen} order by seq desc limit 1
        ) p, lateral (select pool, state, attempt from jobs where id = p.id offset 0) j
        where p.apply_id is null and p.discarded_by is null and (j.attempt = 0 or p.apply_count = w.apply_count)
          and (j.state in ('failed', 'lost', 'timed_out') or j.state = 'succeeded' and p.has_changes and ${STALENESS} is not null)
      )
  )`;
}

/** `is_behind` says that an earlier change of the ref touched the workspace, and its plan was refused or is lost. */
export function selectFollowers(db: Queries, { repoId, ref, branch }: Position) {
  return db.rows(sql`
    select ${WORKSPACE.from("w")}, ${columns("repo_workspaces l", "watch")},
      exists (select from repo_plan_refusals where repo_id = l.repo_id and ref = ${ref} and workspace = w.name) or
        ${hasLostPlan(sql`${ref}`, sql`for_apply`)} ${as("is_behind", "boolean")}
    from repo_workspaces l join workspaces w on w.name = l.workspace
    where l.repo_id = ${repoId} and l.branch = ${branch} order by w.name`);
}

/** Selects those of the workspaces whose branch's latest plan is lost, whether a push or a user made it. */
export function selectBehind(db: Queries, workspaces: string[]) {
  return db.rows(sql`
    select ${columns("workspaces w", "name")} from repo_workspaces l join workspaces w on w.name = l.workspace
    where l.workspace = any(${workspaces}) and ${hasLostPlan(sql`${toBranchRef("")}::text || l.branch`, sql`true`)}`);
}

export function selectConnectedWorkspaces(db: Queries, repoId: string) {
  return db.rows(sql`
    select ${columns("workspaces w", "name, pool")} from repo_workspaces l join workspaces w on w.name = l.workspace
    where l.repo_id = ${repoId} order by w.name`);
}

export function storeRefusal(tx: Transaction, head: Head, workspace: string, problem: string): void {
  tx.write(sql`
    insert into repo_plan_refusals (repo_id, ref, workspace, head_version, problem)
    select ${head.repoId}, ${head.ref}, name, ${head.version}, ${problem} from workspaces where name = ${workspace}
    on conflict (repo_id, ref, workspace) do update set head_version = excluded.head_version, problem = excluded.problem`);
}

export function deleteRefusal(tx: Transaction, repoId: string, ref: string, workspace: string): void {
  tx.write(sql`delete from repo_plan_refusals where repo_id = ${repoId} and ref = ${ref} and workspace = ${workspace}`);
}

export function selectRefusals(db: Queries, { repoId, ref }: Position) {
  return db.rows(sql`
    select ${columns("repo_plan_refusals", "workspace, problem")} from repo_plan_refusals
    where repo_id = ${repoId} and ref = ${ref}`);
}

/** Ends what was begun for a pull request before its latest change. */
export function supersedePull(tx: Transaction, { repoId, ref, version }: Head): void {
  const isEarlier = sql`repo_id = ${repoId} and ref = ${ref} and head_version < ${version}`;
  supersedePlans(tx, isEarlier, "its pull request has changed");
  tx.write(sql`delete from repo_plan_refusals where ${isEarlier}`);
}

export function supersedeWorkspacePlans(tx: Transaction, workspace: string, because: string): void {
  supersedePlans(tx, sql`workspace = ${workspace} and repo_id is not null`, because);
}

/** The ID of the latest plan that was made from the ref. */
export async function selectLatestPlanId(db: Queries, workspace: string, ref: string): Promise<string | undefined> {
  const plan = await db.first(sql`
    select ${columns("plans", "id")} from plans where workspace = ${workspace} and ref = ${ref} order by seq desc limit 1`);
  return plan?.id;
}

/** Whether the commit is the ref's tip as the server knows it, and the workspaces that it touches have been planned. */
export async function isHeardAt(db: Queries, { repoId, ref, commit }: Position): Promise<boolean> {
  const rows = await db.rows(sql`
    select from repo_heads h where repo_id = ${repoId} and ref = ${ref} and commit = ${commit} and not exists (
      select from repo_deliveries where repo_id = h.repo_id and ref = h.ref and consumer = ${CONSUMER_NAME}
    )`);
  return rows.length > 0;
}
