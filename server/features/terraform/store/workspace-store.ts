import type { Place } from "../../../../model/rights.js";
import type { User } from "../../../base/access/callers.js";
import { isAccessible } from "../../../base/access/rights.js";
import { listTrustLevelsAbove, type Trust } from "../../../base/access/trust.js";
import { columns } from "../../../platform/db/columns.js";
import type { Queries, Transaction } from "../../../platform/db/database.js";
import { allOf, type Row, sql } from "../../../platform/db/sql.js";

declare module "../../../platform/db/columns.js" {
  interface NarrowedColumns {
    workspaces: { trust: Trust };
  }
}

/**
 * A workspace is free, locked or held. While `locked_at` is set, it is locked by an apply (`lock_job_id`) or by a person
 * or an engine (`lock_info`). With `held_because` too it is held: its state may be missing changes, so nothing
 * runs in it until the apply's agent reports or an operator unlocks it.
 */
export const WORKSPACE = columns("workspaces");
export type WorkspaceRow = Row<typeof WORKSPACE>;

const CLEARED_LOCK = sql`lock_job_id = null, lock_info = null, locked_by = null, locked_at = null, held_because = null`;

export function getWorkspacePlace({ pool, name }: Pick<WorkspaceRow, "pool" | "name">): Place {
  return { pool, workspace: name };
}

export function insertWorkspaceIfNew(tx: Queries, name: string, pool: string, settings: Uint8Array) {
  return tx.first(sql`
    insert into workspaces (name, pool, settings) values (${name}, ${pool}, ${settings})
    on conflict do nothing returning ${WORKSPACE}`);
}

/** To avoid deadlocks, lock a workspace after its jobs and before its plans. */
export function selectWorkspace(db: Queries, name: string, lock?: "lock"): Promise<WorkspaceRow | undefined> {
  return db.first(
    sql`select ${WORKSPACE} from workspaces where name = ${name} ${lock ? sql`for no key update` : sql``}`,
  );
}

/** A null `pools` selects the workspaces of every pool. */
export function selectWorkspaces(db: Queries, pools: string[] | null): Promise<WorkspaceRow[]> {
  const filter = allOf(pools && sql`pool = any(${pools})`);
  return db.rows(sql`select ${WORKSPACE} from workspaces where ${filter} order by name`);
}

export function selectWorkspaceNames(db: Queries, pools: string[] | null) {
  const filter = allOf(pools && sql`pool = any(${pools})`);
  return db.rows(sql`select ${columns("workspaces", "name, pool")} from workspaces where ${filter} order by name`);
}

export function lockWorkspaces(tx: Queries, names: string[]): Promise<WorkspaceRow[]> {
  return tx.rows(sql`select ${WORKSPACE} from workspaces where name = any(${names}) order by name for no key update`);
}

export function selectAccessibleWorkspaces(db: Queries, user: User): Promise<WorkspaceRow[]> {
  return db.rows(
    sql`select ${WORKSPACE} from workspaces where ${isAccessible(user, sql`pool`, sql`name`)} order by name`,
  );
}

export function selectHeldWorkspaces(db: Queries, pools: string[] | null): Promise<WorkspaceRow[]> {
  const filter = allOf(sql`held_because is not null`, pools && sql`pool = any(${pools})`);
  return db.rows(sql`select ${WORKSPACE} from workspaces where ${filter} order by name`);
}

export function storeSettings(tx: Queries, name: string, pool: string, settings: Uint8Array): Promise<WorkspaceRow> {
  return tx.one(sql`
    update workspaces set pool = ${pool}, settings = ${settings}, revision = revision + 1 where name = ${name}
    returning ${WORKSPACE}`);
}

/**
 * Lowers the workspace's trust to that of whoever wrote its settings or state, because both can make a plan run code.
 */
export function lowerWorkspaceTrust(tx: Transaction, name: string, writer: Trust): void {
  if (writer === "owner") return;
  tx.write(
    sql`update workspaces set trust = ${writer} where name = ${name} and trust = any(${listTrustLevelsAbove(writer)})`,
  );
}

/** The admins of the former pool may have written to the workspace, and need not be admins of the new pool. */
export function lowerTrustAfterPoolMove(tx: Transaction, name: string): void {
  tx.write(sql`update workspaces set trust = 'operator' where name = ${name} and trust = 'admin'`);
}

export function storeLock(tx: Transaction, name: string, by: string, holder: { jobId?: string; info?: string }): void {
  tx.write(sql`
    update workspaces set lock_job_id = ${holder.jobId}, lock_info = ${holder.info}, locked_by = ${by}, locked_at = now()
    where name = ${name}`);
}

export function clearLock(tx: Transaction, name: string): void {
  tx.write(sql`update workspaces set ${CLEARED_LOCK} where name = ${name}`);
}

/** Releases the lock that an apply has on its workspace or, if `heldBecause` is given, turns the lock into a hold. */
export function releaseOrHoldApplyLock(tx: Transaction, jobId: string, heldBecause: string | undefined): void {
  tx.write(sql`
    update workspaces set ${heldBecause ? sql`held_because = ${heldBecause}` : CLEARED_LOCK}
    where name = (select workspace from applies where id = ${jobId}) and lock_job_id = ${jobId}`);
}
