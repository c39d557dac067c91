// The two outboxes. A row's `revision` rises with each change, and a row that has changed while it was being sent is
// due again at once, so the forge always ends up with the latest.
import { columns } from "../../../platform/db/columns.js";
import type { Queries, Transaction } from "../../../platform/db/database.js";
import { interval, type Row, type Sql, sql } from "../../../platform/db/sql.js";

const STATUS = columns("repo_statuses");
const COMMENT = columns("repo_comments");

export type StatusRow = Row<typeof STATUS>;
export type CommentRow = Row<typeof COMMENT>;
export type CommitStatus = Pick<StatusRow, "context" | "state" | "description" | "path">;

/** Without `retryInMs`, the row is not sent again. */
export interface Attempt {
  problem?: string;
  retryInMs?: number;
}

const CLAIM_MS = 60_000;

export function upsertStatus(tx: Transaction, repoId: string, commit: string, status: CommitStatus): void {
  tx.write(sql`
    insert into repo_statuses as s (repo_id, commit, context, state, description, path)
    select id, ${commit}, ${status.context}, ${status.state}, ${status.description}, ${status.path}
    from repos where id = ${repoId}
    on conflict (repo_id, commit, context) do update
    set state = excluded.state, description = excluded.description, path = excluded.path,
      revision = s.revision + 1, changed_at = now(), due_at = now()
    where (s.state, s.description, s.path) <> (excluded.state, excluded.description, excluded.path)`);
}

export function selectDueStatus(db: Queries, repoId: string): Promise<StatusRow | undefined> {
  return db.first(sql`
    select ${STATUS} from repo_statuses where repo_id = ${repoId} and due_at <= now()
    order by due_at, commit, context limit 1`);
}

export async function recordStatusAttempt(db: Queries, row: StatusRow, attempt: Attempt): Promise<void> {
  await db.rows(sql`
    update repo_statuses set ${buildOutcome(row, attempt)}
    where repo_id = ${row.repoId} and commit = ${row.commit} and context = ${row.context}`);
}

export async function deleteOldStatuses(db: Queries, ageMs: number): Promise<void> {
  await db.rows(sql`delete from repo_statuses where changed_at < now() - ${interval(ageMs)}`);
}

export function markCommentDue(tx: Transaction, repoId: string, ref: string): void {
  tx.write(sql`
    insert into repo_comments as c (repo_id, ref)
    select repo_id, ref from repo_heads where repo_id = ${repoId} and ref = ${ref} and pull is not null
    on conflict (repo_id, ref) do update set revision = c.revision + 1, due_at = least(c.due_at, now())`);
}

/** Postpones it for a while, so that two replicas do not both create the comment. */
export function claimDueComment(db: Queries, repoId: string): Promise<CommentRow | undefined> {
  return db.first(sql`
    update repo_comments set due_at = now() + ${interval(CLAIM_MS)}
    where repo_id = ${repoId} and ref = (
      select ref from repo_comments where repo_id = ${repoId} and due_at <= now()
      order by due_at limit 1 for update skip locked)
    returning ${COMMENT}`);
}

export async function recordCommentAttempt(db: Queries, row: CommentRow, attempt: Attempt): Promise<void> {
  await db.rows(sql`
    update repo_comments set comment_id = ${row.commentId}, sent_digest = ${row.sentDigest}, ${buildOutcome(row, attempt)}
    where repo_id = ${row.repoId} and ref = ${row.ref}`);
}

function buildOutcome({ revision }: { revision: number }, { problem = "", retryInMs }: Attempt): Sql {
  if (retryInMs !== undefined)
    return sql`problem = ${problem}, tries = tries + 1, due_at = now() + ${interval(retryInMs)}`;
  return sql`problem = ${problem}, tries = 0, due_at = case when revision <> ${revision} then now() end`;
}
