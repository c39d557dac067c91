import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import pg from "pg";
import { describe, expect, it } from "vitest";
import { newLab, newServer } from "../support/fixtures.js";
import { Postgres, query } from "../support/postgres.js";
import { gate, type ServerOptions, TestServer } from "../support/server.js";
import { until } from "../support/until.js";

const AGENT_TIMEOUT_MS = 4000;

async function newServerOnOwnPostgres(options: ServerOptions = {}) {
  const lab = newLab();
  const postgres = await Postgres.create(lab);
  return { postgres, server: await TestServer.create(lab, { databaseUrl: postgres.url, ...options }) };
}

/** Has a job print and exit 7 during an outage of three agent timeouts, and checks that nothing of it is lost. */
async function expectJobToOutlast(server: TestServer, outage: { begin(): Promise<unknown>; end(): Promise<unknown> }) {
  const { lab } = server;
  const databaseUrl = server.options.databaseUrl as string;
  const agent = await server.agent();
  const id = await server.submit(
    `echo ran >> "$LAB/runs"; echo before; ${gate("down")}; echo during; echo oops >&2; touch "$LAB/done"; exit 7`,
  );
  const follower = server.cli(["job", "logs", "-f", id]);
  await follower.says(/before/);

  await outage.begin();
  writeFileSync(lab.path("down"), "");
  await until("the job has come to its end", () => existsSync(lab.path("done")));
  await setTimeout(3 * AGENT_TIMEOUT_MS);
  // A heartbeat that beat the first sweep would hide a server that blames the agent for the silence.
  agent.proc.signal("SIGSTOP");
  const back = new Date();
  await outage.end();
  const renewals = new Set<number>();
  await until("the server has led for long enough to sweep", async () => {
    const [row] = await query(databaseUrl, "select renewed_at from leadership where renewed_at > $1", [back]);
    return row && renewals.add(row.renewed_at.getTime()).size >= 3;
  });
  agent.proc.signal("SIGCONT");

  const log = { stdout: "before\nduring\n", stderr: "oops\n" };
  expect(await server.ended(id)).toMatchObject({ is: "failed", exitCode: 7, attempt: 1 });
  expect(await server.output(id)).toMatchObject(log);
  expect(await follower.finished).toMatchObject({ stdout: log.stdout, stderr: expect.stringContaining(log.stderr) });
  expect(readFileSync(lab.path("runs"), "utf8")).toBe("ran\n");
  await agent.becomes("idle");
  const statuses = (await query(databaseUrl, "select status from agent_events")).map(({ status }) => status);
  expect(statuses).toContain("idle");
  expect(statuses).not.toContain("errored");
}

describe("outages", () => {
  it("keeps the exit and the log of a job that ends while the server is down", async () => {
    const { server } = await newServer({ agentTimeoutMs: AGENT_TIMEOUT_MS });
    await expectJobToOutlast(server, { begin: () => server.proc.stop("SIGKILL"), end: () => server.start() });
  });

  it("keeps them while only PostgreSQL is down, and then notifies and listens again", async () => {
    const { postgres, server } = await newServerOnOwnPostgres({ agentTimeoutMs: AGENT_TIMEOUT_MS });
    await expectJobToOutlast(server, { begin: () => postgres.kill(), end: () => postgres.start() });

    // The server replaces a connection on which it does not hear itself within two seconds.
    const provenListeners =
      "select from pg_stat_activity where query like 'listen %' and query_start < now() - interval '3s'";
    await until("the server hears notifications", async () => (await query(postgres.url, provenListeners)).length);

    // It announces jobs only once it has heard from another replica, so this takes notifications in both directions.
    const peer = new pg.Client(postgres.url).on("error", () => {});
    const topics: string[] = [];
    peer.on("notification", ({ payload = "" }) => topics.push(...payload.split(" ")));
    await peer.connect();
    await peer.query("listen muster");
    await until("the server announces a job to its peer", async () => {
      await peer.query("notify muster, 'another-replica'");
      await server.reaches(await server.submit("true"), "succeeded");
      return topics.some((topic) => topic.startsWith("job:"));
    });
    await peer.end();
  });

  it("fails /readyz, and not /healthz, for as long as the database is down", async () => {
    const { postgres, server } = await newServerOnOwnPostgres();
    const statusOf = async (path: string) => (await fetch(server.url + path, { method: "HEAD" })).status;
    await until("it is ready", async () => (await statusOf("/readyz")) === 200);
    await postgres.kill();
    await until("it is not ready", async () => (await statusOf("/readyz")) === 503);
    expect(await statusOf("/healthz")).toBe(200);
    expect(await statusOf("/readyz")).toBe(503);
    await postgres.start();
    await until("it is ready again", async () => (await statusOf("/readyz")) === 200);
    expect((await server.job(await server.submit("true"))).is).toBe("queued");
  });
});
