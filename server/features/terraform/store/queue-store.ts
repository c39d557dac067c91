// A plan that is made in order to be applied waits for the workspace's earlier runs. Otherwise it would start from a
// state that is about to change, and be stale, or report no changes while another run replaces what it asked for.
//
// Such plans take turns in a group, which is closed while the workspace has an apply, a plan that is about to get one,
// or an engine's lock. A plan that waits for a person holds nobody up.
import { closeGroups, reopenGroups } from "../../../core/state/group-store.js";
import { as } from "../../../platform/db/columns.js";
import type { Queries, Transaction } from "../../../platform/db/database.js";
import { type Sql, sql } from "../../../platform/db/sql.js";

export const PLAN_GROUP_PREFIX = "runs of ";
export const APPLY_GROUP_PREFIX = "apply ";

/**
 * A client that applies without asking, as the `remote` backend and `muster tf apply` can, does so within this time. A
 * plan of a repository's commit has no such client.
 */
const GRACE = sql`interval '10 seconds'`;

const LIVE_APPLIES = sql`
  jobs where pool = w.pool and group_name = ${APPLY_GROUP_PREFIX}::text || w.name
    and state in ('queued', 'allocated', 'running')`;

/** Whether the workspace `w` has an apply or is about to, or an engine has its lock. */
const IS_BUSY = sql`(
  w.lock_info is not null or exists (select from ${LIVE_APPLIES}) or exists (
    select from plans p
    where p.workspace = w.name and p.for_apply and p.has_changes and p.apply_id is null and p.discarded_by is null
      and p.last_apply_id is null and p.auto_apply_refusal is null
      and (p.auto_apply_due or (p.ref is null and (select ended_at from jobs where id = p.id) > now() - ${GRACE}))
  )
)`;

/** Whether the workspace `w` has an apply, or a plan that the server is to apply with no person's approval. */
export const IS_APPLYING = sql`(
  exists (select from ${LIVE_APPLIES}) or exists (select from plans where workspace = w.name and auto_apply_due)
)`;

const REOPEN_IDLE = reopenGroups(sql`
  starts_with(v.group_name, ${PLAN_GROUP_PREFIX}) and not exists (
    select from workspaces w where w.name = substr(v.group_name, ${PLAN_GROUP_PREFIX.length + 1}::integer) and ${IS_BUSY}
  )`);

/** Call it in the transaction that submits or ends a plan, or that submits its apply. */
export function closeQueueIfBusy(tx: Transaction, planId: string): void {
  closeQueue(tx, sql`(select workspace from plans where id = ${planId})`);
}

export function closeWorkspaceQueueIfBusy(tx: Transaction, workspace: string): void {
  closeQueue(tx, sql`${workspace}`);
}

function closeQueue(tx: Transaction, workspace: Sql): void {
  closeGroups(
    tx,
    sql`select w.pool, ${PLAN_GROUP_PREFIX}::text || w.name from workspaces w where w.name = ${workspace} and ${IS_BUSY}`,
  );
}

export async function isApplying(db: Queries, workspace: string): Promise<boolean> {
  return (await db.rows(sql`select from workspaces w where w.name = ${workspace} and ${IS_APPLYING}`)).length > 0;
}

/** Selects the oldest of the workspace's applies that have not ended. */
export async function selectLiveApplyId(db: Queries, workspace: string): Promise<string | undefined> {
  const row = await db.first(sql`
    select (select id from ${LIVE_APPLIES} order by seq limit 1) ${as("id", "text | null")}
    from workspaces w where w.name = ${workspace}`);
  return row?.id ?? undefined;
}

/** Whether a plan that is made for an apply has been overtaken by another's, as when a person approved that meanwhile. */
export async function hasOverlappedApply(db: Queries, planId: string): Promise<boolean> {
  const rows = await db.rows(sql`
    select from plans p join workspaces w on w.name = p.workspace
    where p.id = ${planId} and p.for_apply and (p.apply_count <> w.apply_count or exists (select from ${LIVE_APPLIES}))`);
  return rows.length > 0;
}

/** Saves the next plan the wait for `sweepQueues`. */
export function reopenIdleQueues(tx: Transaction): void {
  tx.write(REOPEN_IDLE);
}

/** Reopens the queue of every workspace that is no longer busy, whatever ended that. Returns whether there was one. */
export async function sweepQueues(db: Queries): Promise<boolean> {
  return (await db.rows(REOPEN_IDLE)).length > 0;
}
