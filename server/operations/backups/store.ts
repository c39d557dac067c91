import { as, columns } from "../../platform/db/columns.js";
import type { Transaction } from "../../platform/db/database.js";
import { interval, type Row, raw, table as rowsAsTable, Sql, sql } from "../../platform/db/sql.js";

/** The tables in a backup, each after those that it refers to. A test checks that none is missing. */
export const TABLES = [
  "pools",
  "people",
  "teams",
  "team_members",
  "grants",
  "trust_rules",
  "tokens",
  "certificate",
  "agents",
  "agent_events",
  "specs",
  "batches",
  "jobs",
  "pipelines",
  "needs",
  "approvals",
  "vacancies",
  "served_users",
  "job_events",
  "attempts",
  "log_records",
  "submissions",
  "schedules",
  "schedule_ticks",
  "blobs",
  "blob_chunks",
  "blob_senders",
  "inputs",
  "artifacts",
  "data_key",
  "secrets",
  "signing_keys",
  "repos",
  "repo_pools",
  "repo_heads",
  "repo_deliveries",
  "triggers",
  "trigger_runs",
  "workspaces",
  "deleted_workspaces",
  "earlier_secrets",
  "variable_sets",
  "run_triggers",
  "sealed_files",
  "sealed_parts",
  "states",
  "repo_workspaces",
  "repo_plan_refusals",
  "plans",
  "applies",
  "policies",
  "policy_checks",
  "audit_entries",
  "webhooks",
  "machine_specs",
];

/** Machines belong to one installation. A restore keeps the target's machines, and never brings in the source's. */
const MACHINE_TABLES = ["installation", "recipes", "machines"];

/**
 * These tables are not backed up, since they describe a running installation. A restore rebuilds the charts' counts.
 */
export const LOCAL_TABLES = [
  "muster_migrations",
  "leadership",
  "activity",
  "job_counts",
  "sign_ins",
  "login_codes",
  "device_logins",
  "used_nonces",
  // A provider replaces a refresh token at each use, so a copy could only spoil its original's.
  "refresh_tokens",
  "deliveries",
  // The forge has heard newer word than a backup would have.
  "repo_statuses",
  "repo_comments",
  "tunnels",
  "configuration_versions",
  "scalings",
  "setbacks",
  ...MACHINE_TABLES,
];

/**
 * A restore neither locks nor drops these tables. It writes the backup's objects through them before it commits, and
 * leaves the objects that it has replaced to be collected.
 */
export const STORAGE_TABLES = ["object_stores", "loose_objects", "object_data", "storage_replicas"];

const LEADER_ALIVE_MS = 10_000;

// A row of these tables can reach a mebibyte, so they are read a few rows at a time.
const WIDE_TABLES = [
  "specs",
  "log_records",
  "submissions",
  "schedules",
  "schedule_ticks",
  "blob_chunks",
  "workspaces",
  "deleted_workspaces",
  "variable_sets",
  "sealed_parts",
  "plans",
  "secrets",
  "earlier_secrets",
  "policies",
  "policy_checks",
];

/**
 * Reads a table's rows as JSON, a few at a time. `table` goes into the SQL unescaped, so it must come from this file or
 * the catalog.
 */
export async function* readTable(tx: Transaction, table: string): AsyncGenerator<string[]> {
  await tx.script(`declare dump no scroll cursor for select row_to_json(t)::text as json from ${table} t`);
  // FETCH has no select list in which to declare the cursor's column.
  const count = WIDE_TABLES.includes(table) ? 8 : 1000;
  const fetch = new Sql<{ json: string }>([`fetch ${count} from dump`], [], [{ name: "json", type: "text" }]);
  for (;;) {
    const rows = await tx.rows(fetch);
    if (rows.length === 0) break;
    yield rows.map(({ json }) => json);
  }
  await tx.script("close dump");
}

export async function insertRows(
  tx: Transaction,
  table: string,
  rows: string[],
  onConflict: "fail" | "skip",
): Promise<void> {
  const { names } = await tx.one(sql`
    select string_agg(quote_ident(attname), ', ') ${as("names", "text")} from pg_attribute
    where attrelid = to_regclass(${table}) and attnum > 0 and not attisdropped and attgenerated = ''`);
  await tx.rows(sql`
    insert into ${raw(table)} (${raw(names)})
    select ${raw(names)} from json_populate_recordset(null::${raw(table)}, ${`[${rows.join()}]`})
    ${raw(onConflict === "skip" ? "on conflict do nothing" : "")}`);
}

/** If a migration renames or drops a table, this must still accept its old name, for the backups made before. */
export function isBackupTable(table: string): boolean {
  return TABLES.includes(table);
}

