import { as, columns } from "../../../platform/db/columns.js";
import type { Queries, Transaction } from "../../../platform/db/database.js";
import { interval, type Row, sql, table } from "../../../platform/db/sql.js";
import type { Pull } from "../forges/forge.js";

export type PullFacts = Pick<Pull, "number" | "title" | "author" | "url" | "isFork">;

declare module "../../../platform/db/columns.js" {
  interface NarrowedColumns {
    repo_heads: { pull: PullFacts };
  }
}

/**
 * The tip of a branch, or of a pull request if it has `pull`. Only the code of an `open` one may run. A `waiting` pull
 * request lacks a go-ahead, nothing followed an `ignored` one when it was pushed, and a `closed` branch was deleted.
 */
const HEAD = columns("repo_heads h");

export type Head = Row<typeof HEAD>;

export type HeadPosition = Pick<Head, "ref" | "commit" | "branch" | "state" | "pull">;

export interface HeadChange extends HeadPosition {
  previousCommit: string | null;
  /** Who is to hear of it. */
  consumers: string[];
  /** Set when a pull request is new, or has another branch. */
  commentsSince?: Date;
}

const DELIVERY = sql`
  ${HEAD}, ${columns("repo_deliveries d", "consumer, previous_commit, tries, problem")},
  (select commit from repo_heads where repo_id = h.repo_id and ref = 'refs/heads/' || h.branch)
    ${as("branch_commit", "text | null")}`;

export type Delivery = Row<typeof DELIVERY>;

export function toBranchRef(branch: string): string {
  return `refs/heads/${branch}`;
}

export function toPullRef(number: number): string {
  return `refs/pull/${number}/head`;
}

export function hasEnded({ state }: Pick<Head, "state">): boolean {
  return state === "closed" || state === "merged";
}

export function selectHeads(db: Queries, repoId: string): Promise<Head[]> {
  return db.rows(sql`select ${HEAD} from repo_heads h where repo_id = ${repoId}`);
}

export function selectHead(db: Queries, repoId: string, ref: string): Promise<Head | undefined> {
  return db.first(sql`select ${HEAD} from repo_heads h where repo_id = ${repoId} and ref = ${ref}`);
}

export function selectHeadsAt(db: Queries, repoId: string, commits: string[]): Promise<Head[]> {
  return db.rows(sql`select ${HEAD} from repo_heads h where repo_id = ${repoId} and commit = any(${commits})`);
}

export function selectOpenPulls(db: Queries, repoId: string, limit: number) {
  return db.rows(sql`
    select ${HEAD.notNull("pull")} from repo_heads h
    where repo_id = ${repoId} and pull is not null and state not in ('closed', 'merged')
    order by state = 'waiting' desc, changed_at desc, (pull -> 'number') desc limit ${limit}`);
}

/** A consumer that has yet to hear of an earlier change hears of both at once. */
export function storeChanges(tx: Transaction, repoId: string, version: number, changes: HeadChange[]): void {
  const heads = changes.map((change) => ({ ...change, pull: change.pull && JSON.stringify(change.pull) }));
  const types = { ref: "text", commit: "text", branch: "text", state: "text" } as const;
  tx.write(sql`
    insert into repo_heads as h (repo_id, ref, commit, branch, state, pull, comments_since, version)
    select ${repoId}, ref, commit, branch, state, pull, comments_since, ${version}
    from ${table("c", heads, { ...types, pull: "jsonb", commentsSince: "timestamptz" })}
    on conflict (repo_id, ref) do update set commit = excluded.commit, branch = excluded.branch, state = excluded.state,
      pull = excluded.pull, version = excluded.version, changed_at = now(),
      comments_since = coalesce(excluded.comments_since, h.comments_since),
      allowed_commit = case when h.branch = excluded.branch then h.allowed_commit end`);
  const deliveries = changes.flatMap(({ ref, previousCommit, consumers }) =>
    consumers.map((consumer) => ({ ref, previousCommit, consumer })),
  );
  tx.write(sql`
    insert into repo_deliveries (repo_id, ref, consumer, previous_commit)
    select ${repoId}, ref, consumer, previous_commit
    from ${table("d", deliveries, { ref: "text", consumer: "text", previousCommit: "text" })}
    on conflict (repo_id, ref, consumer) do update set due_at = now(), tries = 0, problem = ''`);
}

export function storePullFacts(tx: Transaction, repoId: string, pull: PullFacts): void {
  tx.write(sql`
    update repo_heads set pull = ${JSON.stringify(pull)} where repo_id = ${repoId} and ref = ${toPullRef(pull.number)}`);
}

/** Returns false if the head has changed since it was read. */
export async function storeGoAhead(tx: Transaction, { repoId, ref, version }: Head, by: string): Promise<boolean> {
  const rows = await tx.rows(sql`
    update repo_heads set allowed_commit = commit, allowed_by = ${by}
    where repo_id = ${repoId} and ref = ${ref} and version = ${version} returning 1`);
  return rows.length > 0;
}

/** Branches come before pull requests. */
export function selectDueDeliveries(db: Queries, repoId: string, limit: number): Promise<Delivery[]> {
  return db.rows(sql`
    select ${DELIVERY} from repo_deliveries d join repo_heads h using (repo_id, ref)
    where d.repo_id = ${repoId} and due_at <= now() order by h.pull is not null, due_at, h.ref, consumer limit ${limit}`);
}

export async function hasDeliveries(db: Queries, { repoId, ref }: Head): Promise<boolean> {
  return (await db.rows(sql`select from repo_deliveries where repo_id = ${repoId} and ref = ${ref}`)).length > 0;
}

/** Returns false if the head has moved on, or another replica has made the delivery. The head then stays as it is. */
export async function takeDelivery(tx: Transaction, { repoId, ref, version, consumer }: Delivery): Promise<boolean> {
  const current = await tx.rows(sql`
    select from repo_heads where repo_id = ${repoId} and ref = ${ref} and version = ${version} for share`);
  if (current.length === 0) return false;
  const taken = await tx.rows(sql`
    delete from repo_deliveries where repo_id = ${repoId} and ref = ${ref} and consumer = ${consumer} returning 1`);
  return taken.length > 0;
}

export async function postponeDelivery(db: Queries, delivery: Delivery, waitMs: number): Promise<void> {
  const { repoId, ref, version, consumer, tries, problem } = delivery;
  await db.rows(sql`
    update repo_deliveries d set tries = ${tries}, problem = ${problem}, due_at = now() + ${interval(waitMs)}
    where repo_id = ${repoId} and ref = ${ref} and consumer = ${consumer}
      and (select version from repo_heads where repo_id = d.repo_id and ref = d.ref) = ${version}`);
}

export async function deleteEndedHeads(db: Queries, ageMs: number): Promise<void> {
  await db.rows(sql`
    delete from repo_heads where state in ('closed', 'merged') and changed_at < now() - ${interval(ageMs)}`);
}
