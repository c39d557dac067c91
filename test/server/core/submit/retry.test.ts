import { expect, it } from "vitest";
import { When } from "../../../../client/index.js";
import { toMemberId } from "../../../../model/ids.js";
import { Interactive } from "../../../../proto/gen/muster/v1/job_pb.js";
import { collectOnce } from "../../../../server/base/blobs/collect.js";
import { NEEDS_LOCK } from "../../../../server/core/scheduler/settle-needs.js";
import { expireOnce } from "../../../../server/operations/retention/pass.js";
import { sql } from "../../../../server/platform/db/sql.js";
import { all } from "../../../support/files.js";
import { newPipelineRig } from "../../../support/pipelines.js";
import { verdictOn } from "../../../support/protocol.js";
import { until } from "../../../support/until.js";

const SAVES = { artifacts: ["out"] };
const SHARDS = { ...SAVES, batch: { count: 3 } };
const CI = {
  build: {},
  test: { ...SHARDS, needs: ["build"] },
  report: { needs: ["test:reports"], when: When.ALWAYS },
  ship: { needs: ["build", "test:reports"] },
  smoke: { needs: ["ship"], batch: { count: 1 } },
};
const LATER = new Date(Date.now() + 30 * 86_400_000);

it.each(["pipeline", "batch", "member"])(
  "finishes a pipeline with one retry of its %s, and links old and new",
  async (what) => {
    const rig = await newPipelineRig();
    const old = await rig.submitGraph(CI, { name: "ci" });
    await rig.drain({ "test 1": 3 });
    const member = toMemberId(old.test, 1);
    const id = { pipeline: old.id, batch: old.test, member }[what];
    const retry = await rig.retry(id, { idempotencyKey: "k" });
    expect(retry.made).toEqual(["report", "ship", "smoke", "test"]);
    expect(await rig.retry(id, { idempotencyKey: "k" })).toMatchObject({ id: retry.id, ids: retry.ids });
    expect(await verdictOn(rig.retry(id))).toBe("wrong_state");

    const again = await rig.end("test 1");
    expect(await rig.start()).toEqual(["report", "ship"]);
    expect(rig.running.get("report").spec.needs).toEqual([`${retry.ids.test}:reports`]);
    const ship = rig.running.get("ship");
    expect(ship.spec.needs).toEqual([old.build, `${retry.ids.test}:reports`]);
    expect(await rig.readArtifacts(retry.ids.test, ship)).toEqual([
      toMemberId(old.test, 0),
      again,
      toMemberId(old.test, 2),
    ]);
    expect(await rig.drain()).toEqual(["report", "ship", "smoke 0"]);

    const { pipelineId } = await rig.job(again);
    expect(retry.id).toBe(what === "pipeline" ? pipelineId : retry.ids.test);
    expect(await rig.job(pipelineId)).toMatchObject({
      is: "succeeded",
      name: "ci",
      retryOf: old.id,
      reason: "7 succeeded",
    });
    expect(await rig.job(old.id)).toMatchObject({ is: "failed", exitCode: 3, retriedAs: pipelineId });
    for (const [oldId, newId] of [
      [member, again],
      [old.test, retry.ids.test],
      [old.ship, retry.ids.ship],
    ])
      expect([await rig.job(oldId), await rig.job(newId)]).toMatchObject([{ retriedAs: newId }, { retryOf: oldId }]);
    const { edges } = await rig.admin.jobs.getJobGraph({ id: pipelineId });
    expect(edges).toHaveLength(5);
    expect(edges).toContainEqual(expect.objectContaining({ neededId: retry.ids.test, waiterId: retry.ids.report }));
    await expect(rig.retry(id)).rejects.toThrow(/has succeeded/);
  },
);

it("joins a pipeline that is still live, even before the scheduler has seen the failure", async () => {
  const rig = await newPipelineRig();
  const { id, flaky } = await rig.submitGraph({ slow: {}, flaky: {}, ship: { needs: ["flaky", "slow"] } });
  await expect(rig.retry(id)).rejects.toThrow("nothing to retry yet");
  await rig.end("flaky", 1);
  expect(await rig.retry(flaky)).toMatchObject({ pipelineId: id, made: ["flaky", "ship"] });
  await rig.end("flaky", 1);
  expect(await rig.retry(id)).toMatchObject({ id, attempt: 3, made: ["flaky", "ship"] });
  expect(await rig.drain()).toEqual(["flaky", "ship", "slow"]);
  expect(await rig.job(id)).toMatchObject({ is: "succeeded", reason: "3 succeeded", retriedAs: "" });
  expect(await rig.admin.jobs.deleteJobs({ ids: [id] })).toMatchObject({ deleted: 7, kept: 0 });
});

