// Events are recorded in the transaction of the transition. That of a batch is a trigger, in the migration for webhooks.
import type { Transaction } from "../db/database.js";
import { sql } from "../db/sql.js";

/** For jobs outside batches that have just failed, timed out or been lost for good. */
export function announceFailures(tx: Transaction, ids: string[]): void {
  if (ids.length === 0) return;
  tx.write(sql`
    select announce(case state when 'lost' then 'lost' else 'failed' end, jsonb_build_object(
      'id', id, 'name', name, 'pool', pool, 'submittedBy', submitted_by, 'state', state, 'reason', reason,
      'exitCode', exit_code, 'attempt', attempt, 'agentName', agent_name
    ))
    from jobs where id = any(${ids}) and exists (select from webhooks)`);
}

/** For a job that has just ended, in case it is a plan with changes. One that is stale already is not ready. */
export function announcePlan(tx: Transaction, id: string): void {
  tx.write(sql`
    select announce(case when p.schedule is null then 'plan-ready' else 'drift' end, p.tally || jsonb_build_object(
      'id', j.id, 'name', j.name, 'pool', j.pool, 'submittedBy', j.submitted_by,
      'workspace', p.workspace, 'schedule', p.schedule
    ))
    from plans p, jobs j
    where p.id = ${id} and j.id = ${id} and j.state = 'succeeded' and p.has_changes
      and (p.schedule is not null or p.state_version = (select state_version from workspaces where name = p.workspace))`);
}
