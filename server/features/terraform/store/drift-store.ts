import type { Transaction } from "../../../platform/db/database.js";
import { sql } from "../../../platform/db/sql.js";
import { STALENESS } from "./staleness-store.js";

function describeUnfinishedApply(applyId: string): string {
  return `its last apply, ${applyId}, did not finish`;
}

/**
 * Records that an apply has ended, and what drift plans should compare against from now on. Call it before the apply's
 * lock is released. Unless the apply succeeded while it still had the lock, the real resources may match neither its
 * configuration nor the previous one, so drift plans are suspended. A refresh-only apply does not apply its
 * configuration, so the previous one stays.
 */
export function recordApplyEnd(tx: Transaction, applyId: string, succeeded: boolean): void {
  const isComplete = sql`${succeeded}::boolean and lock_job_id = ${applyId}`;
  const isRefresh = sql`exists (select from plans where apply_id = ${applyId} and refresh_only)`;
  tx.write(sql`
    update workspaces set apply_count = apply_count + 1,
      last_success_id = case when ${isComplete} then ${applyId} else last_success_id end,
      drift_spec_id = case when ${isComplete} and not ${isRefresh} then ${applyId} else drift_spec_id end,
      drift_state_version = case
        when ${isComplete} and (not ${isRefresh} or drift_state_version = (select state_version from applies where id = ${applyId}))
        then state_version else drift_state_version end,
      drift_obstacle = case when ${isComplete} and ${isRefresh} then drift_obstacle when ${isComplete} then null
        else coalesce(drift_obstacle, ${describeUnfinishedApply(applyId)}) end
    where name = (select workspace from applies where id = ${applyId})`);
}

/**
 * Records an apply that the database does not know, as after a restore. Its configuration is unknown, so drift plans
 * are suspended.
 */
export function recordUnknownApply(tx: Transaction, workspace: string, applyId: string): void {
  tx.write(sql`update workspaces set apply_count = apply_count + 1 where name = ${workspace}`);
  suspendDrift(tx, workspace, `its last apply, ${applyId}, is not on record`);
}

/** Undoes `recordApplyEnd` for an apply that was declared lost, and turns out never to have begun. */
export function retractApplyEnd(tx: Transaction, applyId: string): void {
  tx.write(sql`
    update workspaces set drift_obstacle = null
    where name = (select workspace from applies where id = ${applyId}) and drift_obstacle = ${describeUnfinishedApply(applyId)}`);
  tx.write(sql`
    update plans set apply_count = apply_count + 1
    where apply_id = ${applyId} and (select state from jobs where id = ${applyId}) = 'lost'`);
}

/**
 * Makes a plan's configuration the baseline for drift plans if the plan found no changes. Nobody would apply such a
 * plan, yet it proves that the configuration matches the real resources. It must be an operator's untargeted plan, and
 * either have been made by `tf apply` or replace a baseline that no longer matches the state.
 */
export function adoptPlanIfInSync(tx: Transaction, planId: string): void {
  tx.write(sql`
    update workspaces w
    set drift_spec_id = p.id, drift_state_version = w.state_version, drift_obstacle = null,
      trust = case when w.trust = 'owner' or j.trust = 'operator' then j.trust else w.trust end
    from plans p, jobs j, tokens t
    where p.id = ${planId} and j.id = ${planId} and t.id = p.token_id and w.name = p.workspace
      and j.state = 'succeeded' and p.summary is not null and not (p.has_changes or p.destroy or p.targeted or p.refresh_only)
      and t.role in ('operator', 'admin') and j.trust <> 'planner' and w.locked_at is null and ${STALENESS} is null
      and (p.for_apply or w.drift_spec_id is null or w.drift_obstacle is not null or w.drift_state_version <> w.state_version)`);
}

export function suspendDrift(tx: Transaction, workspace: string, obstacle: string): void {
  tx.write(sql`update workspaces set drift_obstacle = ${obstacle} where name = ${workspace}`);
}

/**
 * A restore does not roll back a state that is in another backend, so that state may be newer than the backup's
 * configuration.
 */
export function suspendDriftAfterRestore(tx: Transaction): void {
  tx.write(sql`
    update workspaces set drift_obstacle = 'the server has been restored from a backup, which may lack its last apply'
    where state_version = 0 and drift_spec_id is not null and drift_obstacle is null`);
}
