// What a plan records of the commit that the server has made it from.
import type { MessageInitShape } from "@bufbuild/protobuf";
import type { RevisionSchema } from "../../../../proto/gen/muster/v1/revision_pb.js";
import type { Queries, Transaction } from "../../../platform/db/database.js";
import { type Sql, sql } from "../../../platform/db/sql.js";

export type PlanRevision = MessageInitShape<typeof RevisionSchema>;

export interface PlanOrigin {
  /** Null once the repository has been deleted. */
  repoId: string | null;
  /** The branch's or the pull request's. */
  ref: string;
  /** For a pull request: the version of its head. */
  headVersion: number | null;
  revision: PlanRevision;
  /** The people who wrote the commit, who cannot approve it. */
  authorIds: string[];
}

/** Records a new plan's origin, and supersedes its workspace's earlier plans of that ref. Lock the workspace first. */
export function storePlanOrigin(tx: Transaction, id: string, workspace: string, origin: PlanOrigin): void {
  const { repoId, ref, headVersion, revision, authorIds } = origin;
  const earlier = sql`workspace = ${workspace} and repo_id = ${repoId} and ref = ${ref}`;
  supersedePlans(tx, earlier, `plan ${id} has superseded it`);
  tx.write(sql`
    update plans set repo_id = ${repoId}, ref = ${ref}, head_version = ${headVersion}, author_ids = ${authorIds},
      revision = ${JSON.stringify(revision)}, proposed = ${revision.proposed ?? false}, report_at = now()
    where id = ${id}`);
}

/** A superseded plan is stale, and is canceled if it has not ended. An apply that has begun goes on. */
export function supersedePlans(tx: Transaction, condition: Sql, because: string): void {
  tx.write(sql`
    update plans set superseded = true, stale_because = coalesce(stale_because, ${because}),
      report_at = case when report_at is not null then now() end
    where id = any(array(select id from plans where ${condition} and not superseded order by id for no key update))`);
}

/** Whether a plan of another commit has been made from the same ref since. */
export async function hasNewerCommit(db: Queries, id: string): Promise<boolean> {
  const rows = await db.rows(sql`
    select from plans old, plans later
    where old.id = ${id} and later.workspace = old.workspace and later.seq > old.seq
      and later.repo_id = old.repo_id and later.ref = old.ref and later.revision -> 'commit' <> old.revision -> 'commit'
    limit 1`);
  return rows.length > 0;
}