it("resumes a dependent only once all its needs may succeed, and names the way on until then", async () => {
  const rig = await newPipelineRig();
  const graph = { a: {}, b: {}, both: { needs: ["a", "b"] }, last: { needs: ["both"] } };
  const plain = await rig.submitGraph(graph, null);
  await rig.drain({ a: 1, b: 1 });
  const other = await rig.submitGraph({ elsewhere: { needs: [plain.a] } });
  await expect(rig.retry(plain.last)).rejects.toThrow(
    new RegExp(`"both" .* was canceled; retry what caused that first: muster job retry (${plain.a}|${plain.b})`),
  );
  await expect(rig.retry(other.id)).rejects.toThrow(`retry that first: muster job retry ${plain.a}`);
  expect((await rig.retry(plain.a)).made).toEqual(["a"]);
  expect((await rig.retry(plain.b)).made).toEqual(["b", "both", "last"]);
  await rig.retry(other.id);
  expect(await rig.drain()).toEqual(["a", "b", "both", "elsewhere", "last"]);

  const piped = await rig.submitGraph(graph);
  await rig.admin.jobs.cancelJobs({ ids: [piped.id] });
  await expect(rig.retry(piped.both)).rejects.toThrow(`retry the pipeline: muster job retry ${piped.id}`);
  expect((await rig.retry(piped.id)).made).toEqual(["a", "b", "both", "last"]);
});

it("retries members one by one, even while their batch runs, and never one that has succeeded since", async () => {
  const rig = await newPipelineRig();
  const ids = await rig.submitGraph({ test: SHARDS }, null);
  const [zero, one, two] = [0, 1, 2].map((index) => toMemberId(ids.test, index));
  await rig.end("test 0", 1);
  const { follower } = await rig.submitGraph({ follower: { needs: [zero] } }, null);
  const partial = await rig.retry(zero);
  expect([partial.made, partial.inheritedMembers]).toEqual([["follower", "test"], 2]);
  const zeroAgain = await rig.end("test 0");
  expect((await rig.job(partial.ids.follower)).retryOf).toBe(follower);
  const late = await rig.submit({ needs: [partial.id] });
  await expect(rig.retry(partial.id)).rejects.toThrow("still under way");
  expect(await rig.drain({ "test 1": 1 })).toEqual(["follower", "test 1", "test 2"]);
  expect((await rig.job(late)).is).toBe("canceled");
  await expect(rig.submit({ needs: [partial.id] })).rejects.toThrow(`retry the rest: muster job retry ${partial.id}`);
  await rig.admin.jobs.deleteJobs({ ids: [late] });

  await expect(rig.retry(zero)).rejects.toThrow(`has succeeded since, as ${zeroAgain}`);
  const rest = await rig.retry(ids.test);
  expect(await rig.drain()).toEqual(["test 1"]);
  expect(await rig.readArtifacts(rest.id)).toEqual([zeroAgain, toMemberId(rest.id, 1), two]);
  expect(await rig.readArtifacts(ids.test)).toEqual([zero, one, two]);

  const next = await rig.submitGraph({ test: SHARDS, ship: { needs: ["test"] } });
  await rig.drain({ "test 1": 1, "test 2": 1 });
  const { leftBehind } = await rig.admin.jobs.retryJob({ id: toMemberId(next.test, 2) });
  expect(leftBehind).toMatchObject([{ name: "ship", reason: expect.stringContaining(`muster job retry ${next.id}`) }]);
  expect(await rig.drain()).toEqual(["test 2"]);
  const { id } = await rig.retry(next.id);
  expect(await rig.drain()).toEqual(["ship", "test 1"]);
  expect(await rig.job(id)).toMatchObject({ is: "succeeded", reason: "4 succeeded" });

  const rolling = await rig.submitGraph({ roll: { batch: { count: 2, maxParallel: 1 } } }, null);
  await rig.retry(await rig.end("roll 0", 1));
  expect([await rig.start(), (await rig.job(rolling.roll)).is]).toEqual([["roll 1"], "running"]);
});

