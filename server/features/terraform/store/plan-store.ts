import type { Ending } from "../../../../model/endings.js";
import type { PlanCounts } from "../../../../model/plans.js";
import type { Labels } from "../../../../model/resources.js";
import type { User } from "../../../base/access/callers.js";
import { isAccessible } from "../../../base/access/rights.js";
import type { PlaceFilter } from "../../../base/pools/access.js";
import { as, columns, json } from "../../../platform/db/columns.js";
import type { Queries, Transaction } from "../../../platform/db/database.js";
import { allOf, type Row, type Sql, sql } from "../../../platform/db/sql.js";
import { PASSES_POLICIES, POLICY_FACTS } from "./policy-store.js";
import type { PlanRevision } from "./revision-store.js";
import { STALENESS, SUPERSEDED_DRIFT } from "./staleness-store.js";
import { WORKSPACE, type WorkspaceRow } from "./workspace-store.js";

declare module "../../../platform/db/columns.js" {
  interface NarrowedColumns {
    plans: { revision: PlanRevision | null; platform: Labels };
  }
}

/**
 * A plan `p`, joined with the current state of its job `j`, its apply and its workspace `w`. A plan has the ID of its
 * job, and a drift plan also has a `schedule`. `late_state` and `late_reason` correct the ending of an apply that was
 * declared lost. `superseded_because` is the part of `staleness` that is meaningful before the plan has started.
 * `earlier_user_ids` are the users who made the plans that it retries.
 */
const PLAN = sql`
  ${columns("plans p", "id, seq, workspace, token_id, destroy, schedule, state_version, platform, summary")},
  ${columns("plans p", "json_file_id, bundle_file_id, review_file_id, discarded_by, apply_id, approved_by")},
  ${columns("plans p", "redacted_file_id, refresh_only, for_apply, auto_apply, auto_apply_refusal, last_apply_id")},
  ${columns("plans p", "after_workspace, after_apply_id")},
  ${columns("plans p", "repo_id, ref, head_version, revision, proposed, superseded, author_ids, held_for")},
  ${columns("jobs j", "pool, state, reason, submitted_by, trust, created_at")},
  coalesce(j.ended_at > now() - interval '5 seconds', false) ${as("has_just_ended", "boolean")},
  ${columns("workspaces w", "pool as workspace_pool, settings as workspace_settings")},
  coalesce(p.late_state, (select state from jobs where id = p.apply_id)) ${as("apply_state", "jobs.state | null")},
  coalesce(p.late_reason, (select reason from jobs where id = p.apply_id)) ${as("apply_reason", "text | null")},
  coalesce((select user_id from tokens where id = p.token_id), j.demand ->> 'userId', p.token_id) ${as("user_id", "text")},
  array(
    with recursive retried as (
      select retry_of, demand from jobs where id = j.retry_of
      union all select e.retry_of, e.demand from retried r, lateral (select retry_of, demand from jobs where id = r.retry_of offset 0) e
    )
    select demand ->> 'userId' from retried where demand ->> 'userId' is not null
  ) ${as("earlier_user_ids", "text[]")},
  (
    select json_build_object('id', id, 'approvedBy', submitted_by, 'reason', reason) from jobs
    where id = p.last_apply_id and p.apply_id is null
  ) ${as("aborted_apply", json<{ id: string; approvedBy: string; reason: string } | null>())},
  ${POLICY_FACTS},
  ${STALENESS} ${as("staleness", "text | null")},
  ${SUPERSEDED_DRIFT} ${as("superseded_because", "text | null")}`;
export type PlanRow = Row<typeof PLAN>;

/** An apply gets its row when it starts, so a row means that it may have changed something. */
const APPLY = columns("applies");
export type ApplyRow = Row<typeof APPLY>;

// `offset 0` makes PostgreSQL look up each plan's job by its key, whatever it estimates for the whole join.
const PLAN_JOB = sql`
  lateral (
    select pool, state, reason, submitted_by, trust, created_at, ended_at, demand, retry_of from jobs where id = p.id offset 0
  ) j`;

/** Whether the plan has changes and may still be applied. */
const IS_PENDING = sql`
  p.has_changes and p.apply_id is null and p.discarded_by is null and p.state_version = w.state_version
    and j.state = 'succeeded' and ${STALENESS} is null`;

