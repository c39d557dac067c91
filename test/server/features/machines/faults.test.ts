import { expect, it } from "vitest";
import { Strategy } from "../../../../client/index.js";
import { deferred } from "../../../../model/waiting.js";
import { Drain } from "../../../../proto/gen/muster/v1/agent_service_pb.js";
import { type ListedMachine, ProviderRefusal } from "../../../../server/features/machines/providers/common/provider.js";
import { sql } from "../../../../server/platform/db/sql.js";
import { BOOT_MS, IDLE_MS, newFleet } from "../../../support/machines.js";
import { HEARTBEAT_MS, TIMEOUT_MS, verdictOn } from "../../../support/protocol.js";
import { until } from "../../../support/until.js";

it("deletes no machine under a job that is submitted right at the idle deadline, 200 times", async () => {
  const fleet = await newFleet({ max: 30, agent: { concurrency: 1 } });
  const { rig, cloud, agents, loop } = fleet;
  const slowDeletes: (() => void)[] = [];
  const outcomes = { kept: 0, closed: 0 };
  const deletedAtWork: string[] = [];
  let atWork: string | undefined;
  cloud.before.delete = ({ id }) => {
    if (id === atWork) deletedAtWork.push(id);
    return new Promise<void>((resolve) => slowDeletes.push(resolve));
  };
  const newMachine = () =>
    until("a machine is made", async () => {
      await loop.begin();
      const id = [...cloud.machines.keys()].find((id) => !agents.has(id));
      return id && (await fleet.boot(id));
    });

  await fleet.submit();
  let agent = await newMachine();
  await agent.finish((await agent.take()).allocation, 0);
  await loop.begin();
  for (let round = 0; round < 200; round++) {
    fleet.skip(IDLE_MS);
    // The deadline's pass gets a head start of none to many statements, or the job does.
    const after = async (statements: number) => {
      for (let count = 0; count < statements; count++) await rig.db.rows(sql`select 1`);
    };
    const lead = 2 * (round % 20) - 10;
    const arrive = () => fleet.submit().then(rig.schedule);
    await Promise.all([after(-lead).then(loop.begin), after(lead).then(arrive)]);

    let [allocation] = await agent.allocations();
    outcomes[allocation ? "kept" : "closed"]++;
    if (!allocation) {
      await agent.heartbeat({ exited: true });
      agent = await newMachine();
      [allocation] = await agent.allocations();
    }
    atWork = agent.machine;
    expect((await agent.start(allocation)).case).toBe("grant");
    await loop.begin();
    expect((await agent.heartbeat()).drain).toBe(Drain.UNSPECIFIED);
    if (slowDeletes.length > 3) slowDeletes.shift()?.();
    await agent.finish(allocation, 0);
    atWork = undefined;
  }
  expect(deletedAtWork).toEqual([]);
  expect(Math.min(outcomes.kept, outcomes.closed)).toBeGreaterThan(0);
  const ended = await rig.db.rows(sql`select state, attempt, count(*) from jobs group by 1, 2`);
  expect(ended).toEqual([{ state: "succeeded", attempt: 1, count: 201 }]);
}, 180_000);

it("closes allocation before a delete, and waits for jobs and then for uploads", async () => {
  const fleet = await newFleet({ min: 1 });
  await fleet.pass();
  const [{ agent }] = await fleet.joinAll();
  await fleet.submit();
  const { allocation } = await agent.take();
  const notStarted = await fleet.submit();
  await fleet.rig.schedule();
  await fleet.rig.admin.pools.updatePool({ name: "auto", removeMachines: true });
  await fleet.pass();
  expect((await fleet.rig.job(notStarted)).is).toBe("queued");
  await fleet.pass(BOOT_MS);
  expect(await fleet.machines()).toMatchObject([
    { is: "draining", reason: expect.stringContaining("waiting for 1 job") },
  ]);

  // The job is declared lost, and its agent comes back with its output.
  await fleet.rig.sweep(2 * TIMEOUT_MS);
  await agent.register({ condition: { busy: true } });
  await fleet.pass(BOOT_MS);
  expect(fleet.cloud.count("delete")).toBe(0);
  await agent.finish(allocation, 0);
  await fleet.obeyDrains();
  await fleet.pass();
  expect([fleet.cloud.machines.size, await fleet.scaling()]).toEqual([0, undefined]);
  expect(await verdictOn(agent.register())).toBe("bad_token");
});