const AWAITED = {
  test: SHARDS,
  report: { needs: ["test:in"], when: When.ALWAYS },
  ship: { needs: ["test:in"] },
};

it.each([
  ["before its sibling", ["test 0", "test 1", "test 2"]],
  ["after its sibling", ["test 2", "test 0", "test 1"]],
  ["around its sibling", ["test 1", "test 2", "test 0"]],
])("finishes a live pipeline whose shards are retried one by one, and end %s", async (_, order) => {
  const rig = await newPipelineRig();
  const ids = await rig.submitGraph(AWAITED);
  await rig.retry(await rig.end("test 0", 1));
  const last = await rig.retry(await rig.end("test 1", 1));
  const ended: string[] = [];
  for (const [done, label] of order.entries()) {
    expect(await rig.start()).toEqual(order.slice(done).sort());
    ended[Number(label.at(-1))] = await rig.end(label);
  }
  expect(await rig.start()).toEqual(["report", "ship"]);
  expect(await rig.listStates(ids.id)).toEqual({ test: "succeeded", report: "running", ship: "running" });
  const ship = rig.running.get("ship");
  expect(ship.spec.needs).toEqual([`${last.id}:in`]);
  expect(await rig.readArtifacts(last.id, ship)).toEqual(ended);
  await rig.drain();
  expect(await rig.job(ids.id)).toMatchObject({ is: "succeeded", reason: "5 succeeded", retriedAs: "" });
});

it.each(["test 0", "test 1"])("ships nothing if %s fails after a shard's early retry", async (failing) => {
  const rig = await newPipelineRig();
  const ids = await rig.submitGraph(AWAITED);
  await rig.retry(await rig.end("test 0", 1));
  expect(await rig.drain({ [failing]: 4 })).toEqual(["report", "test 0", "test 1", "test 2"]);
  expect((await rig.job(ids.id)).is).toBe("failed");
  const { id } = await rig.retry(ids.id);
  expect(await rig.drain()).toEqual(["report", "ship", failing]);
  expect(await rig.job(id)).toMatchObject({ is: "succeeded", reason: "5 succeeded" });
});

it.each([0, 1])("resumes an ended pipeline shard by shard, and goes by the slower one's exit with %i", async (code) => {
  const rig = await newPipelineRig();
  const ids = await rig.submitGraph({ test: SHARDS, ship: { needs: ["test"] } });
  await rig.drain({ "test 0": 1, "test 1": 1 });
  await rig.retry(toMemberId(ids.test, 0));
  const { pipelineId, made } = await rig.retry(toMemberId(ids.test, 1));
  expect(made).toEqual(["ship", "test"]);
  await rig.end("test 1");
  expect(await rig.start()).toEqual(["test 0"]);
  expect(await rig.drain({ "test 0": code })).toEqual(code ? ["test 0"] : ["ship", "test 0"]);
  expect((await rig.job(pipelineId)).is).toBe(code ? "failed" : "succeeded");
});

it("makes a report anew whether it has succeeded, failed or still runs, and names what used the old one", async () => {
  const rig = await newPipelineRig();
  const always = { needs: ["test"], when: When.ALWAYS };
  const ids = await rig.submitGraph({
    test: {},
    done: always,
    broken: { ...always, batch: { count: 2 } },
    slow: always,
    publish: { needs: ["done"] },
    gated: { needs: ["done"], approve: true },
  });
  await rig.end("test", 1);
  for (const label of ["done", "publish", "broken 0"]) await rig.end(label);
  await rig.end("broken 1", 1);
  const request = { id: ids.test, idempotencyKey: "k" };
  const { jobs, leftBehind } = await rig.admin.jobs.retryJob(request);
  expect(jobs.map(({ name }) => name)).toEqual(["test", "done", "broken", "slow"]);
  expect(leftBehind).toMatchObject([{ id: ids.publish, reason: expect.stringContaining("with the earlier report") }]);
  expect((await rig.admin.jobs.retryJob(request)).leftBehind).toEqual(leftBehind);
  expect((await rig.job(ids.gated)).spec?.needs).toEqual([jobs[1].id]);
  await rig.end("slow");
  await rig.admin.jobs.approveJob({ id: ids.gated });
  expect(await rig.drain()).toEqual(["broken 0", "broken 1", "done", "gated", "slow", "test"]);
  expect(await rig.job(ids.id)).toMatchObject({ is: "succeeded", reason: "7 succeeded" });
});

