import { columns } from "../../../platform/db/columns.js";
import type { Queries } from "../../../platform/db/database.js";
import { sql } from "../../../platform/db/sql.js";
import { IS_CHECKED } from "./policy-store.js";
import { STALENESS } from "./staleness-store.js";

/** Selects the plans that the server is to apply, whose jobs have ended, and that wait for no policy. */
export function selectDuePlans(db: Queries, limit: number) {
  return db.rows(sql`
    select ${columns("plans p", "id, workspace, token_id, has_changes")}, ${columns("jobs j", "state, canceled_by")}
    from plans p, lateral (select pool, state, canceled_by, ended_at from jobs where id = p.id offset 0) j, workspaces w
    where p.auto_apply_due and j.ended_at is not null and w.name = p.workspace
      and (j.state <> 'succeeded' or not p.has_changes or ${IS_CHECKED} or ${STALENESS} is not null)
    order by p.seq limit ${limit}`);
}

/** Returns whether the plan was still due, which it is for only one caller. */
export async function clearAutoApplyIfDue(db: Queries, id: string, refusal: string | null): Promise<boolean> {
  const rows = await db.rows(sql`
    update plans set auto_apply_due = false, auto_apply_refusal = ${refusal} where id = ${id} and auto_apply_due
    returning 1`);
  return rows.length > 0;
}
