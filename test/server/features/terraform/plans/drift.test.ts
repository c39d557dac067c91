import { Readable } from "node:stream";
import { expect, it } from "vitest";
import { PlanStatus } from "../../../../../client/index.js";
import { listDriftProblems } from "../../../../../model/plans.js";
import { collectOnce } from "../../../../../server/base/blobs/collect.js";
import { fireDueSchedules } from "../../../../../server/features/schedules/fire.js";
import { restore } from "../../../../../server/operations/backups/restore.js";
import { expireOnce } from "../../../../../server/operations/retention/pass.js";
import { sql } from "../../../../../server/platform/db/sql.js";
import { makeTree } from "../../../../support/files.js";
import { newLifecycleRig, savePlan } from "../../../../support/lifecycle-rig.js";
import { verdictOn } from "../../../../support/protocol.js";

const DAY_MS = 86_400_000;
const IN_SYNC = { add: 0, hasChanges: false };

/** Each configuration has a file and a variable that name it. The schedule's own is "scheduled". */
async function newDriftRig() {
  const tf = await newLifecycleRig();
  const { rig, admin, start, finishPlan, submitPlan } = tf;
  const names = new Map<string, string>();
  const upload = async (name: string, pool = "") => {
    const [inputs] = await admin.uploadInputs([{ pool, paths: [makeTree(rig.lab, { "main.tf": `# ${name}` })] }]);
    names.set(inputs[0], name);
    return inputs;
  };
  const value = { workspace: "w", options: { variables: { name: "scheduled" } } };
  const jobs = [{ kind: { case: "terraform" as const, value }, inputs: await upload("scheduled") }];
  await admin.schedules.createSchedule({ name: "drift", cron: "@daily", allowOverlap: true, jobs });
  let days = 0;
  const tick = async () => {
    await fireDueSchedules(rig.context, new Date(Date.now() + ++days * DAY_MS));
    return (await admin.schedules.getSchedule({ name: "drift" })).schedule;
  };
  const describe = ({ spec }) =>
    `${names.get(spec.inputs[0])} files, ${spec.kind.value.options.variables.name} variables`;
  return {
    ...tf,
    upload,
    tick,
    describe,
    async planRelease(name: string, options = {}, found = {}, client = admin) {
      const [inputs] = await client.uploadInputs([{ paths: [makeTree(rig.lab, { "main.tf": `# ${name}` })] }]);
      names.set(inputs[0], name);
      await submitPlan(client, { options: { variables: { name }, ...options } }, { inputs });
      return finishPlan(await start(), found);
    },
    /** What a tick plans, or why it plans nothing. */
    async check(found = {}) {
      const reason = (await tick())?.lastTick?.reason;
      if (reason) return { what: reason };
      const started = await start();
      return { id: await finishPlan(started, found), what: describe(started), spec: started.spec };
    },
  };
}

it("plans the last applied files and variables with the present settings, even after retention", async () => {
  const { rig, admin, apply, check, planRelease } = await newDriftRig();
  expect((await check()).what).toBe("scheduled files, scheduled variables");
  await apply(await planRelease("one"));
  const last = await apply(await planRelease("two", { targets: ["a.b"], replace: ["a.b"] }));
  await planRelease("unapplied");
  await planRelease("same", {}, IN_SYNC);
  await admin.terraform.updateWorkspace({ name: "w", settings: { env: { REGION: "new" } } });

  const expire = async () => {
    const later = new Date(Date.now() + 30 * DAY_MS);
    while (await expireOnce(rig.context, later));
    while (await collectOnce(rig.db, later));
    const count = sql`select (select count(*) from specs) as specs, (select count(*) from blobs) as blobs`;
    return (await rig.db.rows(count))[0];
  };
  // These are the schedule's and the last apply's.
  expect(await expire()).toEqual({ specs: 2, blobs: 2 });
  expect(await verdictOn(admin.jobs.getJob({ id: last.id }))).toBe("not_found");
  expect(await check()).toMatchObject({
    what: "two files, two variables",
    spec: { env: { REGION: "new" }, kind: { value: { options: { targets: [], replace: [] } } } },
  });
  await apply(await planRelease("three"));
  expect(await expire()).toEqual({ specs: 2, blobs: 2 });
  await admin.terraform.deleteWorkspace({ name: "w", force: true });
  expect(await expire()).toEqual({ specs: 1, blobs: 0 });
  await admin.terraform.undeleteWorkspace({ name: "w" });
  expect((await check()).what).toContain("went when it was deleted");
});

it("refuses ticks while no configuration matches the real resources", async () => {
  const { rig, apply, check, planRelease } = await newDriftRig();
  await apply(await planRelease("one"));
  const { id } = await apply(await planRelease("two"), 1);
  expect((await check()).what).toContain(`its last apply, ${id}, did not finish; apply one, or plan one that has no`);
  await planRelease("partial", { targets: ["a.b"] }, IN_SYNC);
  await planRelease("a planner's", {}, IN_SYNC, await rig.user("planner"));
  expect((await check()).what).toContain("did not finish");
  await planRelease("one", {}, IN_SYNC);
  expect((await check()).what).toBe("one files, one variables");

  await apply(await planRelease("one", { destroy: true, targets: ["a.b"] }));
  expect((await check()).spec.kind.value.options).toMatchObject({ destroy: false, targets: [] });
  await apply(await planRelease("one", { destroy: true }));
  expect((await check()).what).toContain("its last apply destroyed everything");
});