it("has blocked jobs wait for the retry, and a handler that has run be there for the next failure", async () => {
  const rig = await newPipelineRig();
  const needs = ["test:in", "slow"];
  const ids = await rig.submitGraph({
    test: {},
    slow: {},
    report: { needs, when: When.ALWAYS },
    page: { needs, when: When.FAILURE },
    undo: { needs: ["test"], when: When.FAILURE, batch: { count: 1 } },
  });
  await rig.end("test", 1);
  await rig.end("undo 0");
  const second = await rig.retry(ids.test);
  await rig.end("test", 1);
  await rig.end("undo 0");
  const third = await rig.retry(ids.test);
  await rig.end("slow");
  expect(await rig.start()).toEqual(["test"]);
  expect((await rig.job(ids.report)).spec?.needs).toEqual([`${third.id}:in`, ids.slow]);
  expect(await rig.drain()).toEqual(["report", "test"]);
  expect(await rig.job(ids.id)).toMatchObject({ is: "succeeded", reason: "3 succeeded, 2 skipped" });
  expect(second.made).toEqual(["test", "undo"]);
});

it("holds no pipeline while it waits for the scheduler, which may need that one", async () => {
  const rig = await newPipelineRig();
  const ids = await rig.submitGraph({ test: {}, slow: {}, report: { needs: ["test", "slow"], when: When.ALWAYS } });
  await rig.end("test", 1);
  await rig.schedule();
  const waiters = sql`
    select 1 from pg_locks where locktype = 'advisory' and pg_backend_pid() = any(pg_blocking_pids(pid))`;
  const { retrying } = await rig.db.transaction(
    async (tx) => {
      const retrying = rig.retry(ids.test);
      await until("the retry waits for the lock", async () => (await tx.rows(waiters)).length > 0);
      await tx.rows(sql`select from pipelines for no key update nowait`);
      return { retrying };
    },
    { lock: NEEDS_LOCK },
  );
  const { id } = await retrying;
  expect((await rig.job(ids.report)).spec?.needs).toEqual([id, ids.slow]);
});

it("keeps an old batch, and its artifacts from other readers, for as long as its retry stands for it", async () => {
  const rig = await newPipelineRig();
  const { jobs, pools } = rig.admin;
  const { test } = await rig.submitGraph({ test: SHARDS }, null);
  await rig.drain({ "test 0": 1 });
  const { id } = await rig.retry(test);
  await rig.submitGraph({ stranger: {}, waiter: { needs: [id], approve: true } }, null);
  await rig.end("test 0");
  await pools.createPool({ name: "other" });
  for (const { files } of [rig.running.get("stranger"), await rig.user("viewer", ["other"])])
    expect(await verdictOn(all(files.readArtifacts({ jobId: toMemberId(test, 1), attempt: 1 })))).toBe("not_found");
  await expect(jobs.deleteJobs({ ids: [test] })).rejects.toThrow(`its retry ${id}`);
  for (const _ of "12") await expireOnce(rig.context, LATER);
  await collectOnce(rig.db, LATER);
  expect(await rig.readArtifacts(id)).toHaveLength(3);

  await jobs.cancelJobs({ ids: (await jobs.listJobs({ name: "waiter" })).jobs.map((job) => job.id) });
  expect(await jobs.deleteJobs({ olderThan: {} })).toMatchObject({ deleted: 3, kept: 0 });
  await collectOnce(rig.db, LATER);
  expect(await rig.db.rows(sql`select from blobs union all select from needs`)).toEqual([]);

  const damaged = await rig.submitGraph({ test: SHARDS }, null);
  await rig.drain({ "test 0": 1 });
  await rig.db.rows(sql`delete from jobs where id = ${toMemberId(damaged.test, 2)}`);
  await expect(rig.retry(damaged.test)).rejects.toThrow("passed retention");
});

