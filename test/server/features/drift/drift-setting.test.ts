import { expect, it } from "vitest";
import { fireDueSchedules } from "../../../../server/features/schedules/fire.js";
import { newCloudRig, WORKSPACE } from "../../../support/cloud-rig.js";
import { addPerson } from "../../../support/people.js";

async function newDriftRig() {
  const tf = await newCloudRig({ drift: "@daily" });
  const { admin } = tf;
  return {
    ...tf,
    set: (settings: object, client = admin) =>
      client.terraform.updateWorkspace({ name: "w", settings: { pool: "default", ...settings } }),
    list: async () =>
      (await admin.schedules.listSchedules({})).schedules.map(
        (s) => `${s.name} ${s.cron} ${s.timezone} ${s.createdBy}`,
      ),
  };
}

it("is an ordinary drift schedule, which either side may change", async () => {
  const { rig, admin, set, list, plan, apply, start, finishPlan, newEvents, workspace, call } = await newDriftRig();
  await apply(await plan(admin, { options: { variables: { release: "1" } } }));
  await newEvents();
  await fireDueSchedules(rig.context, new Date(Date.now() + 86_400_000));
  const started = await start();
  expect(started.spec.kind.value.options.variables).toEqual({ release: "1" });
  const id = await finishPlan(started);
  expect(JSON.stringify(await newEvents())).toContain('"drift"');

  await admin.schedules.updateSchedule({ name: "w-drift", cron: "@hourly", timezone: "Europe/Berlin" });
  await call("POST", `${WORKSPACE}/relationships/tags`, { data: [{ type: "tags", attributes: { name: "a" } }] });
  expect(await workspace()).toMatchObject({ settings: { drift: "@hourly", tags: ["a"] }, driftSchedule: "w-drift" });
  await set({ drift: " 0  3 * * * " }, (await addPerson(rig, "ana", { role: "operator", workspace: "w" })).client);
  expect(await list()).toEqual(["w-drift 0 3 * * * Europe/Berlin ana"]);
  await set({});
  expect(await list()).toEqual([]);
  expect((await admin.terraform.listPlans({ pending: true })).plans).toMatchObject([{ id }]);
});

it("follows its workspace to another pool, and goes with it", async () => {
  const { admin, set, list } = await newDriftRig();
  await admin.pools.createPool({ name: "other" });
  expect((await set({ pool: "other", drift: "@weekly" })).workspace.settings.drift).toBe("@weekly");
  expect((await admin.schedules.getSchedule({ name: "w-drift" })).schedule.pools).toEqual(["other"]);
  await admin.terraform.deleteWorkspace({ name: "w" });
  expect(await list()).toEqual([]);
});

it("refuses what cannot be scheduled, and then creates nothing", async () => {
  const { admin, set, list } = await newDriftRig();
  const create = (name: string, drift: string) => admin.terraform.createWorkspace({ name, settings: { drift } });
  await expect(create("a", "daily")).rejects.toThrow('"daily" is no cron expression');
  await expect(set({ drift: "@daily", stateOnly: true })).rejects.toThrow("only stores state");
  const jobs = [{ kind: { case: "command" as const, value: { argv: ["true"] } } }];
  await admin.schedules.createSchedule({ name: "b-drift", cron: "@yearly", jobs });
  await expect(create("b", "@daily")).rejects.toThrow("needs the name b-drift, which another schedule has");
  expect((await admin.terraform.listWorkspaces({})).workspaces.map(({ name }) => name)).toEqual(["w"]);

  for (const end of ["1", "2"]) await create("x".repeat(89) + end, "@daily");
  expect((await list()).filter((line) => /^x{48}-\w{8}-drift /.test(line))).toHaveLength(2);
});