it("makes no machine for jobs that are blocked, behind a group, backing off, pinned or unfit for it", async () => {
  const fleet = await newFleet({ agent: { concurrency: 2, resources: { cpu: 4 }, labels: { gpu: "no" } } });
  const { rig, submit } = fleet;
  const fixed = await rig.agent({ pool: "auto", concurrency: 1 });
  await submit({ retries: 1 });
  await fixed.finish((await fixed.take()).allocation, 1);
  const group = { name: "g", limit: 1 };
  const holder = await submit({ group });
  await fixed.take();
  await submit({ group });
  await submit({ needs: [holder] });
  await submit({ strategy: Strategy.EACH, batch: { count: 1 } });
  await submit({ batch: { count: 8, allOrNothing: true } });
  await submit({ image: "alpine" });
  await submit({ require: { gpu: "yes" } });
  const tooBig = await submit({ resources: { cpu: 8 } });
  await rig.schedule();
  await fleet.pass();
  expect(await rig.db.rows(sql`select from jobs where target_agent_id is not null`)).toHaveLength(1);
  expect(fleet.cloud.calls).toEqual([]);
  expect((await rig.job(tooBig)).reason).toBe("needs cpu=8; the most any agent has is 4");

  const fits = await submit({ resources: { cpu: 4 } });
  await rig.db.rows(sql`update jobs set parked = true where id in (${fits}, ${tooBig})`);
  await fleet.pass();
  expect(await fleet.states()).toEqual(["booting"]);
  expect((await rig.job(fits)).reason).toBe("waiting for a machine in pool auto; 1 machine is starting");
  const { concerns } = await rig.admin.activity.listConcerns({});
  expect(concerns.map(({ subject }) => subject).filter((id) => id === fits || id === tooBig)).toEqual([tooBig]);
});

it.each([false, true])(
  "makes no machine for the jobs that a user's limit holds back (parked: %s)",
  async (isParked) => {
    const fleet = await newFleet({ max: 20, agent: { concurrency: 1 } });
    const { rig } = fleet;
    await rig.admin.pools.updatePool({ name: "auto", maxPerUser: 3 });
    const submit = (spec, user) => rig.submit({ pool: "auto", ...spec }, user);
    const [first, second] = [await rig.user("operator"), await rig.user("operator")];
    const fixed = await rig.agent({ pool: "auto", concurrency: 2 });
    for (const user of [first, second]) await submit({}, user);
    expect(await fixed.takeAll()).toHaveLength(2);
    await submit({ batch: { count: 9 } }, first);
    await submit({ batch: { count: 9 } }, first);
    await submit({ batch: { count: 3, allOrNothing: true } }, second);
    await submit({}, second);
    await rig.db.rows(sql`update jobs set parked = ${isParked} where state = 'queued'`);
    await fleet.pass();
    expect(await fleet.states()).toEqual(["booting", "booting"]);
  },
);

it("gives a slow machine its job, replaces a dead one at its deadline, and holds the maximum", async () => {
  const fleet = await newFleet({ max: 2 });
  const { cloud } = fleet;
  let most = 0;
  cloud.after.create = () => (most = Math.max(most, cloud.machines.size));
  await fleet.submit({ batch: { count: 9 } });
  await fleet.pass();
  const [slow, dead] = cloud.machines.keys();
  for (let idleTimeouts = 0; idleTimeouts < 3; idleTimeouts++) await fleet.pass(IDLE_MS);
  expect(await (await fleet.boot(slow)).takeAll()).toHaveLength(2);
  await fleet.pass(BOOT_MS - 3 * IDLE_MS - 60_000);
  expect([...cloud.machines.keys()]).toEqual([slow, dead]);

  const { token } = cloud.machines.get(dead) ?? {};
  await fleet.pass(60_000);
  expect((await fleet.scaling())?.failure).toBe("a machine's agent did not register within 20m");
  await fleet.pass();
  expect([cloud.machines.has(dead), await fleet.states(), most]).toEqual([false, ["ready", "booting"], 2]);
  const [{ agent }] = await fleet.joinAll();
  expect(await verdictOn(agent.register({}, token))).toBe("bad_token");
  expect((await fleet.scaling())?.failure).toBe("");
});

it.each(["before", "after"] as const)("neither leaks nor doubles a machine if killed %s it is made", async (when) => {
  const fleet = await newFleet();
  const { cloud } = fleet;
  const reached = deferred();
  cloud[when].create = () => new Promise(() => reached.resolve());
  await fleet.submit();
  await fleet.loop.begin();
  await reached.promise;
  fleet.loop.kill();

  cloud[when] = {};
  fleet.loop = fleet.newLoop();
  await fleet.pass();
  await fleet.pass(4 * HEARTBEAT_MS);
  expect(cloud.calls).toEqual([cloud.calls[0], cloud.calls[0]]);
  await fleet.joinAll();
  expect([await fleet.states(), cloud.machines.size]).toEqual([["ready"], 1]);
  const live = await fleet.rig.db.rows(sql`select from tokens where origin = 'machine' and revoked_at is null`);
  expect(live).toHaveLength(1);
});

