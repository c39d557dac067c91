import { Readable } from "node:stream";
import { expect, it } from "vitest";
import { PlanStatus } from "../../../../client/index.js";
import { listDuePlanNotices } from "../../../../model/plans.js";
import { fireDueTriggers } from "../../../../server/features/run-triggers/fire.js";
import { restore } from "../../../../server/operations/backups/restore.js";
import { sql } from "../../../../server/platform/db/sql.js";
import { newCloudRig } from "../../../support/cloud-rig.js";
import { addPerson } from "../../../support/people.js";
import { verdictOn } from "../../../support/protocol.js";
import { saveState, stateFile } from "../../../support/terraform-rig.js";
import { until } from "../../../support/until.js";

const PATIENT_MS = 60_000;

/** Each of the workspaces has applied a configuration whose variable `release` is "first", before any is linked. */
async function newChain(links: Record<string, string[]>, settings = {}) {
  const tf = await newCloudRig();
  const { rig, admin, agent, submitApply } = tf;
  const { terraform } = admin;
  const plan = (workspace: string, release = "later") =>
    tf.plan(admin, { workspace, options: { variables: { release } } });
  const applyPlan = async (id: string, outcome = 0) => {
    const applyId = await submitApply(id);
    // Any plan that has been set off is left unstarted.
    const allocation = (await agent.allocations()).find(({ jobId }) => jobId === applyId);
    await agent.start(allocation);
    await agent.finish(allocation, outcome);
    return applyId;
  };
  const link = (name: string, after: string[], client = admin) =>
    client.terraform.updateWorkspace({ name, settings: { pool: "default", after, ...settings } });
  for (const name of Object.keys(links)) {
    await terraform.createWorkspace({ name });
    await applyPlan(await plan(name, "first"));
  }
  for (const [name, after] of Object.entries(links)) await link(name, after);
  const seen = new Set<string>();
  return {
    ...tf,
    link,
    plan,
    planWith: tf.plan,
    applyPlan,
    release: async (workspace: string, outcome = 0) => applyPlan(await plan(workspace), outcome),
    /** Makes a pass on two replicas at once, and returns the workspaces of the plans that this has set off. */
    async fire() {
      await Promise.all([1, 2].map(() => fireDueTriggers({ ...rig.context }, PATIENT_MS)));
      const fresh = (await terraform.listPlans({})).plans.filter((each) => each.afterApplyId && !seen.has(each.id));
      for (const { id } of fresh) seen.add(id);
      return fresh.map(({ workspace }) => workspace).sort();
    },
    notices: async (name: string) => listDuePlanNotices((await terraform.getWorkspace({ name })).workspace).join(),
  };
}

it("plans what a workspace last applied once after each successful apply upstream, and waits for approval", async () => {
  const { admin, fire, release, plan, start, finishPlan, planOf, applyDuePlans } = await newChain({
    net: [],
    app: ["net"],
  });
  await plan("app", "never applied");
  await release("net", 1);
  expect(await fire()).toEqual([]);

  const afterApplyId = await release("net");
  expect([await fire(), await fire()]).toEqual([["app"], []]);
  const started = await start();
  expect(started.spec.kind.value).toMatchObject({ workspace: "app", options: { variables: { release: "first" } } });
  const first = await finishPlan(started);
  await applyDuePlans();
  expect(await planOf(first)).toMatchObject({ status: PlanStatus.READY, afterWorkspace: "net", afterApplyId });
  expect((await admin.terraform.getWorkspace({ name: "net" })).workspace.dependents).toEqual(["app"]);

  await release("net");
  expect(await fire()).toEqual(["app"]);
  expect((await planOf(first)).reason).toContain("a later apply in workspace net has set off plan");
});

it("loses no plan when the transaction that would store it fails", async () => {
  const { rig, fire, release, notices } = await newChain({ net: [], app: ["net"] });
  await release("net");
  await rig.db.rows(sql`alter table plans add constraint broken check (after_apply_id is null)`);
  expect(await fire()).toEqual([]);
  expect(await notices("app")).toContain("the server failed at it");
  await rig.db.rows(sql`alter table plans drop constraint broken`);
  await rig.db.rows(sql`update run_triggers set retry_at = now()`);
  expect([await fire(), await notices("app")]).toEqual([["app"], ""]);
});

it("plans the foot of a diamond once when both of its sides are applied together", async () => {
  const chain = await newChain({ top: [], left: ["top"], right: ["top"], foot: ["left", "right"] });
  const { agent, fire, release, start, finishPlan, submitApply, notices } = chain;
  await release("top");
  expect(await fire()).toEqual(["left", "right"]);
  const plans = [await finishPlan(await start()), await finishPlan(await start())];
  for (const id of plans) await submitApply(id);
  const applies = [await start(), await start()];
  await agent.finish(applies[0].allocation, 0);
  expect(await fire()).toEqual([]);
  expect(await notices("foot")).toContain("waits for a run in a workspace that it comes after");
  await agent.finish(applies[1].allocation, 0);
  expect([await fire(), await fire()]).toEqual([["foot"], []]);
});

