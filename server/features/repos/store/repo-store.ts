import { as, columns } from "../../../platform/db/columns.js";
import type { Queries, Transaction } from "../../../platform/db/database.js";
import { allOf, interval, type Row, type Sql, sql } from "../../../platform/db/sql.js";

const REPO = sql`
  ${columns("repos r")},
  array(select pool::text from repo_pools where repo_id = r.id order by pool) ${as("pools", "text[]")}`;

export type RepoRow = Row<typeof REPO>;

const OUTBOXES = sql`
  select repo_id, due_at, tries, problem from repo_statuses where due_at is not null
  union all select repo_id, due_at, tries, problem from repo_comments where due_at is not null`;

const HEALTH = sql`
  (select count(*) from (${OUTBOXES}) o where repo_id = r.id) ${as("pending_reports", "bigint")},
  (select count(*) from repo_heads where repo_id = r.id and state = 'waiting') ${as("waiting_pulls", "bigint")},
  coalesce(
    nullif(r.sync_problem, ''),
    (select problem from repo_deliveries where repo_id = r.id and problem <> '' order by ref limit 1),
    (select problem from (${OUTBOXES}) o where repo_id = r.id and problem <> '' order by due_at limit 1),
    ''
  ) ${as("problem", "text")}`;

export type RepoWithHealth = RepoRow & Row<typeof HEALTH>;

export type RepoSettings = Pick<RepoRow, "url" | "account" | "defaultBranch" | "sealed" | "pollIntervalMs">;

// A forge may send an event a moment before its API shows the change, so each is followed by a second look.
const SECOND_LOOK_MS = 5000;

function isInPools(pools: string[] | null): Sql {
  return allOf(pools && sql`exists (select from repo_pools where repo_id = r.id and pool = any(${pools}))`);
}

export function selectRepoByName(db: Queries, name: string): Promise<RepoRow | undefined> {
  return db.first(sql`select ${REPO} from repos r where name = ${name}`);
}

export function selectRepo(db: Queries, id: string): Promise<RepoRow | undefined> {
  return db.first(sql`select ${REPO} from repos r where id = ${id}`);
}

export async function selectRepoIds(db: Queries): Promise<string[]> {
  return (await db.rows(sql`select ${columns("repos", "id")} from repos`)).map(({ id }) => id);
}

/** Selects the repositories that have one of the pools, where null is every pool. */
export function selectReposWithHealth(db: Queries, pools: string[] | null, id?: string): Promise<RepoWithHealth[]> {
  const filter = allOf(isInPools(pools), id !== undefined && sql`id = ${id}`);
  return db.rows(sql`select ${REPO}, ${HEALTH} from repos r where ${filter} order by name`);
}

/** Selects those that have had a problem for about a minute, which six tries take. */
export function selectFailingRepos(db: Queries, pools: string[] | null): Promise<RepoWithHealth[]> {
  return db.rows(sql`
    select ${REPO}, ${HEALTH} from repos r where ${isInPools(pools)} and (
      failing_since < now() - interval '1 minute'
      or exists (select from repo_deliveries where repo_id = r.id and tries > 6)
      or exists (select from (${OUTBOXES}) o where repo_id = r.id and tries > 6))`);
}

/** Lists every repository, with the kinds of work that are due for it. */
export function selectDueWork(db: Queries) {
  return db.rows(sql`
    select ${columns("repos r", "id")}, sync_at <= now() ${as("sync", "boolean")},
      exists (select from repo_deliveries where repo_id = r.id and due_at <= now()) ${as("deliver", "boolean")},
      coalesce(paused_until <= now(), true)
        and exists (select from (${OUTBOXES}) o where repo_id = r.id and due_at <= now()) ${as("report", "boolean")}
    from repos r`);
}

export async function insertRepoIfNew(
  tx: Transaction,
  repo: RepoSettings & Pick<RepoRow, "id" | "name" | "forge" | "remoteId" | "createdBy">,
): Promise<boolean> {
  const rows = await tx.rows(sql`
    insert into repos (
      id, name, forge, url, remote_id, account, default_branch, sealed, poll_interval_ms, created_by, synced_at, sync_at
    )
    values (
      ${repo.id}, ${repo.name}, ${repo.forge}, ${repo.url}, ${repo.remoteId}, ${repo.account}, ${repo.defaultBranch},
      ${repo.sealed}, ${repo.pollIntervalMs}, ${repo.createdBy}, now(), now() + ${interval(repo.pollIntervalMs)}
    )
    on conflict do nothing returning 1`);
  return rows.length > 0;
}

