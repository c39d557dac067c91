import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdirSync, openSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { makePrivateFolder, NOBODY } from "../../server/platform/db/embedded/account.js";
import { findBinaries } from "../../server/platform/db/embedded/binaries.js";
import type { Lab } from "./lab.js";
import { signalPid } from "./proc.js";
import { until } from "./until.js";

/** A PostgreSQL on a loopback port, to give as --database-url, and to kill or freeze. */
export class Postgres {
  readonly url: string;

  private constructor(
    private readonly lab: Lab,
    private readonly binaries: string,
    private readonly cluster: string,
    readonly port: number,
  ) {
    this.url = `postgres://muster@127.0.0.1:${port}/postgres`;
  }

  /** MUSTER_TEST_POSTGRES names a folder with another version's `initdb` and `postgres`. */
  static async create(lab: Lab, binaries = process.env.MUSTER_TEST_POSTGRES) {
    const home = lab.path(lab.name("postgres"));
    mkdirSync(home, { mode: 0o755 });
    const postgres = new Postgres(lab, binaries || findBinaries(home), join(home, "data"), await lab.port());
    makePrivateFolder(postgres.cluster, NOBODY);
    const args = ["-D", postgres.cluster, "-U", "muster", "-E", "UTF8", "--locale=C", "--auth=trust", "--no-sync"];
    const { code, stderr } = await lab.spawn([join(postgres.binaries, "initdb"), ...args], NOBODY).finished;
    if (code !== 0) throw new Error(stderr);
    await postgres.start();
    return postgres;
  }

  async start() {
    const args = ["-D", this.cluster, "-p", `${this.port}`, "-h", "127.0.0.1", "-k", "", "-N", "300", "-c", "jit=off"];
    const log = openSync(`${this.cluster}.log`, "a");
    let child: ReturnType<typeof spawn> | undefined;
    await until("PostgreSQL is ready", () => {
      // It exits for as long as the workers of a killed one are left.
      if (!child || child.exitCode !== null) {
        child = spawn(join(this.binaries, "postgres"), args, {
          ...NOBODY,
          cwd: this.lab.dir,
          env: { LC_ALL: "C" },
          stdio: ["ignore", log, log],
        });
      }
      return query(this.url, "select 1");
    });
  }

  /** Signals the postmaster and every worker. */
  signal(name: NodeJS.Signals) {
    for (const pid of this.lab.pidsIn(this.cluster)) signalPid(pid, name);
  }

  async kill() {
    await until("PostgreSQL is gone", () => {
      this.signal("SIGKILL");
      return this.lab.pidsIn(this.cluster).length === 0;
    });
  }
}

/** Makes a database beside the one at `url`, and returns its URL. `file_copy` is the quicker where nothing is synced. */
export async function createDatabase(url: string, template = "template1", strategy = "wal_log") {
  const name = `test_${randomBytes(6).toString("hex")}`;
  await query(url, `create database ${name} template ${template} strategy ${strategy}`);
  return url.replace(/\w+$/, name);
}

export async function query(url: string, text: string, values?: unknown[]) {
  const client = new pg.Client({ connectionString: url, connectionTimeoutMillis: 10_000 });
  client.on("error", () => {});
  await client.connect();
  try {
    return (await client.query(text, values)).rows;
  } finally {
    await client.end();
  }
}
