import { existsSync, readFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { CgroupLimiter, findCgroupParents } from "../../../../agent/executors/host/limits.js";
import { MiB } from "../../../../model/units.js";
import { openGate } from "../../../support/evidence.js";
import { makeTree } from "../../../support/files.js";
import { needs, needsProgram, newDatabase, newLab } from "../../../support/fixtures.js";
import { Lab } from "../../../support/lab.js";
import { gate, TestServer } from "../../../support/server.js";
import { BARE, CONTAINER, DEFAULT, isolatedAgent, needsIsolation } from "../isolation.js";

// It needs only a shell and two programs that the test image has.
const HOLD_100_MB = "seq 13000000 | tail -n 13000000 | wc -l";

let lab: Lab;
let server: TestServer;

beforeAll(async () => {
  lab = new Lab();
  server = await TestServer.create(lab, { databaseUrl: await newDatabase(lab, "migrated") });
});
afterAll(() => lab.close());

it.for([BARE, DEFAULT, CONTAINER])(
  "records usage under $name, and sums it up for a batch",
  async (isolation, context) => {
    needs(context, process.platform === "linux", "Linux");
    needsIsolation(context, isolation);
    const { pool } = await isolatedAgent(server, isolation);
    const batch = await server.ended(
      await server.submit(HOLD_100_MB, { pool, image: isolation.image, batch: { count: 2 } }),
    );
    const { jobs } = await server.client.jobs.listJobs({ batchId: batch.id });
    const members = await Promise.all(jobs.map(({ id }) => server.job(id)));
    expect(members).toHaveLength(2);
    for (const { usage, attempts } of members) {
      expect(usage).toEqual(attempts[0].usage);
      expect(usage.cpuSeconds).toBeGreaterThan(0.02);
      expect(Number(usage.peakMemoryBytes) / MiB).toSatisfy((peak) => peak > 95 && peak < 400);
    }
    expect(batch.usage.cpuSeconds).toBeCloseTo(members[0].usage.cpuSeconds + members[1].usage.cpuSeconds);
    expect(Number(batch.usage.peakMemoryBytes)).toBe(
      Math.max(...members.map(({ usage }) => Number(usage.peakMemoryBytes))),
    );
    expect((await server.cli(["job", "show", batch.id]).finished).stdout).toMatch(/Peak memory:? +\d.* MiB/);
  },
);

it("records the usage of a job that is killed with its children", async (context) => {
  needsProgram(context, "bwrap");
  const { pool } = await isolatedAgent(server, DEFAULT);
  const job = await server.ended(
    await server.submit("while :; do :; done & wait", { pool, timeoutMs: 1500, graceMs: 0 }),
  );
  expect(job.is).toBe("timed_out");
  expect(job.usage.cpuSeconds).toBeGreaterThan(0.03);
});

describe.for([BARE, DEFAULT])("under $name", (isolation) => {
  it("kills the job that overruns its memory and not its neighbour, and leaves no cgroup", async (context) => {
    needsIsolation(context, isolation);
    const limiter = CgroupLimiter.find();
    needs(context, limiter, "the right to make cgroups");
    const { pool, agent } = await isolatedAgent(server, isolation);
    expect((await server.cli(["agent", "show", agent.name]).finished).stdout).toMatch(/Limits:? +enforced/);
    const [resources, opened] = [{ cpu: 0.5, memory: 48 * MiB }, lab.name("gate")];
    const neighbour = await server.submit(`env | grep odd; ${gate(opened)}`, {
      pool,
      resources,
      env: { odd_1: "a b" },
    });
    await server.printed(neighbour, /odd_1=a b/);
    const folders = limiter.locate(`${neighbour}.1`);
    const quotas = folders.flatMap((folder) => ["cpu.max", "cpu.cfs_quota_us"].map((name) => `${folder}/${name}`));
    expect(readFileSync(quotas.find(existsSync), "utf8")).toMatch(/^50000\s/);
    const beside = await server.cli(["job", "exec", neighbour, "--", "cat", "/proc/self/cgroup"]).finished;
    expect(beside.stdout).toContain(`muster-${neighbour}.1`);

    expect(await server.ended(await server.submit("exec tail /dev/zero", { pool, resources }))).toMatchObject({
      is: "failed",
      reason: "ran out of memory: killed by SIGKILL",
    });
    expect((await server.ended(await server.submit("kill -9 $$", { pool, resources }))).reason).toBe(
      "killed by SIGKILL",
    );
    openGate(lab, opened);
    expect((await server.ended(neighbour)).is).toBe("succeeded");
    expect(folders.filter(existsSync)).toEqual([]);
  });
});

it("uses cgroups version 2 only from a subgroup that was delegated, and puts jobs beside it", () => {
  const unit = "sys/fs/cgroup/muster-agent.service";
  const makeRoot = (group: string, pids = "") =>
    makeTree(newLab(), {
      "proc/self/cgroup": `0::/muster-agent.service${group}`,
      "proc/self/mountinfo": "30 25 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw",
      [`${unit}/cgroup.procs`]: pids,
    });
  expect(findCgroupParents(makeRoot(""))).toBeUndefined();
  expect(findCgroupParents(makeRoot("/agent", "7\n"))).toBeUndefined();

  const root = makeRoot("/agent");
  const step = { argv: ["true"], cwd: "/", env: {} };
  new CgroupLimiter(findCgroupParents(root), "env").limit(step, "job_a.1", { cpu: 0.25, memory: 2 ** 30 });
  const names = [
    "cgroup.subtree_control",
    ...["memory.max", "memory.swap.max", "cpu.max"].map((name) => `muster-job_a.1/${name}`),
  ];
  expect(names.map((name) => readFileSync(`${root}/${unit}/${name}`, "utf8"))).toEqual([
    "+cpu +memory",
    String(2 ** 30),
    "0",
    "25000 100000",
  ]);
});