const NO_FILES = sql`json_file_id = null, bundle_file_id = null, review_file_id = null, redacted_file_id = null`;

function selectPlansWhere(db: Queries, rest: Sql): Promise<PlanRow[]> {
  return db.rows(sql`
    select ${PLAN} from plans p, ${PLAN_JOB},
      lateral (select ${WORKSPACE.untyped()} from workspaces where name = p.workspace offset 0) w
    where ${rest}`);
}

/** `id` may be the ID of the plan or of its apply. */
export async function selectPlan(db: Queries, id: string): Promise<PlanRow | undefined> {
  return (await selectPlansWhere(db, sql`p.id = coalesce((select id from plans where apply_id = ${id}), ${id})`))[0];
}

export function selectPlans(db: Queries, ids: string[]): Promise<PlanRow[]> {
  return selectPlansWhere(db, sql`p.id = any(${ids})`);
}

interface PlanFilter {
  /** Empty means every workspace that the user can access. */
  workspace: string;
  pending: boolean;
  beforeSeq: number;
}

export function selectPlanPage(db: Queries, user: User, filter: PlanFilter, limit: number): Promise<PlanRow[]> {
  const { workspace, pending, beforeSeq } = filter;
  const accessible = sql`select name from workspaces where ${isAccessible(user, sql`pool`, sql`name`)}`;
  const conditions = allOf(
    workspace ? sql`p.workspace = ${workspace}` : sql`p.workspace in (${accessible})`,
    pending && IS_PENDING,
    sql`p.seq < ${beforeSeq}`,
  );
  return selectPlansWhere(db, sql`${conditions} order by p.seq desc limit ${limit}`);
}

/** A pull request's plan says nothing of its workspace, and is left out. */
export function selectLatestPlans(db: Queries, workspaces: string[]): Promise<PlanRow[]> {
  const latest = sql`select id from plans where workspace = wanted.name and not proposed order by seq desc limit 1`;
  return selectPlansWhere(
    db,
    sql`p.id = any(array(select (${latest}) from unnest(${workspaces}::text[]) wanted (name)))`,
  );
}

/** Selects the oldest plans that have changes and whose status, according to `getPlanStatus`, is ready. */
export function selectPlansAwaitingApproval(db: Queries, places: PlaceFilter, limit: number) {
  return db.rows(sql`
    select ${columns("plans p", "id, workspace, summary").notNull("summary")},
      ${columns("jobs j", "pool, submitted_by, ended_at").notNull("endedAt")}
    from workspaces w, lateral (
      select ${columns("plans").untyped()} from plans where workspace = w.name and state_version = w.state_version
        and has_changes and apply_id is null and discarded_by is null offset 0
    ) p, ${PLAN_JOB}
    where ${allOf(IS_PENDING, PASSES_POLICIES, places.toSql(sql`w.pool`, sql`w.name`))}
    order by j.ended_at limit ${limit}`);
}

export async function countLiveWorkspaceJobs(db: Queries, workspace: string): Promise<number> {
  const { count } = await db.one(sql`
    select count(*) ${as("count", "bigint")} from jobs
    where id = any(array(select unnest(array[id, apply_id]) from plans where workspace = ${workspace})) and ended_at is null`);
  return count;
}

interface NewPlan
  extends Pick<PlanRow, "id" | "tokenId" | "destroy" | "schedule" | "refreshOnly" | "forApply" | "autoApply"> {
  targeted: boolean;
  isAutoApplyDue: boolean;
  secretNames: string[];
}

export async function insertPlan(tx: Queries, workspace: WorkspaceRow, plan: NewPlan) {
  const secretTimes = sql`
    select coalesce(jsonb_object_agg(name, updated_at), '{}') from secrets
    where pool = ${workspace.pool} and name = any(${plan.secretNames})`;
  await tx.rows(sql`
    insert into plans (id, workspace, token_id, destroy, targeted, for_apply, schedule, drift_spec_id, secret_times,
      refresh_only, auto_apply, auto_apply_due)
    values (${plan.id}, ${workspace.name}, ${plan.tokenId}, ${plan.destroy}, ${plan.targeted}, ${plan.forApply},
      ${plan.schedule}, ${plan.schedule && workspace.driftSpecId}, (${secretTimes}),
      ${plan.refreshOnly}, ${plan.autoApply}, ${plan.isAutoApplyDue})`);
}

