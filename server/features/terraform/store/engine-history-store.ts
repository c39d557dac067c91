import { columns } from "../../../platform/db/columns.js";
import type { Transaction } from "../../../platform/db/database.js";
import { sql } from "../../../platform/db/sql.js";

/**
 * Selects the apply that wrote the current state or, if Muster stores no state for the workspace, the latest apply that
 * began.
 */
export async function selectLastApplyId(tx: Transaction, workspace: string, stateVersion: number) {
  const row = await tx.first(sql`
    select ${columns("applies a", "id")} from applies a left join jobs j using (id)
    where a.workspace = ${workspace} and (${stateVersion}::integer = 0
      or a.id = (select job_id from states where workspace = ${workspace} and version = ${stateVersion}))
    order by j.seq desc nulls last limit 1`);
  return row?.id;
}

/** Selects the summary of the latest plan that was made from the current state. */
export async function selectLastSummary(tx: Transaction, workspace: string, stateVersion: number) {
  const row = await tx.first(sql`
    select ${columns("plans", "summary").notNull("summary")} from plans
    where workspace = ${workspace} and state_version = ${stateVersion} and summary is not null and not proposed
    order by seq desc limit 1`);
  return row?.summary;
}