it("marks a plan stale if it would destroy resources from a pushed state", async () => {
  const { apply, check, newEvents, planOf, planRelease, pushState, awaitingApproval } = await newDriftRig();
  await apply(await planRelease("one"));
  await pushState();
  await newEvents();
  expect((await planOf((await check({ destroy: 1 })).id))?.reason).toContain("a state that was pushed");
  expect([await newEvents(), await awaitingApproval()]).toEqual([[], []]);
  const { id: harmless } = await check();
  expect([await newEvents(), await awaitingApproval()]).toMatchObject([[{ type: "drift" }], [harmless]]);

  await planRelease("imported", {}, IN_SYNC);
  const { id, what } = await check({ destroy: 1 });
  expect([what, await awaitingApproval()]).toEqual(["imported files, imported variables", [id]]);
});

it("never plans a configuration that a newer apply has superseded", async () => {
  const tf = await newDriftRig();
  const { rig, admin, agent, apply, check, describe, planOf, planRelease, start, submitApply, tick } = tf;
  await apply(await planRelease("one"));
  const { id: old } = await check();
  await submitApply(await planRelease("two"));
  const applying = await start();
  await tick();
  await expect(start()).rejects.toThrow(`locked by apply ${applying.id}`);
  const [queued] = (await tick()).lastJobIds;
  // This apply leaves the state's version as it was.
  await agent.finish(applying.allocation, 0);
  await expect(start()).rejects.toThrow("no longer its workspace's latest");
  expect([(await rig.job(queued)).is, (await planOf(old))?.status]).toEqual(["canceled", PlanStatus.STALE]);

  await admin.jobs.retryJob({ id: old });
  expect(describe(await start())).toBe("two files, two variables");
});

it("stays a drift check when its times or its job are changed, and when it is run by hand", async () => {
  const { admin, apply, planRelease, planOf, start, describe } = await newDriftRig();
  await apply(await planRelease("one"));
  await admin.schedules.updateSchedule({ name: "drift", cron: "@weekly" });
  const kind = { case: "terraform" as const, value: { workspace: "w" } };
  await admin.schedules.updateSchedule({ name: "drift", jobs: [{ kind }] });
  await admin.schedules.runSchedule({ name: "drift" });
  const started = await start();
  expect([describe(started), (await planOf(started.id))?.schedule]).toEqual(["one files, one variables", "drift"]);
});

it("follows a workspace to another pool, once it has a configuration there", async () => {
  const { rig, admin, apply, check, planRelease, submitPlan, tick, upload, describe } = await newDriftRig();
  await apply(await planRelease("one"));
  await admin.pools.createPool({ name: "other" });
  await admin.terraform.updateWorkspace({ name: "w", settings: { pool: "other" } });
  const { schedule } = await admin.schedules.getSchedule({ name: "drift" });
  expect(schedule).toMatchObject({ pools: ["other"], jobs: [{ pool: "other", inputs: [] }] });
  expect((await check()).what).toContain("it has moved to another pool");

  const agent = await rig.agent({ pool: "other" });
  await submitPlan(admin, { options: { variables: { name: "moved" } } }, { inputs: await upload("moved", "other") });
  const { allocation, grant } = await agent.take();
  await savePlan(rig.clientFor(grant.jobToken), IN_SYNC);
  await agent.finish(allocation, 0);
  await tick();
  expect(describe((await agent.take()).grant)).toBe("moved files, moved variables");
});

it("trusts neither a plan nor the last configuration once an agent reports an unknown apply", async () => {
  const { rig, admin, agent, check, newEvents, planOf, planRelease } = await newDriftRig();
  const id = await planRelease("one", { ownBackend: true });
  await rig.clientFor(agent.secret).terraform.recoverState({ workspace: "w", jobId: "job_unknown" });
  expect((await newEvents()).at(-1)).toMatchObject({ type: "held", data: { id: "job_unknown", workspace: "w" } });
  await admin.terraform.unlockWorkspace({ name: "w" });
  expect((await planOf(id))?.status).toBe(PlanStatus.STALE);
  expect((await check()).what).toContain("job_unknown, is not on record");
});

it("shows on the workspace that a tick was refused, or that its plan was stale from the start", async () => {
  const { admin, apply, check, planRelease, pushState, workspace } = await newDriftRig();
  const problems = async () => listDriftProblems(await workspace());
  await admin.terraform.createWorkspace({ name: "another" });
  await apply(await planRelease("one"), 1);
  await check();
  expect(await problems()).toEqual([expect.stringMatching(/^schedule drift made no plan .* did not finish/)]);
  expect((await admin.terraform.getWorkspace({ name: "another" })).workspace?.refusedTicks).toEqual([]);

  await apply(await planRelease("two"));
  await check();
  expect(await problems()).toEqual([]);
  await pushState();
  await check({ destroy: 1 });
  expect(await problems()).toEqual([expect.stringMatching(/^the plan of schedule drift .* a state that was pushed/)]);
});

it("does not plan a backup's configuration against a state that another backend holds", async () => {
  const { rig, admin, agent, check, planRelease, start, submitApply } = await newDriftRig();
  const release = async (name: string) => {
    await submitApply(await planRelease(name, { ownBackend: true }));
    await agent.finish((await start()).allocation, 0);
  };
  await release("one");
  const parts: Uint8Array[] = [];
  for await (const { chunk } of admin.backups.backup({})) parts.push(chunk);
  await release("two");
  await restore(rig.db, Readable.from(parts), true);
  expect((await check()).what).toContain("restored from a backup, which may lack its last apply");
});
