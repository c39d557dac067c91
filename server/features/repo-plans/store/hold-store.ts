// One push can touch a workspace and one that it comes after. Both are planned, and the second is not applied by itself
// until the first has nothing left to do. If the first is applied, it sets off a plan that supersedes the held one.
import type { Queries, Transaction } from "../../../platform/db/database.js";
import { sql } from "../../../platform/db/sql.js";

/** Whether the latest run that the workspace `upstream` has had since the plan `p` was submitted may yet change it. */
const HAS_OPEN_RUN = sql`(
  select run.discarded_by is null and not (j.state = 'succeeded' and not run.has_changes)
    and coalesce(run.late_state, (select state from jobs where id = run.apply_id)) is distinct from 'succeeded'
  from plans run, lateral (select state, created_at from jobs where id = run.id offset 0) j
  where run.workspace = upstream and (run.for_apply or run.after_apply_id is not null or run.apply_id is not null)
    and j.created_at >= (select created_at from jobs where id = p.id)
  order by run.seq desc limit 1
)`;

const HAS_DUE_TRIGGER = sql`exists (
  select from run_triggers t join workspaces u on u.name = t.upstream
  where t.workspace = any(p.held_for || p.workspace) and u.last_success_id is distinct from t.seen_apply_id
)`;

export function holdAutoApply(tx: Transaction, id: string, ancestors: string[]): void {
  tx.write(sql`update plans set auto_apply_due = false, held_for = ${ancestors} where id = ${id} and auto_apply_due`);
}

/** It is one statement, since an apply that ended between two would show neither as running nor as having set off a plan. */
export async function releaseAutoApplies(db: Queries): Promise<void> {
  await db.rows(sql`
    update plans p set held_for = null, auto_apply_due = true
    where report_at is not null and held_for is not null and not superseded and apply_id is null and discarded_by is null
      and not exists (select from unnest(p.held_for) upstream where ${HAS_OPEN_RUN}) and not ${HAS_DUE_TRIGGER}`);
}

export function stopAutoApplies(tx: Transaction, workspace: string): void {
  tx.write(sql`
    update plans set auto_apply = false, auto_apply_due = false, held_for = null
    where workspace = ${workspace} and (auto_apply_due or held_for is not null) and repo_id is not null`);
}
