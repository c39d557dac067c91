import { chmodSync, existsSync, readFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { prepareCgroupParents } from "../../../../agent/executors/host/cgroup-parents.js";
import { CgroupLimiter, setUpLimiter } from "../../../../agent/executors/host/limits.js";
import { applyCgroup, readCgroupUsage } from "../../../../agent/system/job-cgroup.js";
import { MiB } from "../../../../model/units.js";
import { openGate } from "../../../support/evidence.js";
import { makeTree } from "../../../support/files.js";
import { needs, needsProgram, newDatabase, newLab } from "../../../support/fixtures.js";
import { TestRepository } from "../../../support/git.js";
import { Lab } from "../../../support/lab.js";
import { gate, TestServer } from "../../../support/server.js";
import { BARE, CONTAINER, DEFAULT, isolatedAgent, needsIsolation } from "../isolation.js";
import { Podman } from "../podman.js";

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

// Each `tail` holds its 50 MB until the job is killed, so nothing ever waits for it.
const HOLD_TWICE = `for i in 1 2; do seq 6500000 | tail -n 6500000 | { read -r _; echo holds; sleep 600; } & done; wait`;

it.for([DEFAULT, CONTAINER])(
  "records all processes together of a job that is killed under $name",
  async (isolation, context) => {
    needsIsolation(context, isolation);
    const { pool } = await isolatedAgent(server, isolation);
    const extras = { pool, image: isolation.image, timeoutMs: 6000, graceMs: 0 };
    const { is, usage } = await server.ended(await server.submit(HOLD_TWICE, extras));
    expect(is).toBe("timed_out");
    expect(usage.cpuSeconds).toBeGreaterThan(0.05);
    expect(Number(usage.peakMemoryBytes) / MiB).toSatisfy((peak) => peak > 95 && peak < 200);
  },
);

it("samples a container that has no shell, and gives no hook's usage for that of a step", async (context) => {
  needsIsolation(context, CONTAINER);
  const hooks = makeTree(lab, { after: "#!/bin/sh\n" });
  chmodSync(`${hooks}/after`, 0o755);
  const { pool } = await isolatedAgent(server, CONTAINER, { flags: [`--hooks-dir=${hooks}`] });
  Podman.of(lab).import("localhost/bare", ["sleep"]);
  const run = async (...argv: string[]) => {
    const { id } = await server.client.submit({
      kind: { case: "command", value: { argv } },
      pool,
      image: "localhost/bare",
    });
    await server.ended(id);
    return (await server.job(id)).usage;
  };
  const hold = "globalThis.held = Buffer.alloc(1e8, 1); setTimeout(() => {}, 4000)";
  const [long, unstarted] = await Promise.all([run(process.execPath, "-e", hold), run("/no/such")]);
  expect(Number(long.peakMemoryBytes) / MiB).toSatisfy((peak) => peak > 95 && peak < 400);
  expect(unstarted).toBeUndefined();
});

it("sums up the jobs and batches of a pipeline", async (context) => {
  needs(context, process.platform === "linux", "Linux");
  const { pool } = await isolatedAgent(server, BARE);
  const kind = { case: "command", value: { argv: ["true"] } };
  const specs = [
    { name: "one", kind, pool },
    { name: "many", kind, pool, batch: { count: 2 } },
  ];
  const jobs = await server.client.submitAll(specs, { pipeline: {} });
  await server.ended(jobs[0].pipelineId);
  const [pipeline, one, many] = await Promise.all(
    [jobs[0].pipelineId, ...jobs.map(({ id }) => id)].map((id) => server.job(id)),
  );
  expect(pipeline.usage.cpuSeconds).toBeCloseTo(one.usage.cpuSeconds + many.usage.cpuSeconds, 6);
});

describe.for([BARE, DEFAULT])("under $name", (isolation) => {
  it("kills the job that overruns its memory and not its neighbour, and leaves no cgroup", async (context) => {
    needsIsolation(context, isolation);
    const { limiter } = setUpLimiter({});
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
      reason: "ran out of memory: a process was killed",
    });
    const cutShort = await server.submit("tail /dev/zero | cat", {
      pool,
      resources,
      after: "echo $MUSTER_JOB_OUTCOME",
    });
    expect(await server.finished(cutShort)).toMatchObject({
      is: "failed",
      reason: "ran out of memory: a process was killed",
      stdout: "failed\n",
      stderr: expect.stringContaining(`may use 48 MiB; for more: muster job retry ${cutShort} --resource memory=96Mi`),
      usage: { peakMemoryBytes: expect.toSatisfy((peak) => peak > 40 * MiB && peak < 49 * MiB) },
    });
    if (isolation === DEFAULT) {
      const check = `for folder in ${folders.join(" ")}; do [ -r $folder/cgroup.procs ] && [ ! -w $folder/cgroup.procs ] || exit; done`;
      for (const extras of [{ resources }, {}])
        expect((await server.ended(await server.submit(check, { pool, ...extras }))).is).toBe("succeeded");
    }
    expect((await server.ended(await server.submit("kill -9 $$", { pool, resources }))).reason).toBe(
      "killed by SIGKILL",
    );
    openGate(lab, opened);
    expect((await server.ended(neighbour)).is).toBe("succeeded");
    expect(folders.filter(existsSync)).toEqual([]);
  });
});

