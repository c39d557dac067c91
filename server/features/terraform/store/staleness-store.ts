import type { Queries, Transaction } from "../../../platform/db/database.js";
import { sql } from "../../../platform/db/sql.js";

const CHANGED_SECRET = sql`(
  select min(used.key) from jsonb_each_text(p.secret_times) used
  where used.value::timestamptz is distinct from (select updated_at from secrets where pool = j.pool and name = used.key)
)`;

const MOVED_REMOTE_STATE = sql`(
  select min(remote.key) from jsonb_each_text(p.remote_versions) remote
  where remote.value::integer is distinct from (select state_version from workspaces where name = remote.key)
)`;

/** Whether the plan `p` is of its workspace's last applied configuration, as a drift plan is. */
const IS_OF_LAST_APPLY = sql`(p.schedule is not null or p.drift_spec_id is not null)`;

/**
 * SQL for why such a plan `p` is not based on what its workspace `w` has last applied by now. It is null if the plan is
 * up to date.
 */
export const SUPERSEDED_DRIFT = sql`
  case when ${IS_OF_LAST_APPLY} and w.drift_spec_id is distinct from p.id
    and (w.drift_obstacle is not null or w.drift_spec_id is distinct from p.drift_spec_id
      or w.lock_job_id <> coalesce(p.apply_id, ''))
  then case when p.schedule is null then 'it is of' else 'it looks for drift from' end
    || ' a configuration that is no longer its workspace''s latest' end`;

// A pushed state may come from a newer configuration. Applying the last applied configuration would destroy the newer
// one's resources.
const DESTROYS_PUSHED_STATE = sql`
  ${IS_OF_LAST_APPLY} and not p.destroy and p.state_version <> w.drift_state_version
    and (p.tally ->> 'destroy')::integer > 0`;

/**
 * SQL for why the plan `p`, with its job `j` and its workspace `w`, can no longer be applied, or null if it can. This
 * is the only definition of staleness: a plan's status, its apply, the overview and the webhooks all use it.
 */
export const STALENESS = sql`coalesce(
  case when p.proposed then 'it is a pull request''s' end,
  case when j.pool <> w.pool then 'its workspace has moved to pool ' || w.pool end,
  p.stale_because,
  case
    when p.state_version <> w.state_version
      then 'the state has moved from version ' || p.state_version || ' to ' || w.state_version
    when w.state_version = 0 and p.apply_count <> w.apply_count then 'another plan has been applied in its workspace'
  end,
  'secret ' || ${CHANGED_SECRET} || ' has changed',
  'the state of workspace ' || ${MOVED_REMOTE_STATE} || ', which it read, has changed',
  ${SUPERSEDED_DRIFT},
  case when ${DESTROYS_PUSHED_STATE}
    then 'it would destroy part of a state that was pushed, whose configuration Muster does not have' end
)`;

/** The caller must have locked the workspace's row. */
export function markPlansStale(tx: Transaction, workspace: string, because: string): void {
  tx.write(sql`update plans set stale_because = ${because} where workspace = ${workspace} and stale_because is null`);
}

/**
 * Every restored plan is stale, since it may have been applied or superseded after the backup was taken. For
 * that reason its commit keeps the status that it has.
 */
export function markRestoredPlansStale(tx: Transaction): void {
  tx.write(sql`update plans set stale_because = 'the server has been restored from a backup', report_at = null`);
}

/**
 * Records which version of another workspace's state a plan has read, so that the plan goes stale when that state
 * changes. Only the first read is kept, because the plan may depend on it. Does nothing for an apply.
 */
export async function recordRemoteStateRead(db: Queries, jobId: string, workspace: string, version: number) {
  await db.rows(sql`
    update plans set remote_versions = jsonb_build_object(${workspace}::text, ${version}::integer) || remote_versions
    where id = ${jobId}`);
}
