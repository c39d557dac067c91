import { Readable } from "node:stream";
import { expect, it } from "vitest";
import { PlanStatus } from "../../../../client/index.js";
import { restore } from "../../../../server/operations/backups/restore.js";
import { sql } from "../../../../server/platform/db/sql.js";
import { newCloudRig, WORKSPACE } from "../../../support/cloud-rig.js";
import { addPerson } from "../../../support/people.js";
import { verdictOn } from "../../../support/protocol.js";
import { saveState, stateFile } from "../../../support/terraform-rig.js";

const use = (variable: string, name = variable) => ({ variable, name });

async function newSetRig(settings = {}) {
  const tf = await newCloudRig(settings);
  const { admin } = tf;
  await admin.secrets.setSecret({ name: "KEY", value: Buffer.from("hunter2-first") });
  return {
    ...tf,
    create: (name: string, workspacePatterns: string[], values = {}, more = {}, client = admin) =>
      client.variableSets.createVariableSet({ variableSet: { name, workspacePatterns, values, ...more } }),
    update: (name: string, workspacePatterns: string[], values = {}, more = {}, client = admin) =>
      client.variableSets.updateVariableSet({ variableSet: { name, workspacePatterns, values, ...more } }),
    usedBy: async (name: string) => (await admin.variableSets.getVariableSet({ name })).variableSet.usedBy,
  };
}

it("gives a plan what its workspace does not set in any way, from the CLI, a schedule or a cloud block", async () => {
  const tf = await newSetRig({ engine: { variables: { own: "w", secret: "w" } }, env: { TF_VAR_byEnv: "w", A: "w" } });
  const { admin, create, submitPlan, start, finishPlan, apply, call } = tf;
  await create("first", ["w*"], {
    variables: { own: "[1]", byEnv: "set", zones: "[2]" },
    hclVariables: ["own", "zones"],
    env: { A: "set", B: "set" },
  });
  await create("second", ["x", "*"], { secrets: [use("TF_VAR_secret", "KEY"), use("KEY")], identities: { ID: "sts" } });
  await create("unmatched", ["w-*"], { env: { C: "set" } });
  await admin.pools.createPool({ name: "other" });
  await create("foreign", ["*"], { env: { B: "foreign", D: "foreign" } }, { pool: "other" });
  const pick = ({ spec: { env, secrets, identities, kind } }) => {
    const { variables, hclVariables } = kind.value.engine;
    return { variables, hclVariables, env, secrets: secrets.map(({ variable }) => variable), identities };
  };
  const expected = {
    variables: { own: "w", secret: "w", zones: "[2]" },
    hclVariables: ["zones"],
    env: { TF_VAR_byEnv: "w", A: "w", B: "set" },
    secrets: ["KEY"],
    identities: { ID: "sts" },
  };

  await submitPlan();
  const planned = await start();
  expect(pick(planned)).toEqual(expected);
  expect(pick(await apply(await finishPlan(planned)))).toEqual(expected);

  const jobs = [{ kind: { case: "terraform" as const, value: { workspace: "w" } } }];
  await admin.schedules.createSchedule({ name: "drift", cron: "@daily", jobs });
  await admin.schedules.runSchedule({ name: "drift" });
  expect(pick(await start())).toEqual(expected);

  await tf.requestRun(await tf.upload(), { "plan-only": true });
  expect(pick(await start())).toEqual(expected);
  const listed = (await call("GET", `${WORKSPACE}/vars`)).data.map(({ attributes }) => attributes);
  expect(listed).toContainEqual({ key: "zones", value: "[2]", category: "terraform", hcl: true, sensitive: false });
});

it("makes stale exactly the plans whose variables a change has changed", async () => {
  const { admin, create, update, plan, planOf, submitApply } = await newSetRig({ env: { OWN: "w" } });
  await create("s", ["w"], { env: { A: "1", OWN: "1" } });
  const first = await plan();
  await update("s", ["w", "x"], { env: { A: "1", OWN: "2" } }, { description: "new" });
  await create("elsewhere", ["x"], { env: { B: "1" } });
  expect((await planOf(first)).status).toBe(PlanStatus.READY);

  const changes = [
    () => update("s", ["w"], { env: { A: "2" } }),
    () => update("elsewhere", ["w"], { secrets: [use("KEY")] }),
    () => admin.secrets.setSecret({ name: "KEY", value: Buffer.from("hunter2-second") }),
    () => update("elsewhere", ["x"], { secrets: [use("KEY")] }),
    () => admin.variableSets.deleteVariableSet({ name: "s", force: true }),
  ];
  for (const change of changes) {
    const id = await plan();
    await change();
    await expect(submitApply(id)).rejects.toThrow(/stale: (variable set \w+|secret KEY) has changed/);
  }
});

