import { as, columns } from "../../platform/db/columns.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { interval, type Row, type Sql, sql, table } from "../../platform/db/sql.js";
import { IS_APPLYING } from "../terraform/store/queue-store.js";
import { STALENESS, SUPERSEDED_DRIFT } from "../terraform/store/staleness-store.js";

/** A plan that is stale as soon as it is made must not be made again for ever. */
const MAX_PLANS_PER_APPLY = 3;

/** The latest plan `p` that a trigger has set off in the workspace `w`. */
const LATEST_PLAN = sql`(
  select ${columns("plans").untyped()} from plans where workspace = w.name and after_apply_id is not null
  order by seq desc limit 1
) p`;

/**
 * Whether the plan that the trigger `t` set off has gone stale before anyone could apply it, as when a variable changed,
 * and no later run has taken its place. What a person has canceled or discarded is left alone.
 */
const HAS_LOST_PLAN = sql`exists (
  select from workspaces w, lateral ${LATEST_PLAN},
    lateral (select pool, state, canceled_by from jobs where id = p.id offset 0) j
  where w.name = t.workspace and p.after_apply_id = t.seen_apply_id and p.apply_id is null and p.discarded_by is null
    and j.canceled_by is null and (j.state = 'succeeded' and p.has_changes or j.state = 'canceled')
    and ${STALENESS} is not null
    and not exists (select from plans where workspace = w.name and seq > p.seq and (for_apply or apply_id is not null))
    and (select count(*) from plans where workspace = w.name and after_apply_id = p.after_apply_id) < ${MAX_PLANS_PER_APPLY}
)`;

const IS_DUE = sql`(u.last_success_id is distinct from t.seen_apply_id or ${HAS_LOST_PLAN})`;
const TRIGGERS = sql`run_triggers t join workspaces u on u.name = t.upstream`;

/** A trigger `t` with its upstream workspace `u`. */
const TRIGGER = sql`
  ${columns("run_triggers t")}, ${columns("workspaces u", "pool as upstream_pool, last_success_id as apply_id")},
  ${IS_DUE} ${as("is_due", "boolean")}`;
export type TriggerRow = Row<typeof TRIGGER>;

/** Whether a plan that a trigger set off in the workspace `w` has yet to start, and will then be up to date. */
const HAS_UNSTARTED_PLAN = sql`exists (
  select from ${LATEST_PLAN}
  where (select state from jobs where id = p.id) in ('blocked', 'queued', 'allocated')
    and p.stale_because is null and ${SUPERSEDED_DRIFT} is null
)`;

/** A workspace is frozen while it is locked or held by something other than a running apply. */
const IS_FROZEN = sql`(w.lock_info is not null or w.held_because is not null)`;

function ask(workspace: Sql, condition: Sql): Sql {
  return sql`(select ${condition} from workspaces w where w.name = ${workspace})`;
}

const TRIGGER_STATUS = sql`
  ${TRIGGER}, coalesce(t.retry_at > now(), false) ${as("is_postponed", "boolean")},
  ${ask(sql`t.workspace`, IS_FROZEN)} ${as("is_frozen", "boolean")},
  ${ask(sql`t.workspace`, IS_APPLYING)} ${as("is_applying", "boolean")},
  ${ask(sql`t.workspace`, HAS_UNSTARTED_PLAN)} ${as("has_unstarted_plan", "boolean")},
  ${ask(sql`t.upstream`, sql`${IS_APPLYING} and not ${IS_FROZEN}`)} ${as("is_upstream_applying", "boolean")}`;
export type TriggerStatus = Row<typeof TRIGGER_STATUS>;

export function selectTriggers(db: Queries): Promise<TriggerRow[]> {
  return db.rows(sql`select ${TRIGGER} from ${TRIGGERS} order by t.workspace, t.upstream`);
}

/** Selects the triggers that lead to these workspaces or from them, each with the pool of the workspace that it plans. */
export function selectTriggersAround(db: Queries, names: string[]) {
  return db.rows(sql`
    select ${TRIGGER}, ${columns("workspaces w", "pool")} from ${TRIGGERS} join workspaces w on w.name = t.workspace
    where t.workspace = any(${names}) or t.upstream = any(${names}) order by t.workspace, t.upstream`);
}