it("applies all the way down a diamond, and plans each workspace once", async () => {
  const links = { top: [], left: ["top"], right: ["top"], deep: ["right"], foot: ["top", "left", "deep"] };
  const { admin, agent, fire, release, start, finishPlan, applyDuePlans, link } = await newChain(links, {
    autoApply: true,
  });
  await release("top");
  const order: string[] = [];
  for (let step = 0; step < 8; step++) {
    order.push(...(await fire()));
    await applyDuePlans();
    const started = await start();
    await (started.spec.kind.value.planId ? agent.finish(started.allocation, 0) : finishPlan(started));
  }
  expect([order, await fire()]).toEqual([["left", "right", "deep", "foot"], []]);
  expect((await admin.terraform.listPlans({ workspace: "foot" })).plans[0].status).toBe(PlanStatus.APPLIED);

  await link("foot", []);
  await release("right");
  expect(await fire()).toEqual(["deep"]);
  await admin.terraform.updateWorkspace({ name: "deep", settings: { after: ["right"] } });
  const id = await finishPlan(await start());
  await applyDuePlans();
  expect((await admin.terraform.listPlans({ pending: true })).plans).toMatchObject([{ id }]);
});

it("plans other workspaces while the configuration of one is slow to fetch", async () => {
  const { rig, admin, release } = await newChain({ net: [], a: ["net"], b: ["net"] });
  await release("net");
  let fetches = 0;
  const preparePlan = async (_, { name }) => (name === "a" ? new Promise<never>(() => fetches++) : undefined);
  const context = { ...rig.context, workspaceExtensions: [...rig.context.workspaceExtensions, { preparePlan }] };
  await until("b has a plan", async () => {
    await fireDueTriggers(context, 10);
    return (await admin.terraform.listPlans({ workspace: "b" })).plans[0].afterApplyId;
  });
  expect(fetches).toBe(1);
});

it("adds no plan while the one before has yet to start", async () => {
  const { admin, fire, plan, applyPlan } = await newChain({ a: [], b: [], app: ["a", "b"] });
  const [first, second] = [await plan("a"), await plan("b")];
  await applyPlan(first);
  expect(await fire()).toEqual(["app"]);
  await applyPlan(second);
  expect(await fire()).toEqual([]);
  expect((await admin.terraform.getWorkspace({ name: "app" })).workspace.duePlans).toEqual([]);
});

it("never plans a configuration that a newer apply has replaced, and waits out a lock", async () => {
  const { admin, agent, fire, release, plan, start, finishPlan, submitApply, applyPlan, planOf, notices } =
    await newChain({ net: [], app: ["net"] });
  const newer = await plan("app", "second");
  await release("net");
  await admin.terraform.lockWorkspace({ name: "app" });
  expect([await fire(), await notices("app")]).toEqual([
    [],
    expect.stringContaining("until the workspace is unlocked"),
  ]);
  await admin.terraform.unlockWorkspace({ name: "app" });
  await submitApply(newer);
  expect(await fire()).toEqual([]);
  await agent.finish((await start()).allocation, 0);
  expect(await fire()).toEqual(["app"]);
  const started = await start();
  expect(started.spec.kind.value.options.variables).toEqual({ release: "second" });
  await finishPlan(started);

  const third = await plan("app", "third");
  await release("net");
  await fire();
  const [{ id }] = (await admin.terraform.listPlans({ workspace: "app" })).plans;
  await applyPlan(third);
  await expect(start()).rejects.toThrow("refused");
  expect((await planOf(id)).reason).toContain("a configuration that is no longer its workspace's latest");
  expect(await fire()).toEqual(["app"]);
  expect((await start()).spec.kind.value.options.variables).toEqual({ release: "third" });
});

it("plans again when its plan goes stale unapplied, but not for ever, nor after a discard or a restore", async () => {
  const { rig, admin, fire, release, start, finishPlan } = await newChain({ net: [], app: ["net"] });
  let changes = 0;
  const planAndSpoil = async (isDiscarded = false) => {
    const id = await finishPlan(await start());
    if (isDiscarded) await admin.terraform.discardPlan({ id });
    await admin.terraform.updateWorkspace({ name: "app", settings: { after: ["net"], env: { A: `${++changes}` } } });
    return fire();
  };
  await release("net");
  await fire();
  expect([await planAndSpoil(), await planAndSpoil(), await planAndSpoil()]).toEqual([["app"], ["app"], []]);
  await release("net");
  await fire();
  expect(await planAndSpoil(true)).toEqual([]);

  await release("net");
  await fire();
  await finishPlan(await start());
  const parts: Uint8Array[] = [];
  for await (const { chunk } of admin.backups.backup({})) parts.push(chunk);
  await restore(rig.db, Readable.from(parts), true);
  expect(await fire()).toEqual([]);
});

