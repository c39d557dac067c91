import pg from "pg";
import type { Sql } from "./sql.js";

// Beyond this, a statement's text varies with its data, and preparing each variant would fill the session.
const MOST_PREPARED_VALUES = 30;

/** A replica that freezes or is cut off in mid-transaction must not keep its locks. */
export const IDLE_LIMIT = "idle_in_transaction_session_timeout = '3s'";

const direct = new WeakSet<pg.ClientBase>();
const statementNames = new Map<string, string>();
const camelNames = new Map<string, string>();

/**
 * Finds out whether a new connection has a PostgreSQL session to itself. Only then may it keep settings and prepared
 * statements, which PgBouncer's transaction mode would mix up. A pooler makes up the process ID that it greets with.
 */
export async function setUp(client: pg.ClientBase): Promise<void> {
  // Without a listener, a connection that breaks between queries would end the process.
  client.on("error", () => {});
  const { rows } = await client.query<{ pid: number }>(limited({ text: "select pg_backend_pid() as pid" }, 10_000));
  if (!("processID" in client) || rows[0]?.pid !== client.processID) return;
  // Planning costs more than running most statements, so plans are kept. One made while a table was nearly empty must
  // still use its index when a million rows have arrived.
  const text = "set plan_cache_mode = force_generic_plan; set enable_seqscan = off; set jit = off";
  // A wait for a lock ends with an answer before the connection can be taken for a silent one.
  await client.query(limited({ text: `${text}; set lock_timeout = '4s'; set ${IDLE_LIMIT}` }, 10_000));
  direct.add(client);
}

export function isDirect(client: pg.ClientBase): boolean {
  return direct.has(client);
}

export async function run<Row>(client: pg.PoolClient, statement: Sql, timeoutMs: number): Promise<Row[]> {
  const { text, values } = statement.compile();
  const name = isDirect(client) && values.length <= MOST_PREPARED_VALUES ? nameOf(text) : undefined;
  gatherWrites(client);
  const { fields, rows } = await client.query(limited({ name, text, values, rowMode: "array" as const }, timeoutMs));
  if (rows.length === 0) return [];
  const keys = fields.map((field) => camelCase(field.name));
  return rows.map((columns) => {
    const row: Record<string, unknown> = {};
    for (const [index, key] of keys.entries()) row[key] = columns[index];
    return row as Row;
  });
}

/** For statements with no values. Several may share the text. */
export async function command(client: pg.PoolClient, text: string, timeoutMs: number): Promise<string> {
  gatherWrites(client);
  return (await client.query(limited({ text }, timeoutMs))).command;
}

/** Statements that are issued together leave in one write, and cost one round trip. */
function gatherWrites(client: pg.PoolClient): void {
  if (!(client instanceof pg.Client) || client.connection.stream.writableCorked) return;
  const { stream } = client.connection;
  stream.cork();
  process.nextTick(() => stream.uncork());
}

/** pg reads this option on a single query too, though its types list it only for a client. */
function limited<Query extends object>(query: Query, timeoutMs: number): Query {
  return { ...query, query_timeout: timeoutMs };
}

function nameOf(text: string): string | undefined {
  if (!statementNames.has(text)) statementNames.set(text, `muster${statementNames.size}`);
  return statementNames.get(text);
}

function camelCase(name: string): string {
  const camel = camelNames.get(name) ?? name.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
  camelNames.set(name, camel);
  return camel;
}
