import { as, columns, type TableRow } from "../../platform/db/columns.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { anyColumnContains } from "../../platform/db/search.js";
import { allOf, type Row, sql } from "../../platform/db/sql.js";

const ENTRY = sql`
  ${columns("audit_entries e")},
  exists (select from tokens where id = e.token_id and person_id is not null) ${as("by_person", "boolean")}`;

export type AuditEntryRow = Row<typeof ENTRY>;

interface AuditFilter {
  /** The reader's pools, where null is every pool. */
  within: string[] | null;
  pool: string;
  search: string;
  person: string;
  before: number;
}

export function insertAuditEntry(tx: Transaction, entry: Omit<TableRow<"audit_entries">, "sequence" | "time">): void {
  tx.write(sql`
    insert into audit_entries (actor, token_id, action, subject, pools, detail)
    values (${entry.actor}, ${entry.tokenId}, ${entry.action}, ${entry.subject}, ${entry.pools}, ${entry.detail})`);
}

export async function hasAuditTable(db: Queries): Promise<boolean> {
  return (await db.one(sql`select to_regclass('audit_entries') is not null ${as("found", "boolean")}`)).found;
}

export function selectAuditEntries(db: Queries, filter: AuditFilter, limit: number) {
  const { within, pool, search, person, before } = filter;
  const tokensOfPerson = sql`select t.id from people p join tokens t on t.person_id = p.id where p.name = ${person}`;
  const matches = allOf(
    within && sql`pools <@ ${within}::text[]`,
    pool !== "" && sql`${pool} = any(pools)`,
    person !== "" && sql`token_id = any(array(${tokensOfPerson}))`,
    search !== "" && anyColumnContains([sql`actor`, sql`token_id`, sql`action`, sql`subject`, sql`detail`], search),
  );
  return db.rows(sql`
    select ${ENTRY} from audit_entries e
    where sequence < ${before} and ${matches} order by sequence desc limit ${limit}`);
}

export async function countInLastMinute(db: Queries, tokenId: string, action: string): Promise<number> {
  const { count } = await db.one(sql`
    select count(*) ${as("count", "bigint")} from audit_entries
    where time > now() - interval '1 minute' and token_id = ${tokenId} and action = ${action}`);
  return count;
}

export async function deleteAuditEntriesBefore(db: Queries, time: Date, limit: number): Promise<number> {
  const deleted = await db.rows(sql`
    delete from audit_entries
    where sequence = any(array(select sequence from audit_entries where time < ${time} limit ${limit})) returning 1`);
  return deleted.length;
}

/** Together with `mergeSavedAuditTrail`, this keeps a restore from erasing what was done since the backup. */
export async function saveAuditTrail(tx: Transaction): Promise<void> {
  await tx.script("create table audit_entries_aside as table audit_entries");
}

export async function mergeSavedAuditTrail(tx: Transaction): Promise<void> {
  const names = "time, actor, token_id, action, subject, pools, detail";
  await tx.script(`
    insert into audit_entries (${names})
    select ${names} from audit_entries_aside aside
    where not exists (select from audit_entries e where (e.time, e.action, e.subject) = (aside.time, aside.action, aside.subject))
    order by sequence;
    drop table audit_entries_aside`);
}
