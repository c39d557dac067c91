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

export function storePlanOrigin(tx: Transaction, id: string, origin: PlanOrigin): void {
  const { repoId, ref, headVersion, revision, authorIds } = origin;
  tx.write(sql`
    update plans set repo_id = ${repoId}, ref = ${ref}, head_version = ${headVersion}, author_ids = ${authorIds},
      revision = ${JSON.stringify(revision)}, proposed = ${revision.proposed ?? false}, report_at = now()
    where id = ${id}`);
}

/**
 * Supersedes the other plans of this one's ref, except those that someone has made of the same commit just to look at.
 * Its changes include those of a plan that was never applied, so it also takes on that one's authors. Lock the workspace first.
 */
export function supersedeEarlierPlans(tx: Transaction, id: string, workspace: string, origin: PlanOrigin): void {
  const earlier = sql`
    repo_id = ${origin.repoId} and ref = ${origin.ref} and workspace = ${workspace} and id <> ${id}
      and (for_apply or proposed or revision ->> 'commit' <> ${origin.revision.commit})`;
  tx.write(sql`
    update plans own set author_ids = array(
      select unnest(own.author_ids) union select unnest(author_ids) from plans p
      where ${earlier} and not superseded and apply_id is null
        and (summary is null or has_changes and apply_count = (select apply_count from workspaces where name = p.workspace))
    ) where id = ${id}`);
  supersedePlans(tx, earlier, `plan ${id} has superseded it`);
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
