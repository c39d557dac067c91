// Records the webhook events of plans and applies, in the transaction that ends the job. The `held` event is recorded
// by a database trigger instead.
import type { Ending } from "../../../../model/endings.js";
import type { Transaction } from "../../../platform/db/database.js";
import { sql } from "../../../platform/db/sql.js";
import { PASSES_POLICIES } from "./policy-store.js";
import { STALENESS } from "./staleness-store.js";

const JOB_FACTS = sql`'id', j.id, 'name', j.name, 'pool', j.pool, 'submittedBy', j.submitted_by`;

/**
 * Records `plan-ready` or `drift` if the job that has just ended, or has just been checked, is a plan with changes that
 * can be applied. Drift is reported whatever policies say.
 */
export function announcePlan(tx: Transaction, id: string): void {
  tx.write(sql`
    select announce(case when p.schedule is null then 'plan-ready' else 'drift' end,
      p.tally || jsonb_build_object(${JOB_FACTS}, 'workspace', p.workspace, 'schedule', p.schedule))
    from plans p, jobs j, workspaces w
    where p.id = ${id} and j.id = ${id} and w.name = p.workspace
      and j.state = 'succeeded' and p.has_changes and ${STALENESS} is null
      and p.discarded_by is null and (p.schedule is not null or ${PASSES_POLICIES})`);
}

/**
 * Records `applied` or `apply-failed` if the job that has just ended is an apply. Retention may have deleted the plan
 * of an apply that began, hence the outer joins.
 */
export function announceApply(tx: Transaction, id: string, { state, reason }: Pick<Ending, "state" | "reason">): void {
  tx.write(sql`
    select announce(${state === "succeeded" ? "applied" : "apply-failed"}, coalesce(p.tally, '{}') || jsonb_build_object(
      ${JOB_FACTS}, 'workspace', coalesce(a.workspace, p.workspace), 'planId', coalesce(a.plan_id, p.id),
      'state', ${state}::text, 'reason', ${reason}::text, 'began', a.id is not null
    ))
    from jobs j left join applies a on a.id = ${id} left join plans p on p.apply_id = ${id}
    where j.id = ${id} and (a.id is not null or p.id is not null)`);
}