it("refuses two sets with one variable for a workspace, however they would come to meet", async () => {
  const { admin, create, update, usedBy } = await newSetRig();
  const { terraform } = admin;
  const conflict = (name: string) => new RegExp(`sets \\w+ and \\w+ would both give workspace ${name} the variable`);
  await create("prod", ["prod-*", "w"], { variables: { region: "a" } });
  await expect(create("all", ["*"], { env: { TF_VAR_region: "b" } })).rejects.toThrow(conflict("w"));
  await create("eu", ["*-eu"], { secrets: [use("TF_VAR_region", "KEY")] });
  await expect(update("eu", ["w"], { variables: { region: "a" } })).rejects.toThrow(conflict("w"));
  await expect(terraform.createWorkspace({ name: "prod-eu" })).rejects.toThrow(conflict("prod-eu"));

  await admin.pools.createPool({ name: "other" });
  await terraform.createWorkspace({ name: "prod-eu", settings: { pool: "other" } });
  const move = terraform.updateWorkspace({ name: "prod-eu", settings: { pool: "default" } });
  await expect(move).rejects.toThrow(conflict("prod-eu"));
  await terraform.deleteWorkspace({ name: "w" });
  await expect(terraform.undeleteWorkspace({ name: "w", newName: "prod-w-eu" })).rejects.toThrow(conflict("prod-w-eu"));
  await terraform.undeleteWorkspace({ name: "w", newName: "prod-w" });
  expect([await usedBy("prod"), await usedBy("eu")]).toEqual([["prod-w"], []]);

  for (let round = 0; round < 5; round++) {
    const name = `prod-${round}-us`;
    const both = [terraform.createWorkspace({ name }), create(`us${round}`, [name], { variables: { region: "c" } })];
    expect((await Promise.all(both.map(verdictOn))).sort()).toEqual(["accepted", "wrong_state"]);
  }
});

it("refuses a bad set with the cause, and the deletion of what is in use", async () => {
  const { admin, create, update } = await newSetRig();
  await create("s", ["w"], { secrets: [use("KEY")] });
  const refusals: [() => Promise<unknown>, RegExp][] = [
    [() => create("s", []), /already exists/],
    [() => create("a b", []), /must be up to 90 letters/],
    [() => create("t", ["prod-?"]), /"prod-\?" is not a pattern/],
    [() => create("t", [], {}, { pool: "nowhere" }), /no pool "nowhere"/],
    [() => create("t", [], { secrets: [use("MISSING")] }), /has no secret MISSING/],
    [() => create("t", [], { variables: { "a b": "" } }), /not a name that Terraform allows/],
    [() => create("t", [], { env: { TF_CLI_ARGS_plan: "-target=a.b" } }), /approver would not see/],
    [() => update("s", [], {}, { revision: 7 }), /changed meanwhile/],
    [() => update("s", [], {}, { pool: "other" }), /cannot leave pool default/],
    [() => admin.variableSets.deleteVariableSet({ name: "s" }), /is used by w, which would lose/],
    [() => admin.secrets.deleteSecret({ name: "KEY" }), /used by variable set s/],
  ];
  for (const [call, message] of refusals) await expect(call()).rejects.toThrow(message);
  await admin.pools.createPool({ name: "other" });
  await create("far", [], {}, { pool: "other" });
  await expect(admin.pools.deletePool({ name: "other" })).rejects.toThrow("1 variable set (far)");
});

