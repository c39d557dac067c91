// Whole passes over a pool that is kept in memory.
import fc from "fast-check";
import { expect, it } from "vitest";
import { chooseAllocations } from "../../../../server/core/scheduler/allocate.js";
import { Shares } from "../../../../server/core/scheduler/fair-share.js";
import { groupBy } from "../../../../server/core/scheduler/group-by.js";
import type { QueuedJob } from "../../../../server/core/scheduler/place.js";
import { placeAll } from "../../../../server/core/scheduler/prefetch.js";
import type { SchedulerAgent } from "../../../../server/core/state/placement.js";
import { host, line } from "../../../support/placement.js";

const SEEDED = { seed: 7470, numRuns: 300 };

class Pool {
  readonly started: { job: QueuedJob; agent: SchedulerAgent }[] = [];
  readonly running: Pool["started"] = [];
  #passes = 0;

  constructor(
    public waiting: QueuedJob[],
    readonly agents: SchedulerAgent[],
    readonly heldElsewhere: Record<string, number>,
    readonly maxPerUser = 0,
  ) {}

  readShares() {
    const shares = new Shares(new Map(this.maxPerUser ? [["p", this.maxPerUser]] : []));
    for (const [userId, count] of Object.entries(this.heldElsewhere))
      shares.hold({ pool: "p", demand: { userId } }, undefined, count);
    for (const { job, agent } of this.running) shares.hold(job, agent);
    for (const { job } of this.started) shares.markServed(job);
    return shares;
  }

  async schedule(limit = 500) {
    for (let isComplete = false; !isComplete; ) {
      const shares = this.readShares();
      const queues = groupBy(this.waiting, ({ queue }) => queue);
      const heads = queues
        .map((jobs) => ({ ...jobs[0], count: jobs[0].demand.together ? jobs.length : 1 }))
        .filter((head) => shares.countRoom(head) > 0);
      const choice = await chooseAllocations(
        { kinds: {} },
        { agents: this.agents, heads, shares },
        limit,
        async (fronts) =>
          fronts
            .flatMap(({ queue, length }) => this.waiting.filter((job) => job.queue === queue).slice(0, length))
            .map((job) => ({ ...job, retries: 0 })),
      );
      for (const { job, agentId } of choice.allocations) this.#start(job.seq, agentId);
      for (const { seq } of choice.keepingTurn) this.#find(seq).reservedAt = new Date(++this.#passes);
      isComplete = choice.isComplete || choice.allocations.length === 0;
    }
  }

  endOldest() {
    this.running.shift()?.agent.jobs.shift();
  }

  #find(seq: number) {
    return this.waiting.find((job) => job.seq === seq);
  }

  #start(seq: number, agentId: string) {
    const [job, agent] = [this.#find(seq), this.agents.find(({ id }) => id === agentId)];
    this.waiting = this.waiting.filter((other) => other !== job);
    agent.jobs.push({ name: job.name, resources: job.demand.resources ?? null, exclusive: job.demand.exclusive });
    this.started.push({ job, agent });
    this.running.push({ job, agent });
  }
}

it("places from the fronts of the queues just what it would from the whole backlog", async () => {
  const demand = fc.record({
    userId: fc.constantFrom("a", "b", "c"),
    priority: fc.constantFrom(0, 0, 0, 1),
    require: fc.constantFrom({}, {}, { zone: "0" }, { zone: "1" }),
  });
  const scene = fc.record({
    wishes: fc.array(demand, { maxLength: 60, size: "max" }),
    held: fc.record({ a: fc.nat(6), b: fc.nat(6), c: fc.nat(6) }),
    sizes: fc.array(fc.tuple(fc.integer({ min: 1, max: 8 }), fc.nat(3)), { maxLength: 3 }),
    maxPerUser: fc.constantFrom(0, 0, 7),
    limit: fc.constantFrom(3, 500),
  });
  const property = fc.asyncProperty(scene, async ({ wishes, held, sizes, maxPerUser, limit }) => {
    const agents = sizes.map(([slots, prefetch], n) =>
      host(`x${n}`, slots, { prefetch, labels: { zone: `${n % 2}` } }),
    );
    const pool = new Pool(line(...wishes.map((demand) => ({ demand }))), agents, held, maxPerUser);
    const list = (placed: Pool["started"]) => placed.map(({ job, agent }) => `${job.seq} on ${agent.id}`);
    const expected = list(placeAll(pool.waiting, agents, pool.readShares()));
    await pool.schedule(limit);
    expect(list(pool.started)).toEqual(expected);
  });
  await fc.assert(property, SEEDED);
});

it("starts a job that needs a whole agent once it has emptied, though the users whom it keeps out come to hold less", async () => {
  const wideJobs = {
    resources: [{ demand: { userId: "a", resources: { gpu: 8 } } }],
    exclusive: [{ demand: { userId: "a", exclusive: true } }],
    batch: Array(8).fill({ batchId: "g", demand: { userId: "a", together: 8 } }),
  };
  const scene = fc.record({
    wide: fc.constantFrom(...Object.values(wideJobs)),
    held: fc.integer({ min: 1, max: 2 }),
    users: fc.constantFrom(["b"], ["b", "c"]),
    gpu: fc.integer({ min: 1, max: 2 }),
  });
  const property = fc.asyncProperty(scene, async ({ wide, held, users, gpu }) => {
    const backlog = users.flatMap((userId) => Array(40).fill({ demand: { userId, resources: { gpu } } }));
    const jobs = line(...backlog, ...wide);
    const pool = new Pool(jobs.slice(0, backlog.length), [host("x", 8, { resources: { gpu: 8 } })], { a: held });
    await pool.schedule();
    pool.waiting.push(...jobs.slice(backlog.length));
    for (let ended = 0; ended < 10; ended++) {
      pool.endOldest();
      await pool.schedule();
    }
    expect(pool.waiting.filter(({ demand }) => demand.userId === "a")).toEqual([]);
  });
  await fc.assert(property, { ...SEEDED, numRuns: 60 });
});

it("gives no turn to a job that waits without keeping room idle", async () => {
  const backlog = (userId: string) => Array(20).fill({ demand: { userId, resources: { gpu: 1 } } });
  const pool = new Pool(line(...backlog("a"), ...backlog("b")), [host("x", 16, { resources: { gpu: 4 } })], { a: 99 });
  for (let ended = 0; ended < 10; ended++) {
    await pool.schedule();
    pool.endOldest();
  }
  expect(pool.started.map(({ job }) => job.demand.userId).join("")).toBe("b".repeat(13));
});