it("changes only what went wrong, and gives the last saved artifacts only to a retry that asks", async () => {
  const rig = await newPipelineRig();
  const train = { ...SAVES, resources: { gpu: 1, licence: 0 }, timeout: "1h" };
  const ids = await rig.submitGraph({ train, publish: { needs: ["train"] } });
  await rig.end("train", 1);
  const readEarlier = async () => {
    await rig.start();
    const job = rig.running.get("train");
    return rig.readArtifacts(job.allocation.jobId, job, { earlier: true });
  };
  await rig.retry(ids.train);
  expect(await readEarlier()).toEqual([]);
  const denied = rig.running.get("train").files.readArtifacts({ jobId: ids.train, attempt: 1 });
  expect(await verdictOn(all(denied))).toBe("not_found");
  // This run saves nothing, so the next goes further back.
  await rig.agent.finish(rig.running.get("train").allocation, 1);

  const changed = await rig.retry(ids.id, { resources: { gpu: 4 }, timeout: { seconds: 7200n }, resume: true });
  const readSpec = async (id: string) => (await rig.job(id)).spec;
  expect(await readSpec(changed.ids.train)).toMatchObject({ resources: { gpu: 4 }, timeout: { seconds: 7200n } });
  expect(await readSpec(changed.ids.publish)).toEqual({ ...(await readSpec(ids.publish)), needs: [changed.ids.train] });
  await rig.admin.jobs.deleteJobs({ ids: [ids.id] });
  await expireOnce(rig.context, LATER);
  expect(await readEarlier()).toEqual([ids.train]);

  await rig.drain({ publish: 1 });
  expect((await readSpec((await rig.retry(changed.ids.train, { resume: false })).id)).resume).toBe(false);
  await expect(rig.retry(changed.ids.publish, { resume: true })).rejects.toThrow("this job saves none");
  await expect(rig.retry(changed.ids.publish, { resources: { gpu: 0.5 } })).rejects.toThrow("gpu");
});

it("lets only one of two retries at the same moment through", async () => {
  const rig = await newPipelineRig();
  for (const pipeline of [{}, null]) {
    const { test } = await rig.submitGraph({ test: SHARDS, ship: { needs: ["test"] } }, pipeline);
    await rig.drain({ "test 0": 1 });
    const verdicts = await Promise.all([verdictOn(rig.retry(test)), verdictOn(rig.retry(test))]);
    expect(verdicts.sort()).toEqual(["accepted", "wrong_state"]);
    expect(await rig.drain()).toEqual(["ship", "test 0"]);
  }
});

it("names the dependents that the user may not submit, and lets a failed handler be skipped", async () => {
  const rig = await newPipelineRig();
  await rig.admin.pools.createPool({ name: "other" });
  const needs = ["first"];
  const dependents = { own: { needs }, far: { needs, pool: "other" }, root: { needs, noIsolation: true } };
  const { first } = await rig.submitGraph(
    { first: {}, ...dependents, shell: { needs, interactive: Interactive.PIPE } },
    null,
  );
  await rig.drain({ first: 1 });
  const operator = await rig.user("operator", ["default"]);
  const { jobs, leftBehind } = await operator.jobs.retryJob({ id: first });
  expect(jobs.map(({ name }) => name)).toEqual(["first", "own"]);
  expect(leftBehind).toMatchObject([
    { id: "", name: "", reason: expect.stringContaining("a pool that this token does not reach") },
    { name: "root", reason: expect.stringContaining("role may not submit it") },
    { name: "shell", reason: expect.stringContaining("run it anew with -i") },
  ]);
  await rig.drain();
  const wide = await rig.submitGraph({ first: {}, own: dependents.own, far: dependents.far });
  await rig.drain({ first: 1 });
  expect((await operator.jobs.retryJob({ id: wide.first })).leftBehind[0]).toMatchObject({
    id: wide.own,
    reason: expect.stringContaining("its pipeline uses a pool"),
  });
  await rig.drain();

  const ids = await rig.submitGraph({ first: {}, alarm: { needs, when: When.FAILURE } });
  await rig.drain({ first: 1, alarm: 1 });
  const { pipelineId: id } = await rig.retry(ids.first);
  await rig.drain();
  await expect(rig.retry(ids.alarm)).rejects.toThrow("would be skipped");
  expect(await rig.listStates(id)).toEqual({ first: "succeeded", alarm: "skipped" });
  expect((await rig.job(id)).is).toBe("succeeded");
});
