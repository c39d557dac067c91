import { writeFileSync } from "node:fs";
import { describe, expect, it, type TestContext } from "vitest";
import { needsProgram, newDatabase, newLab } from "../support/fixtures.js";
import { type PoolMode, startPgBouncer } from "../support/pgbouncer.js";
import { query } from "../support/postgres.js";
import { gate, TestServer } from "../support/server.js";
import { until } from "../support/until.js";

const WARNING = /WARN .*notifications do not arrive.*polling/;

/** Runs, follows and cancels a job across two replicas, which have to hear of each other's writes through PgBouncer. */
async function expectReplicasToWork(context: TestContext, mode: PoolMode) {
  const program = needsProgram(context, "pgbouncer");
  const lab = newLab();
  const directUrl = await newDatabase(lab);
  const databaseUrl = await startPgBouncer(lab, program, directUrl, mode);
  // Heartbeats this rare cannot make up for a notification that is neither delivered nor replaced by polling.
  const options = { databaseUrl, heartbeatMs: 600_000, agentTimeoutMs: 3_600_000 };
  const replicas = await Promise.all([TestServer.create(lab, options), TestServer.create(lab, options)]);
  const [front, back] = replicas;
  await back.agent();

  const id = await front.submit(`echo one; ${gate("go")}; echo two; ${gate("never")}`);
  const follower = front.cli(["job", "logs", "-f", id]);
  await follower.says(/one/);
  writeFileSync(lab.path("go"), "");
  await follower.says(/two/);
  await front.client.jobs.cancelJobs({ ids: [id] });
  expect(await front.reaches(id, "canceled")).toMatchObject({ attempt: 1, exitCode: 143 });
  expect((await follower.finished).stdout).toBe("one\ntwo\n");
  return { directUrl, replicas };
}

describe("PgBouncer", () => {
  it("works in session mode, with notifications and no warning", async (context) => {
    const { directUrl, replicas } = await expectReplicasToWork(context, "session");
    // By this age, a server that heard nothing would have given up on the connection, and warned.
    const provenListeners = `select from pg_stat_activity
      where datname = current_database() and query like 'listen %' and query_start < now() - interval '5s'`;
    await until("both replicas hear notifications", async () => (await query(directUrl, provenListeners)).length === 2);
    for (const { proc } of replicas) expect(proc.stderr).not.toMatch(WARNING);
  });

  it("works in transaction mode by polling, and warns of it", async (context) => {
    const { replicas } = await expectReplicasToWork(context, "transaction");
    for (const { proc } of replicas) await proc.says(WARNING);
    const [front] = replicas;
    expect((await front.reaches(await front.submit("true"), "succeeded")).attempt).toBe(1);
    for (const { proc } of replicas) expect(proc.stderr).not.toMatch(/ERROR|loop failed/);
  });
});