it("gives nobody a secret, a value or a higher trust through a set", async () => {
  const { rig, admin, create, update, submitPlan } = await newSetRig();
  const values = { variables: { size: "confidential" }, secrets: [use("KEY")] };
  await create("prod", ["prod-*", "w"], values);
  await admin.pools.createPool({ name: "other" });
  const { client: dev } = await addPerson(rig, "dev", { role: "admin", workspace: "*" });
  expect(await verdictOn(dev.terraform.createWorkspace({ name: "prod-mine" }))).toBe("forbidden");
  expect(await verdictOn(update("prod", ["*"], values, {}, dev))).toBe("forbidden");
  const neighbour = await rig.user("admin", ["other"]);
  const { workspace: theirs } = await neighbour.terraform.createWorkspace({ name: "prod-theirs" });
  expect(theirs.variableSets).toEqual([]);

  const planner = await rig.user("planner");
  const seen = [
    await planner.terraform.getWorkspace({ name: "w" }),
    await planner.variableSets.getVariableSet({ name: "prod" }),
    await admin.variableSets.listVariableSets({}),
    await rig.db.rows(sql`select encode(contents, 'escape') from variable_sets`),
  ].map((reply) => JSON.stringify(reply, (_, value) => (typeof value === "bigint" ? 0 : value)));
  for (const text of seen) expect([text.includes("size"), text.includes("confidential")]).toEqual([true, false]);
  const [inherited] = (await dev.terraform.getWorkspace({ name: "w" })).workspace.variableSets;
  expect(inherited).toMatchObject({ values: { variables: { size: "confidential" } }, workspacePatterns: [] });

  const findTrust = async (workspace: string) => {
    const id = await submitPlan(admin, { workspace });
    return (await rig.db.one(sql`select trust from jobs where id = ${id}`)).trust;
  };
  expect(await findTrust("w")).toBe("owner");
  await update("prod", ["prod-*", "w"], values, {}, await rig.user("operator"));
  await update("prod", ["prod-*", "w"], values);
  await admin.terraform.createWorkspace({ name: "prod-later" });
  expect([await findTrust("w"), await findTrust("prod-later")]).toEqual(["operator", "operator"]);
});

it.each(["kept", "replaced", "unmatched", "overridden", "undeleted"])(
  "hides an output that holds a set's secret, which is then %s",
  async (fate) => {
    const { rig, admin, create, update } = await newSetRig();
    const { terraform } = admin;
    await create("s", ["w"], { secrets: [use("TF_VAR_key", "KEY")] });
    const outputs = { url: { type: "string", value: "db://hunter2-first" }, plain: { type: "string", value: "a" } };
    await saveState(admin, stateFile(1, { outputs }));
    if (fate === "replaced") await admin.secrets.setSecret({ name: "KEY", value: Buffer.from("hunter2-second") });
    if (fate === "unmatched") await update("s", [], { secrets: [use("TF_VAR_key", "KEY")] });
    if (fate === "overridden") await terraform.updateWorkspace({ name: "w", settings: { env: { TF_VAR_key: "x" } } });
    if (fate === "undeleted") {
      await terraform.deleteWorkspace({ name: "w", force: true });
      await admin.variableSets.deleteVariableSet({ name: "s" });
      await terraform.undeleteWorkspace({ name: "w" });
    }
    const shown = (await (await rig.user("viewer")).terraform.getOutputs({ workspace: "w" })).outputs;
    expect(Object.fromEntries(shown.map(({ name, valueJson }) => [name, valueJson]))).toEqual({
      url: "",
      plain: '"a"',
    });
  },
);

it("restores sets, links and drift settings from a backup", async () => {
  const { rig, admin, create, workspace } = await newSetRig();
  await create("s", ["w"], { env: { A: "1" } });
  await admin.terraform.createWorkspace({ name: "up" });
  await admin.terraform.updateWorkspace({ name: "w", settings: { after: ["up"], drift: "@daily" } });
  const before = await workspace();
  const parts: Uint8Array[] = [];
  for await (const { chunk } of admin.backups.backup({})) parts.push(chunk);
  await admin.variableSets.deleteVariableSet({ name: "s", force: true });
  await admin.terraform.updateWorkspace({ name: "w", settings: {} });
  await restore(rig.db, Readable.from(parts), true);
  expect(await workspace()).toEqual(before);
  expect(before).toMatchObject({
    settings: { after: ["up"], drift: "@daily" },
    variableSets: [{ values: { env: { A: "1" } } }],
  });
});
