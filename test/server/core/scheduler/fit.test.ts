import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { expect, it } from "vitest";
import { Strategy } from "../../../../client/index.js";
import { selectQueueHeads } from "../../../../server/core/scheduler/store.js";
import { newRig, verdictOn } from "../../../support/protocol.js";

const GiB = 2 ** 30;

it("says exactly what is missing", async () => {
  const rig = await newRig();
  await rig.agent({ labels: { os: "linux", zone: "a" }, resources: { gpu: 1, memory: 2 * GiB } });
  await rig.agent({ labels: { os: "darwin", zone: "b" }, resources: { memory: 8 * GiB } });
  const reasons = [
    [{ resources: { gpu: 2 } }, "needs gpu=2; the most any agent has is 1"],
    [{ resources: { fpga: 1 } }, "needs fpga=1; the most any agent has is 0"],
    [
      { resources: { memory: 4 * GiB }, require: { os: "linux" } },
      "needs memory=4 GiB; the most any agent with os=linux has is 2 GiB",
    ],
    [
      { resources: { memory: 4 * GiB, gpu: 1 } },
      "needs gpu=1, memory=4 GiB; no agent in pool default has all of these",
    ],
    [{ require: { os: "linx" } }, "needs os=linx; the agents in pool default have os=darwin, linux"],
    [{ require: { constructor: "x" } }, "needs constructor=x; no agent in pool default has the label constructor"],
    [{ require: { os: "linux", zone: "b" } }, "needs os=linux, zone=b; no agent in pool default has all of these"],
    [
      { batch: { count: 5, allOrNothing: true } },
      "needs room for all 5 members at once; the agents in pool default can hold 4",
    ],
  ] as const;
  for (const [spec, reason] of reasons) expect((await rig.job(await rig.submit(spec))).reason).toBe(reason);
  const fits = await rig.submit();
  await rig.schedule();
  expect((await rig.job(fits)).is).toBe("allocated");
});

it("holds resources until an attempt ends, and keeps what comes free for the big job in front", async () => {
  const rig = await newRig();
  const agent = await rig.agent({ concurrency: 9, resources: { cpu: 3 } });
  const cpu = (amount: number) => rig.submit({ resources: { cpu: amount } });
  const [, , big, small] = [await cpu(1), await cpu(1), await cpu(3), await cpu(1)];
  const first = await agent.takeAll();
  expect(first).toHaveLength(2);
  expect((await rig.job(big)).reason).toBe(
    "waiting for cpu=3; the most any agent has free is 1; it is number 1 in the queue",
  );
  expect((await rig.job(small)).reason).toMatch(
    /^waiting behind other jobs of pool default; the room on agent \S+ is kept for ".+"; it is number 2 in the queue$/,
  );
  expect((await rig.admin.fleet.getAgent({ id: agent.id })).agent?.resourcesInUse).toEqual({ cpu: 2 });
  await agent.finish(first[0], 0);
  expect(await agent.allocations()).toEqual([]);
  await agent.finish(first[1], 0);
  expect(await agent.allocations()).toMatchObject([{ jobId: big }]);
});

it("goes by priority across queues, and then by age", async () => {
  const rig = await newRig();
  const specs = [{}, { priority: -1 }, { require: { a: "1" } }, { priority: 2 }, {}];
  const ids: string[] = [];
  for (const spec of specs) ids.push(await rig.submit(spec));
  const agent = await rig.agent({ concurrency: 1, labels: { a: "1" } });
  const order: number[] = [];
  for (const _ of ids) {
    const { allocation } = await agent.take();
    order.push(ids.indexOf(allocation.jobId));
    await agent.finish(allocation, 0);
  }
  expect(order).toEqual([3, 0, 2, 4, 1]);
});

it("keeps to priority when there is room for more than one pass places", async () => {
  const rig = await newRig();
  await rig.agent({ concurrency: 600 });
  const [low, high] = [
    await rig.submit({ batch: { count: 700 } }),
    await rig.submit({ batch: { count: 700 }, priority: 1 }),
  ];
  await rig.schedule();
  expect([(await rig.job(low)).members?.allocated, (await rig.job(high)).members?.allocated]).toEqual([0, 600]);
});