/**
 * Selects nothing unless a plan is due. It is one statement, since an apply that ended between two would show neither
 * as running nor as having made a plan due.
 */
export function selectTriggerStatuses(db: Queries): Promise<TriggerStatus[]> {
  return db.rows(sql`
    select ${TRIGGER_STATUS} from ${TRIGGERS}
    where exists (select from ${TRIGGERS} where ${IS_DUE} and coalesce(t.retry_at <= now(), true))
    order by t.workspace, t.upstream`);
}

export function insertTrigger(tx: Transaction, workspace: string, upstream: string, tokenId: string): void {
  tx.write(sql`
    insert into run_triggers (workspace, upstream, token_id, seen_apply_id)
    select ${workspace}, name, ${tokenId}, last_success_id from workspaces where name = ${upstream}`);
}

export function deleteTriggersExcept(tx: Transaction, workspace: string, upstreams: string[]): void {
  tx.write(sql`delete from run_triggers where workspace = ${workspace} and upstream <> all(${upstreams}::text[])`);
}

export function storeTriggerToken(tx: Transaction, { workspace, upstream }: TriggerRow, tokenId: string): void {
  tx.write(sql`
    update run_triggers set token_id = ${tokenId}, reason = '', retry_at = null
    where workspace = ${workspace} and upstream = ${upstream}`);
}

/** Records that the triggers' applies have their plan. Returns false if another replica has recorded all that first. */
export async function markSeenIfUnchanged(db: Queries, due: TriggerRow[]): Promise<boolean> {
  const given = table("d", due, { workspace: "text", upstream: "text", seenApplyId: "text", applyId: "text" });
  const rows = await db.rows(sql`
    update run_triggers t set seen_apply_id = d.apply_id, reason = '', retry_at = null from ${given}, workspaces u
    where u.name = t.upstream and ${IS_DUE}
      and t.workspace = d.workspace and t.upstream = d.upstream and t.seen_apply_id is not distinct from d.seen_apply_id
    returning 1`);
  return rows.length > 0;
}

/** With `retryMs`, the reason is a failure, and the trigger is left alone for that long. */
export async function storeReasonIfUnchanged(db: Queries, trigger: TriggerRow, reason: string, retryMs?: number) {
  const retryAt = retryMs === undefined ? sql`null` : sql`now() + ${interval(retryMs)}`;
  await db.rows(sql`
    update run_triggers set reason = ${reason}, retry_at = ${retryAt}
    where workspace = ${trigger.workspace} and upstream = ${trigger.upstream} and token_id = ${trigger.tokenId}
      and seen_apply_id is not distinct from ${trigger.seenApplyId}::text`);
}

/**
 * Records what set a plan off, and makes stale the workspace's earlier such plans. `driftSpecId` is given for a plan of
 * the last applied configuration, which then goes stale as a drift plan does.
 */
export function storePlanCause(tx: Transaction, planId: string, trigger: TriggerRow, driftSpecId: string | null): void {
  const { workspace, upstream, applyId } = trigger;
  tx.write(sql`
    update plans set stale_because = ${`a later apply in workspace ${upstream} has set off plan ${planId}`}
    where workspace = ${workspace} and after_apply_id is not null and apply_id is null and stale_because is null`);
  tx.write(sql`
    update plans set after_workspace = ${upstream}, after_apply_id = ${applyId}, drift_spec_id = ${driftSpecId}
    where id = ${planId}`);
}

export function storeAutoApplyRefusal(tx: Transaction, planId: string, reason: string): void {
  tx.write(sql`update plans set auto_apply_refusal = ${reason} where id = ${planId}`);
}

export function cancelAutoApplies(tx: Transaction, workspace: string): void {
  tx.write(sql`
    update plans set auto_apply_due = false, auto_apply = false
    where workspace = ${workspace} and after_apply_id is not null and auto_apply_due`);
}

/**
 * What was due or pending when a backup was made has probably been applied since, so a restore forgets the applies before
 * it, and nothing is planned again for them.
 */
export function markRestoredTriggersSeen(tx: Transaction): void {
  tx.write(sql`update workspaces set last_success_id = null`);
  tx.write(sql`update run_triggers set seen_apply_id = null, reason = '', retry_at = null`);
}
