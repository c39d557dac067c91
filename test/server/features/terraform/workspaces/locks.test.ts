import { expect, it } from "vitest";
import { PlanStatus } from "../../../../../client/index.js";
import { sweepQueues } from "../../../../../server/features/terraform/store/queue-store.js";
import { newLifecycleRig } from "../../../../support/lifecycle-rig.js";
import { addPerson } from "../../../../support/people.js";
import { ADMIN_TOKEN } from "../../../../support/server.js";

it("lets nothing change a workspace that is locked by hand, and tells everyone why", async () => {
  const { rig, admin, agent, plan, planOf, start, submitPlan, submitApply, pushState } = await newLifecycleRig();
  const { terraform } = admin;
  const id = await plan();
  const queued = await submitPlan(admin, { forApply: true });
  const { lock } = await terraform.lockWorkspace({ name: "w", reason: "the migration" });
  expect(lock.reason).toContain('locked by admin, for "the migration"');

  await expect(terraform.lockWorkspace({ name: "w" })).rejects.toThrow("the migration");
  await expect(pushState()).rejects.toThrow("the migration");
  await expect(terraform.deleteWorkspace({ name: "w" })).rejects.toThrow("the migration");
  const request = { method: "LOCK", headers: { authorization: `Bearer ${ADMIN_TOKEN}` }, body: '{"ID": "a"}' };
  expect(await (await fetch(`${rig.url}/terraform/state/w`, request)).json()).toMatchObject({ Info: "the migration" });
  expect(await agent.allocations()).toEqual([]);
  await submitApply(id);
  await expect(start()).rejects.toThrow("refused");
  expect(await planOf(id)).toMatchObject({
    status: PlanStatus.READY,
    abortedApply: { reason: `canceled, because ${lock.reason}` },
  });

  await terraform.unlockWorkspace({ name: "w" });
  await sweepQueues(rig.db);
  expect((await start()).id).toBe(queued);
});

it("lists the plans of every workspace that the caller sees, or only the pending ones", async () => {
  const { rig, admin, plan, apply, submitPlan } = await newLifecycleRig();
  const { terraform } = admin;
  await terraform.createWorkspace({ name: "other" });
  const [stale, applied] = [await plan(), await plan()];
  await apply(applied);
  const [pending, discarded, empty] = [await plan(), await plan(), await plan(admin, {}, { hasChanges: false })];
  await terraform.discardPlan({ id: discarded });
  const elsewhere = await plan(admin, { workspace: "other" });
  const queued = await submitPlan();
  const list = async (request: object, client = admin) =>
    (await client.terraform.listPlans(request)).plans.map(({ id }) => id);

  expect(await list({})).toEqual([queued, elsewhere, empty, discarded, pending, applied, stale]);
  expect(await list({ pending: true })).toEqual([elsewhere, pending]);
  const { nextPageToken } = await terraform.listPlans({ pending: true, pageSize: 1 });
  expect(await list({ pending: true, pageToken: nextPageToken })).toEqual([pending]);
  expect(await list({ pending: true, workspace: "w" })).toEqual([pending]);
  const { client } = await addPerson(rig, "ana", { role: "viewer", workspace: "oth*" });
  expect(await list({}, client)).toEqual([elsewhere]);
});