it.each(["--target", "pushed"])("applies nothing by itself from a doubtful configuration: %s", async (cause) => {
  const chain = await newChain({ net: [], app: ["net"] }, { autoApply: true });
  const { admin, fire, release, start, finishPlan, applyPlan, applyDuePlans, planOf, planWith } = chain;
  if (cause === "pushed") await saveState(admin, stateFile(1), { workspace: "app" });
  else await applyPlan(await planWith(admin, { workspace: "app", options: { targets: ["a.b"] } }));
  await release("net");
  await fire();
  const id = await finishPlan(await start());
  await applyDuePlans();
  expect(await planOf(id)).toMatchObject({ status: PlanStatus.READY, reason: expect.stringContaining(cause) });
});

it("keeps a link with its owner through a refusal that is not about them", async () => {
  const { rig, admin, link, fire, release, plan, applyPlan, notices } = await newChain({ net: [] });
  await admin.terraform.createWorkspace({ name: "app" });
  await link("app", ["net"], (await addPerson(rig, "ana", { role: "operator" })).client);
  await release("net");
  expect([await fire(), await fire(), await notices("app")]).toEqual([
    [],
    [],
    expect.stringContaining("nothing has been"),
  ]);
  await link("app", ["net"]);
  await applyPlan(await plan("app"));
  await rig.db.rows(sql`update run_triggers set retry_at = now()`);
  expect(await fire()).toEqual(["app"]);
  expect((await admin.terraform.listPlans({ workspace: "app" })).plans[0].plannedBy).toBe("ana");
});

it("refuses a cycle, also between two changes at once", async () => {
  const { admin, link } = await newChain({ a: [], b: ["a"], c: ["b"] });
  await expect(link("a", ["a"])).rejects.toThrow("cannot come after itself");
  await expect(link("a", ["c"])).rejects.toThrow("cycle: a after c after b after a;");
  await expect(link("a", ["typo"])).rejects.toThrow('no workspace "typo" for a to come after');
  await admin.terraform.createWorkspace({ name: "local", settings: { stateOnly: true } });
  await expect(link("a", ["local"])).rejects.toThrow("no applies to come after");
  for (let round = 0; round < 5; round++) {
    for (const name of ["b", "c"]) await link(name, []);
    const verdicts = await Promise.all([link("b", ["c"]), link("c", ["b"])].map(verdictOn));
    expect(verdicts.sort()).toEqual(["accepted", "invalid"]);
  }
});

it("plans as whoever made the link, while they still may, and lets another take it over", async () => {
  const { rig, admin, link, fire, release, notices } = await newChain({ net: [], app: [], hidden: ["app"] });
  const ana = await addPerson(rig, "ana", { role: "operator", workspace: "app" }, { role: "viewer", workspace: "net" });
  await expect(link("app", ["hidden"], ana.client)).rejects.toThrow('no workspace "hidden"');
  expect(await verdictOn(link("net", ["app"], ana.client))).toBe("forbidden");
  expect((await link("app", ["net"], ana.client)).workspace.dependents).toEqual([]);
  await link("app", ["net"]);
  await release("net");
  await fire();
  const findLatest = async () => (await admin.terraform.listPlans({ workspace: "app" })).plans[0];
  expect((await findLatest()).plannedBy).toBe("ana");
  await admin.jobs.cancelJobs({ ids: [(await findLatest()).id] });

  await rig.db.rows(sql`delete from grants where workspace = 'net'`);
  await release("net");
  expect(await fire()).toEqual([]);
  expect(await notices("app")).toMatch(/ana, who linked the two, no longer .*workspace set app --after net$/);
  await link("app", ["net"]);
  expect(await fire()).toEqual(["app"]);
  expect((await findLatest()).plannedBy).toBe("admin");
});

it("forgets a link with either workspace, so that a namesake sets nothing off", async () => {
  const { admin, fire, release } = await newChain({ net: [], app: ["net"] });
  await admin.terraform.deleteWorkspace({ name: "net" });
  await admin.terraform.createWorkspace({ name: "net" });
  await release("net");
  expect(await fire()).toEqual([]);
  expect((await admin.terraform.getWorkspace({ name: "app" })).workspace.settings.after).toEqual([]);
});