/** A new token has an allowance of its own, and may succeed where the old one failed. So all that waits is due again. */
export function storeSettings(tx: Transaction, id: string, settings: RepoSettings, hasNewToken: boolean): void {
  tx.write(sql`
    update repos set url = ${settings.url}, account = ${settings.account}, default_branch = ${settings.defaultBranch},
      sealed = ${settings.sealed}, poll_interval_ms = ${settings.pollIntervalMs},
      paused_until = case when not ${hasNewToken} then paused_until end
    where id = ${id}`);
  const hasFailed = sql`repo_id = ${id} and problem <> '' and due_at is not null`;
  tx.write(sql`update repo_deliveries set due_at = now() where ${hasFailed}`);
  tx.write(sql`update repo_statuses set due_at = now() where ${hasFailed}`);
  tx.write(sql`update repo_comments set due_at = now() where ${hasFailed}`);
}

export function storePools(tx: Transaction, id: string, pools: string[]): void {
  tx.write(sql`delete from repo_pools where repo_id = ${id} and pool <> all(${pools})`);
  tx.write(sql`insert into repo_pools select ${id}, unnest(${pools}::text[]) on conflict do nothing`);
}

/** Everything else goes with its token. */
export function deleteRepoRows(tx: Transaction, id: string): void {
  tx.write(sql`delete from tokens where id = ${id}`);
}

export async function requestSync(db: Queries, id: string, cause: "event" | "user"): Promise<void> {
  await db.rows(sql`
    update repos set sync_at = now(), sync_requests = sync_requests + 1,
      event_at = case when ${cause === "event"} then now() else event_at end
    where id = ${id}`);
}

/** The repository stays due, so a sync that dies is made again. */
export function beginSync(db: Queries, id: string) {
  return db.first(sql`
    update repos r set sync_number = sync_number + 1 where id = ${id}
    returning ${REPO}, now() ${as("began_at", "timestamptz")}`);
}

export type Sync = NonNullable<Awaited<ReturnType<typeof beginSync>>>;

/** A sync that another replica has overtaken may have read older heads than that one has stored. */
export async function lockIfLatestSync(tx: Transaction, { id, syncNumber }: Sync): Promise<boolean> {
  const rows = await tx.rows(sql`select from repos where id = ${id} and sync_number = ${syncNumber} for no key update`);
  return rows.length > 0;
}

export function recordBranchesRead(tx: Transaction, { id, defaultBranch }: RepoRow): void {
  tx.write(sql`update repos set skips_missed = false, default_branch = ${defaultBranch} where id = ${id}`);
}

export async function endSync(db: Queries, sync: Sync, problem: string, waitMs: number): Promise<void> {
  await db.rows(sql`
    update repos set sync_problem = ${problem},
      synced_at = case when ${problem === ""} then ${sync.beganAt} else synced_at end,
      failing_since = case when ${problem !== ""} then coalesce(failing_since, now()) end,
      sync_at = case when sync_requests <> ${sync.syncRequests} then now() else least(
        now() + ${interval(waitMs)},
        case when event_at + ${interval(SECOND_LOOK_MS)} > ${sync.beganAt} then event_at + ${interval(SECOND_LOOK_MS)} end
      ) end
    where id = ${sync.id} and sync_number = ${sync.syncNumber}`);
}

/** It does nothing if the token has been replaced meanwhile. */
export async function storePause(db: Queries, { id, sealed }: RepoRow, until: Date): Promise<void> {
  await db.rows(sql`
    update repos set paused_until = now() + ${interval(until.getTime() - Date.now())}
    where id = ${id} and sealed = ${sealed}`);
}

/** What was pushed since a backup has probably been acted on already, and a deployment must not run twice. */
export function skipMissedPushes(tx: Transaction): void {
  tx.write(sql`update repos set skips_missed = true, sync_at = now()`);
  tx.write(sql`delete from repo_deliveries where starts_with(ref, 'refs/heads/')`);
}
