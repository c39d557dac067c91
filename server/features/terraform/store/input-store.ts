import type { Queries } from "../../../platform/db/database.js";
import { sql } from "../../../platform/db/sql.js";
import type { WorkspaceRow } from "./workspace-store.js";

/** Whether each of these is an input of one of the workspace's own plans or schedules already. */
export async function areWorkspaceInputs(db: Queries, workspace: WorkspaceRow, digests: string[]): Promise<boolean> {
  const { name, pool, driftSpecId } = workspace;
  const found = await db.rows(sql`
    select 1 from blobs b where pool = ${pool} and uploader = '' and digest = any(${digests}) and exists (
      select from inputs i where blob_id = b.id and (
        spec_id = ${driftSpecId}
        or exists (select from plans where id = i.spec_id and workspace = ${name})
        or exists (select from schedules where i.spec_id = any(spec_ids) and workspace = ${name})
      )
    )`);
  return found.length === new Set(digests).size;
}
