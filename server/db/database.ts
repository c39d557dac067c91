import { createHash } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import pg from "pg";
import type { Logger } from "pino";
import { codeOf, messageOf } from "../../model/errors.js";
import type { Sql } from "./sql.js";

export interface Queries {
  /** Runs a statement, and returns its rows with camelCase keys. */
  rows<Row = never>(statement: Sql): Promise<Row[]>;
}

export interface Transaction extends Queries {
  readonly client: pg.PoolClient;
  afterCommit(action: () => void): void;
}

export interface TransactionOptions {
  /** Transactions that name the same lock take turns. */
  lock?: string;
  /** Lifts the time limits, for migrations and backups. */
  slow?: boolean;
  /** Read-only, and all from one moment. */
  snapshot?: boolean;
}

const QUERY_TIMEOUT_MS = 30_000;
const SLOW_QUERY_TIMEOUT_MS = 2 ** 31 - 1;
const DEADLOCK = "40P01";

export class Database implements Queries {
  readonly #pool: pg.Pool;

  constructor(
    readonly config: pg.ClientConfig,
    log: Logger,
  ) {
    const types = new pg.TypeOverrides();
    types.setTypeParser(pg.types.builtins.INT8, Number);
    this.#pool = new pg.Pool({
      ...config,
      types,
      max: 10,
      idleTimeoutMillis: 60_000,
      connectionTimeoutMillis: 10_000,
      keepAlive: true,
      keepAliveInitialDelayMillis: 10_000,
      fallback_application_name: "muster",
    });
    // Without listeners, a connection that breaks between queries would end the process.
    this.#pool.on("error", (error) => log.debug(`an idle database connection broke: ${messageOf(error)}`));
    this.#pool.on("connect", (client) => client.on("error", () => {}));
  }

  rows<Row = never>(statement: Sql): Promise<Row[]> {
    return run(this.#pool, statement, QUERY_TIMEOUT_MS);
  }

  /** Resolves after the commit. `work` runs again if PostgreSQL picks it to break a deadlock. */
  async transaction<T>(work: (tx: Transaction) => Promise<T>, options: TransactionOptions = {}): Promise<T> {
    for (let tries = 1; ; tries++) {
      try {
        return await this.#transact(work, options);
      } catch (error) {
        if (codeOf(error) !== DEADLOCK || options.slow || tries === 3) throw error;
      }
    }
  }

  async #transact<T>(work: (tx: Transaction) => Promise<T>, options: TransactionOptions): Promise<T> {
    const timeoutMs = options.slow ? SLOW_QUERY_TIMEOUT_MS : QUERY_TIMEOUT_MS;
    const client = await this.#pool.connect();
    const command = (text: string, limitMs = timeoutMs) => client.query(limited({ text }, limitMs));
    const actions: (() => void)[] = [];
    let result: T;
    try {
      await command(opening(options));
      result = await work({
        client,
        rows: (statement) => run(client, statement, timeoutMs),
        afterCommit: (action) => actions.push(action),
      });
      await command("commit");
      client.release();
    } catch (error) {
      await command("rollback", 1000).then(
        () => client.release(),
        () => client.release(true),
      );
      throw error;
    }
    for (const action of actions) action();
    return result;
  }

  /** Does not wait long for a query that hangs. */
  async close(): Promise<void> {
    await Promise.race([this.#pool.end(), setTimeout(1000, undefined, { ref: false })]);
  }
}

/** Settings are local to the transaction, and statements are unnamed, so that PgBouncer's transaction mode works. */
function opening({ lock, slow, snapshot }: TransactionOptions): string {
  const statements = [
    snapshot ? "begin isolation level repeatable read read only" : "begin isolation level read committed",
    // A replica that freezes or is cut off in mid-transaction must not keep its locks.
    `set local idle_in_transaction_session_timeout = '${slow ? "10min" : "3s"}'`,
  ];
  if (lock) {
    const key = createHash("sha256").update(`muster ${lock}`).digest().readInt32BE();
    statements.push(`select pg_advisory_xact_lock(${key})`);
  }
  return statements.join("; ");
}

async function run<Row>(on: pg.Pool | pg.PoolClient, statement: Sql, timeoutMs: number): Promise<Row[]> {
  const { fields, rows } = await on.query(limited({ ...statement.compile(), rowMode: "array" as const }, timeoutMs));
  const keys = fields.map(({ name }) => name.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase()));
  return rows.map((values) => Object.fromEntries(keys.map((key, index) => [key, values[index]])) as Row);
}

/** pg reads this option on a single query too, though its types list it only for a client. */
function limited<Query extends object>(query: Query, timeoutMs: number): Query {
  return { ...query, query_timeout: timeoutMs };
}

/** The row of a statement that always returns one. */
export function only<Row>([row]: readonly Row[]): Row {
  if (row === undefined) throw new Error("a statement returned no row");
  return row;
}