it("limits a job's checkout, and says if that runs out of memory", async (context) => {
  needsProgram(context, "git");
  const { limiter } = setUpLimiter({});
  needs(context, limiter, "the right to make cgroups");
  const { pool } = await isolatedAgent(server, BARE);
  const repository = await TestRepository.create(lab);
  repository.commit({ file: "text" });
  const run = async (memory: number) =>
    server.ended(await server.submit("test -e file", { pool, git: { url: repository.url }, resources: { memory } }));
  expect((await run(200 * MiB)).is).toBe("succeeded");
  const { id, reason } = await run(MiB / 2);
  expect(reason).toContain("ran out of memory; ask for more");
  expect(limiter.locate(`${id}.1`).filter(existsSync)).toEqual([]);
});

describe("cgroups version 2", () => {
  const UNIT = "sys/fs/cgroup/muster-agent.service";
  const makeRoot = (group: string, files = { [`${UNIT}/memory.max`]: "max", [`${UNIT}/cpu.max`]: "max" }) =>
    makeTree(newLab(), {
      "proc/self/cgroup": `0::/muster-agent.service${group}`,
      "proc/self/mountinfo": "30 25 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw",
      [`${UNIT}/cgroup.procs`]: group ? "" : "7\n",
      ...files,
    });

  it("leaves a cgroup alone that is not the agent's own, or has no controllers", () => {
    const root = makeRoot("");
    expect(prepareCgroupParents(false, root)).toBeUndefined();
    expect(existsSync(`${root}/${UNIT}/agent`)).toBe(false);
    expect(() => prepareCgroupParents(true, makeRoot("", {}))).toThrow("Delegate=cpu memory");
  });

  it.for(["", "/agent"])("puts jobs beside the agent's subgroup, from the unit%s", (group) => {
    const root = makeRoot(group);
    const limiter = new CgroupLimiter(prepareCgroupParents(true, root), "env", 8);
    applyCgroup(limiter.plan("job_a.1", { cpu: 0.25, memory: 2 ** 30 }).cgroup);
    const read = (name: string) => readFileSync(`${root}/${UNIT}/${name}`, "utf8");
    if (!group) expect(read("agent/cgroup.procs")).toBe("7");
    expect(["cgroup.subtree_control", "muster-job_a.1/memory.max", "muster-job_a.1/cpu.max"].map(read)).toEqual([
      "+cpu +memory",
      String(2 ** 30),
      "25000 100000",
    ]);
  });

  it("reads the processor time on a kernel that keeps no peak", () => {
    const folder = makeTree(newLab(), { "cpu.stat": "usage_usec 1500000\nuser_usec 1\n" });
    expect(readCgroupUsage([folder])).toEqual({ cpuSeconds: 1.5, peakMemoryBytes: 0 });
  });
});