it("stops reading jobs that no agent suits when they are of many sorts, until one registers that does", async () => {
  const rig = await newRig();
  const paused = await rig.agent({ resources: { disk: 1 } });
  await rig.admin.fleet.pauseAgent({ id: paused.id });
  const specs = Array.from({ length: 700 }, (_, index) => ({
    kind: { case: "command" as const, value: { argv: ["true"] } },
    resources: { disk: index + 1 },
  }));
  const ids = (await rig.admin.submitAll(specs)).map(({ id }) => id);
  await rig.schedule();
  expect(await selectQueueHeads(rig.db)).toHaveLength(1);
  expect((await rig.job(ids[9])).reason).toBe("needs disk=10; the most any agent has is 1");
  expect((await rig.admin.pools.getPool({ name: "default" })).pool?.jobsQueued).toBe(700);

  const larger = await rig.agent({ resources: { disk: 3 } });
  expect(await selectQueueHeads(rig.db)).toHaveLength(3);
  expect(await larger.allocations()).toMatchObject([{ jobId: ids[0] }, { jobId: ids[1] }]);
});

it("uses the pool's strategy, which must be one that chooses", async () => {
  const rig = await newRig();
  const set = (strategy: Strategy) => rig.admin.pools.updatePool({ name: "default", strategy });
  expect(await verdictOn(set(Strategy.EACH))).toBe("invalid");
  await set(Strategy.PACK);
  const [small, large] = [await rig.agent({ concurrency: 3 }), await rig.agent({ concurrency: 4 })];
  await rig.submit({ batch: { count: 3 } });
  expect([(await small.allocations()).length, (await large.allocations()).length]).toEqual([3, 0]);
});

it("times a job out of the queue with what it waited for, and not while it is blocked or running", async () => {
  const rig = await newRig();
  const agent = await rig.agent();
  const queueTimeout = durationFromMs(60_000);
  const running = await rig.submit({ queueTimeout });
  const { allocation } = await agent.take();
  const unfit = await rig.submit({ queueTimeout, resources: { gpu: 1 } });
  const blocked = await rig.submit({ queueTimeout, resources: { gpu: 1 }, needs: [running] });
  await rig.passQueueTime(61_000);
  expect(await rig.job(unfit)).toMatchObject({
    is: "timed_out",
    reason: "timed out after 1m in the queue: needs gpu=1; the most any agent has is 0",
  });
  await agent.finish(allocation, 0);
  await rig.schedule();
  expect([(await rig.job(running)).is, (await rig.job(blocked)).is]).toEqual(["succeeded", "queued"]);
  await rig.passQueueTime(61_000);
  expect((await rig.job(blocked)).is).toBe("timed_out");
});

it("pauses an agent whose attempts keep failing, before it gets another job", async () => {
  const rig = await newRig();
  const agent = await rig.agent({ concurrency: 1, pauseAfterFailures: 2 });
  await rig.submit({ batch: { count: 9 } });
  const run = async (...codes: number[]) => {
    for (const code of codes) await agent.finish((await agent.take()).allocation, code);
  };
  await run(1, 0, 1, 1);
  expect(await agent.allocations()).toEqual([]);
  const { agent: info } = await rig.admin.fleet.getAgent({ id: agent.id });
  expect([info?.paused, info?.events.at(-1)?.cause]).toEqual([true, "paused after 2 failures in a row"]);
  await rig.admin.fleet.resumeAgent({ id: agent.id });
  await run(1);
  expect(await agent.allocations()).toHaveLength(1);
});

it.each([
  [{ require: { "Bad Name": "x" } }, /label's name/],
  [{ resources: { gpu: 0.5 } }, /whole number/],
  [{ resources: { cpu: Number.NaN } }, /amount of cpu/],
  [{ resources: { cpu: -1 } }, /amount of cpu/],
  [{ workdir: "relative" }, /absolute/],
  [{ workdir: "/srv", inputs: ["0".repeat(64)] }, /--workdir does not go with --input/],
  [{ artifacts: ["a/../../b"] }, /inside the job's folder/],
  [{ batch: { count: 2, items: ["a"] } }, /either --count or --each-line/],
  [{ batch: { items: ["a", "b\0"] } }, /entry 2 in the item list must not contain a NUL/],
  [{ batch: { items: ["é".repeat(70_000)] } }, /item 1 is longer/],
  [{ batch: { count: 1_000_001 } }, /1000000/],
  [{ batch: { count: 10_001, allOrNothing: true } }, /10000 members at most/],
  [{ batch: { count: 2, allOrNothing: true, maxParallel: 1 } }, /does not go with --max-parallel/],
])("refuses %#, and stores nothing", async (spec, message) => {
  const rig = await newRig();
  await expect(rig.submit(spec)).rejects.toThrow(message);
  expect((await rig.admin.jobs.listJobs({})).jobs).toEqual([]);
});