/** Running calls hold some tables and wait for others, so this backs off and retries rather than deadlock with them. */
export async function lockAllTables(tx: Transaction): Promise<void> {
  const lock = `lock table ${[...TABLES, ...LOCAL_TABLES].join()}`;
  for (let tries = 1; ; tries++) {
    try {
      await tx.script(`savepoint locking; set local lock_timeout = 250; ${lock}; set local lock_timeout = 0`);
      return;
    } catch (error) {
      if (tries === 100) throw error;
      await tx.script("rollback to locking");
    }
  }
}

/** Whether the database holds anything besides what a server creates for itself. */
export async function isInUse(tx: Transaction): Promise<boolean> {
  const { used } = await tx.one(sql`
    select exists (select from jobs) or exists (select from schedules)
      or exists (select from secrets) or exists (select from workspaces) or exists (select from webhooks)
      or exists (select from variable_sets)
      or exists (select from machine_specs) or exists (select from pools where name <> 'default')
      or exists (select from deleted_workspaces) or exists (select from tokens where origin is null)
      or exists (select from repos)
      or exists (select from policies)
      or exists (select from people) or exists (select from teams) or exists (select from trust_rules) ${as("used", "boolean")}`);
  return used;
}

/** Selects the rows that the running server depends on and that outlast a restore, as JSON by table. */
export async function selectInstallationRows(tx: Transaction): Promise<Record<string, string[]>> {
  const own: Record<string, string[]> = await tx.one(sql`
    select array(select row_to_json(t)::text from tokens t
        where origin not in ('person', 'trust-rule', 'repo') and revoked_at is null)
        ${as("tokens", "text[]")},
      array(select row_to_json(c)::text from certificate c) ${as("certificate", "text[]")}`);
  for (const table of MACHINE_TABLES) {
    const all = await tx.rows(sql`select row_to_json(t)::text ${as("json", "text")} from ${raw(table)} t`);
    own[table] = all.map(({ json }) => json);
  }
  return own;
}

/** Selects the data key and the signing keys that it encrypts, as JSON by table. */
export async function selectKeyRows(tx: Transaction): Promise<Record<string, string[]>> {
  const { dataKey, signingKeys } = await tx.one(sql`
    select array(select row_to_json(d)::text from data_key d) ${as("data_key", "text[]")},
      array(select row_to_json(s)::text from signing_keys s) ${as("signing_keys", "text[]")}`);
  return { data_key: dataKey, signing_keys: signingKeys };
}

/** Whether a server is using the database. One that stops cleanly gives up the leadership at once. */
export async function hasRunningServer(tx: Transaction): Promise<boolean> {
  const rows = await tx.rows(sql`
    select 1 from leadership where holder is not null and renewed_at > now() - ${interval(LEADER_ALIVE_MS)}`);
  return rows.length > 0;
}

const REVOCATION = columns("tokens", "hash, revoked_at, evicted").notNull("revokedAt");

export type Revocation = Row<typeof REVOCATION>;

export function selectRevocations(tx: Transaction): Promise<Revocation[]> {
  return tx.rows(sql`select ${REVOCATION} from tokens where revoked_at is not null`);
}

export async function applyRevocations(tx: Transaction, revocations: Revocation[]): Promise<void> {
  await tx.rows(sql`
    update tokens t set revoked_at = coalesce(t.revoked_at, r.revoked_at), evicted = t.evicted or r.evicted
    from ${rowsAsTable("r", revocations, { hash: "bytea", revokedAt: "timestamptz", evicted: "boolean" })}
    where t.hash = r.hash`);
}

/**
 * Selects the backup tables that the database has. It may lack some, since a backup is taken without migrating first.
 */
export async function selectTables(tx: Transaction): Promise<string[]> {
  const rows = await tx.rows(
    sql`select tablename::text ${as("name", "text")} from pg_tables where schemaname = current_schema()`,
  );
  return TABLES.filter((known) => rows.some(({ name }) => name === known));
}

export async function dropAllTables(tx: Transaction): Promise<void> {
  await tx.script(`drop table ${[...TABLES, ...LOCAL_TABLES].join()}`);
}

/** Removes the rows that migrations insert, since the backup has them too. */
export async function emptyTable(tx: Transaction, table: string): Promise<void> {
  await tx.script(`delete from ${table}`);
}

export async function advanceSequences(tx: Transaction, tables: string[]): Promise<void> {
  const identities = await tx.rows(sql`
    select table_name::text ${as("table_name", "text")}, column_name::text ${as("column_name", "text")}
    from information_schema.columns
    where table_schema = current_schema() and is_identity = 'YES' and table_name = any(${tables}::text[])`);
  for (const { tableName, columnName } of identities) {
    await tx.rows(sql`
      select setval(pg_get_serial_sequence(${tableName}, ${columnName}), max(${raw(columnName)})) from ${raw(tableName)}`);
  }
}