it("deletes and makes nothing on a list that is partial, empty, failing or out of date", async () => {
  const fleet = await newFleet({ min: 3 });
  const { cloud, rig } = fleet;
  await fleet.pass();
  const agent = await fleet.boot([...cloud.machines.keys()][0]);
  const job = await fleet.submit();
  await agent.take();
  const views: ((all: ListedMachine[]) => ListedMachine[])[] = [
    (all) => all.slice(1, 2),
    () => [],
    () => {
      throw new Error("page 2 timed out");
    },
  ];
  for (const view of views) {
    cloud.view = view;
    for (let passes = 0; passes < 2; passes++) await fleet.pass(HEARTBEAT_MS);
  }
  expect((await fleet.scaling())?.failure).toBe("cannot list the machines: page 2 timed out");

  cloud.view = (all) => all.map((one) => (one.id === agent.machine ? { ...one, state: "stopped" } : one));
  await fleet.pass(HEARTBEAT_MS);
  // By the loop's clock, the agent has just been heard.
  await rig.db.rows(sql`update agents set heard_at = now() + interval '70 s'`);
  await fleet.pass();
  expect(cloud.calls.map(({ action }) => action)).toEqual(["create", "create", "create"]);
  expect([(await rig.job(job)).is, (await fleet.scaling())?.failure]).toEqual(["running", ""]);
});

it("moves on after a stockout, backs off, and tells of a quota", async () => {
  const fleet = await newFleet({ zones: ["a", "b"], max: 4 });
  const { cloud, rig } = fleet;
  const tries = (zone: string) => cloud.calls.filter((call) => call.zone === zone).length;
  cloud.before.create = ({ zone }) => zone === "a" && Promise.reject(new ProviderRefusal("stockout", "sold out"));
  await fleet.submit({ batch: { count: 4 } });
  await fleet.pass();
  await fleet.pass();
  expect((await fleet.machines()).map(({ zone }) => zone)).toEqual(["b", "b"]);
  expect((await fleet.scaling())?.failure).toBe("cannot create a machine: sold out (in a)");

  const job = await fleet.submit({ require: { zone: "a" } });
  const triesAfter = async (heartbeats: number) => fleet.pass(heartbeats * HEARTBEAT_MS).then(() => tries("a"));
  expect([await triesAfter(0), await triesAfter(1), await triesAfter(1), await triesAfter(1)]).toEqual([1, 2, 2, 3]);

  cloud.before.create = () => Promise.reject(new ProviderRefusal("quota", "quota CPUS exceeded for mst_pool_abc"));
  await fleet.pass(4 * HEARTBEAT_MS);
  const words = "cannot create a machine: quota CPUS exceeded for (a token)";
  expect((await rig.job(job)).reason).toContain(words);
  expect((await rig.admin.activity.listConcerns({})).concerns).toMatchObject([
    { subject: "auto", reason: expect.stringContaining(words) },
  ]);
  cloud.before = {};
  expect([await triesAfter(7), await triesAfter(1)]).toEqual([4, 5]);
  expect(await fleet.scaling()).toMatchObject({ machines: 3, lastChange: "asked for 1 machine: jobs are waiting" });
  await fleet.joinAll();
  expect((await fleet.scaling())?.failure).toBe("");
});

it.each([
  ["quota", ["a", "b"]],
  ["credentials", ["a"]],
] as const)("after a refusal for %s, has tried the zones %s", async (kind, zones) => {
  const fleet = await newFleet({ zones: ["a", "b"], min: 1 });
  fleet.cloud.before.create = () => Promise.reject(new ProviderRefusal(kind, "no"));
  for (let passes = 0; passes < 3; passes++) await fleet.pass();
  expect(fleet.cloud.calls.map(({ zone }) => zone)).toEqual(zones);
});

it("keeps to the maximum with two leaders, and a provider that hangs holds up neither", async () => {
  const fleet = await newFleet();
  fleet.cloud.before = { create: () => new Promise(() => {}), list: () => new Promise(() => {}) };
  await fleet.submit({ batch: { count: 50 } });
  const loops = [fleet.loop, fleet.newLoop(), fleet.newLoop()];
  for (let round = 0; round < 3; round++) await Promise.all(loops.map(({ begin }) => begin()));
  await until("the calls are made", () => fleet.cloud.calls.length >= 3);
  expect([await fleet.states(), fleet.cloud.calls.length]).toEqual([["creating", "creating", "creating"], 3]);
});

it("holds no agent while it waits for a machine", async () => {
  const fleet = await newFleet({ min: 2 });
  const { db, admin } = fleet.rig;
  await fleet.pass();
  await fleet.joinAll();
  const [, last] = await fleet.machines();
  await admin.pools.updatePool({ name: "auto", removeMachines: true });
  const { pass } = await db.transaction(async (tx) => {
    const [{ pid }] = await tx.rows(sql`select pg_backend_pid() as pid from machines where id = ${last.id} for update`);
    const pass = fleet.pass();
    const blocked = sql`select from pg_stat_activity where ${pid} = any(pg_blocking_pids(pid))`;
    await until("the pass waits", async () => (await db.rows(blocked)).length > 0);
    expect(await tx.rows(sql`select from agents for no key update skip locked`)).toHaveLength(2);
    return { pass };
  });
  await pass;
  expect(await fleet.states()).toEqual(["draining", "draining"]);
});