/** Records the state and the platform that a plan starts from, and clears whatever an earlier attempt saved. */
export function storePlanStart(tx: Transaction, id: string, workspace: WorkspaceRow, platform: Labels): void {
  tx.write(sql`
    update plans set state_version = ${workspace.stateVersion}, apply_count = ${workspace.applyCount},
      platform = ${JSON.stringify(platform)}, remote_versions = '{}',
      summary = null, has_changes = false, tally = null, ${NO_FILES}
    where id = ${id}`);
}

/**
 * Stores a plan's result only if that attempt is still running, so that a plan cannot change after someone may have
 * read it.
 */
export async function storePlanIfRunning(
  tx: Queries,
  { jobId, attempt }: { jobId: string; attempt: number },
  plan: Pick<PlanRow, "jsonFileId" | "bundleFileId" | "reviewFileId" | "redactedFileId"> & {
    summary: Uint8Array;
    hasChanges: boolean;
    tally: PlanCounts;
  },
): Promise<boolean> {
  const rows = await tx.rows(sql`
    update plans set summary = ${plan.summary}, has_changes = ${plan.hasChanges}, tally = ${plan.tally},
      json_file_id = ${plan.jsonFileId}, bundle_file_id = ${plan.bundleFileId}, review_file_id = ${plan.reviewFileId},
      redacted_file_id = ${plan.redactedFileId}
    where id = (select id from jobs where id = ${jobId} and state = 'running' and attempt = ${attempt} for share)
    returning 1`);
  return rows.length > 0;
}

export async function claimPlanIfUnused(
  tx: Queries,
  id: string,
  applyId: string,
  approvedBy: string,
): Promise<boolean> {
  const rows = await tx.rows(sql`
    update plans set apply_id = ${applyId}, last_apply_id = ${applyId}, approved_by = ${approvedBy},
      auto_apply_due = false, auto_apply_refusal = null
    where id = ${id} and apply_id is null returning 1`);
  return rows.length > 0;
}

export function releasePlanIfApplyNeverBegan(tx: Transaction, applyId: string): void {
  tx.write(sql`
    update plans set apply_id = null, approved_by = null, late_state = null, late_reason = null
    where apply_id = ${applyId} and not exists (select from applies where id = ${applyId})`);
}

export function storeLateEnding(tx: Transaction, applyId: string, { state, reason }: Ending): void {
  tx.write(sql`update plans set late_state = ${state}, late_reason = ${reason} where apply_id = ${applyId}`);
}

export function markPlanDiscarded(tx: Transaction, id: string, by: string): void {
  tx.write(sql`
    update plans set discarded_by = coalesce(discarded_by, ${by}), auto_apply_due = false, ${NO_FILES}
    where id = ${id}`);
}

export function insertApply(tx: Transaction, apply: ApplyRow): void {
  tx.write(sql`
    insert into applies (id, workspace, plan_id, approved_by, state_version)
    values (${apply.id}, ${apply.workspace}, ${apply.planId}, ${apply.approvedBy}, ${apply.stateVersion})`);
}

export async function deleteApplyIfExists(tx: Queries, id: string): Promise<boolean> {
  return (await tx.rows(sql`delete from applies where id = ${id} returning 1`)).length > 0;
}

export function selectApply(db: Queries, id: string): Promise<ApplyRow | undefined> {
  return db.first(sql`select ${APPLY} from applies where id = ${id}`);
}

/**
 * Selects a started job's workspace, its phase, and the version of the state that it started from. Returns undefined if
 * the job is neither a plan nor an apply.
 */
export function selectTerraformRun(db: Queries, jobId: string) {
  return db.first(sql`
    select ${columns("plans", "workspace, state_version")}, 'plan' ${as("phase", "'plan' | 'apply'")}
    from plans where id = ${jobId}
    union all select workspace, state_version, 'apply' from applies where id = ${jobId}`);
}

export async function isPlan(db: Queries, jobId: string): Promise<boolean> {
  return (await db.rows(sql`select from plans where id = ${jobId}`)).length > 0;
}
