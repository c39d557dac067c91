import { beforeEach, expect, it, vi } from "vitest";
import { PlanStatus, PolicyOutcome } from "../../../../client/index.js";
import { sql } from "../../../../server/platform/db/sql.js";
import { WORKSPACE } from "../../../support/cloud-rig.js";
import { addPerson } from "../../../support/people.js";
import { NO_DELETES, needsConftest, usePath } from "../../../support/policies.js";
import { newPolicyRig } from "../../../support/policy-rig.js";
import { saveState, stateFile } from "../../../support/terraform-rig.js";

const changing = (action: string, more = {}) => ({
  resource_changes: [{ address: "db.main", change: { actions: [action], ...more } }],
});
const [GOOD, BAD] = [changing("create"), changing("delete")];
const ALWAYS = 'package main\ndeny contains "frozen"';

beforeEach(needsConftest);

it("holds a plan back until it has passed, and blocks one that fails, whatever its job says of it", async () => {
  const tf = await newPolicyRig();
  await tf.set("keep", NO_DELETES);
  await tf.set("advice", ALWAYS, { advisory: true });
  await tf.set("elsewhere", ALWAYS, { workspaces: ["w_*", "x"] });
  const [good, bad, lying] = [await tf.plan(GOOD), await tf.plan(BAD), await tf.plan(BAD, {}, { hasChanges: false })];
  const notAPlan = await tf.plan([]);
  expect(await tf.statusOf(good)).toBe(PlanStatus.CHECKING);
  await expect(tf.submitApply(good)).rejects.toThrow("policy keep has yet to check it");
  await expect(tf.override(bad, "early")).rejects.toThrow("policy keep has yet to check it");
  expect([await tf.newEvents(), await tf.awaitingApproval()]).toEqual([[], []]);

  await tf.check();
  expect(await tf.resultsOf(bad)).toEqual([
    "policy advice: failed (advisory)",
    "  deny  frozen",
    "policy keep: failed",
    "  deny  db.main must not be destroyed",
  ]);
  for (const id of [bad, lying]) await expect(tf.submitApply(id)).rejects.toThrow("applied: policy keep failed; see");
  await expect(tf.submitApply(notAPlan)).rejects.toThrow("policy keep could not run");
  expect(await tf.awaitingApproval()).toEqual([good]);
  expect(JSON.stringify(await tf.newEvents()).match(/"plan-ready"/g)).toHaveLength(1);

  const { spec } = await tf.apply(good);
  expect(spec.kind.value).toMatchObject({ verifyPlan: true });
  await tf.admin.policies.deletePolicy({ name: "keep" });
  await tf.set("advice", NO_DELETES, { advisory: true });
  await tf.check();
  expect(await tf.resultsOf(good)).toEqual([
    "policy advice: failed (advisory)",
    "  deny  frozen",
    "policy keep: passed",
  ]);
});

it("checks a plan again when a policy is set or changed, and stops an apply that has not begun", async () => {
  const tf = await newPolicyRig();
  const id = await tf.plan(GOOD);
  const unverified = await tf.submitApply(id);
  await tf.set("keep", NO_DELETES);
  expect(await tf.refuseStart(unverified)).toContain("policy keep has been set since");
  expect(await tf.statusOf(id)).toBe(PlanStatus.CHECKING);
  await tf.check();
  await tf.set("keep", NO_DELETES);
  expect(await tf.statusOf(id)).toBe(PlanStatus.READY);

  const queued = await tf.submitApply(id);
  await tf.set("keep", ALWAYS);
  expect(await tf.refuseStart(queued)).toContain("policy keep has been set since");
  await tf.check();
  await expect(tf.admin.jobs.retryJob({ id: queued })).rejects.toThrow("policy keep failed");
  await tf.admin.policies.deletePolicy({ name: "keep" });
  expect([await tf.statusOf(id), await tf.resultsOf(id)]).toEqual([PlanStatus.READY, []]);
});

it("lets only an admin of the pool override, for one apply and the policies that they saw", async () => {
  const tf = await newPolicyRig();
  await tf.set("keep", NO_DELETES);
  const id = await tf.plan(BAD);
  await tf.check();
  const lesser = await addPerson(tf.rig, "bo", { role: "operator" }, { role: "admin", workspace: "w" });
  const ana = await addPerson(tf.rig, "ana", { role: "admin", pool: "default" });
  await expect(tf.override(id, "please", lesser.client)).rejects.toThrow("only an admin of pool default");
  await expect(tf.override(id, "  ")).rejects.toThrow("--override-policy REASON");
  await expect(tf.submitPlan(tf.admin, { autoApply: true, overridePolicy: "all" })).rejects.toThrow("only an apply");

  const first = await tf.override(id, "planned outage", ana.client);
  await tf.set("freeze", ALWAYS);
  expect(await tf.refuseStart(first)).toContain("policy freeze has been set since");
  await tf.check();
  const { status, policyOverride } = await tf.planOf(id);
  expect([status, policyOverride]).toEqual([PlanStatus.BLOCKED, undefined]);
  await expect(tf.admin.jobs.retryJob({ id: first })).rejects.toThrow("policy freeze failed, and policy keep failed");

  await tf.override(id, "incident 7", ana.client);
  expect((await tf.start()).spec.kind.value).toMatchObject({ planId: id, verifyPlan: true });
  expect((await tf.planOf(id)).policyOverride).toMatchObject({ by: "ana", reason: "incident 7" });
  const { entries } = await tf.admin.audit.listAuditEntries({ search: "policy.override" });
  expect(entries[0]).toMatchObject({ actor: "ana", subject: id, detail: "incident 7 (freeze, keep, in workspace w)" });
});

it("applies by itself only what has passed, and tells an engine why not", async () => {
  const tf = await newPolicyRig();
  await tf.set("keep", NO_DELETES);
  const run = async (json: object) => {
    await tf.requestRun(await tf.upload(), { "auto-apply": true });
    const id = await tf.finish(json);
    await tf.applyDuePlans();
    expect((await tf.call("GET", `policy-checks/${id}`)).attributes.status).toBe("queued");
    expect((await tf.runOf(id)).status).toBe("planned");
    await tf.check();
    await tf.applyDuePlans();
    return id;
  };
  const bad = await run(BAD);
  expect((await tf.call("GET", `policy-checks/${bad}`)).attributes.status).toBe("hard_failed");
  expect((await tf.runOf(bad)).status).toBe("errored");
  expect((await tf.call("POST", `runs/run-${bad}/actions/apply`)).error).toContain("policy keep failed");
  expect(await tf.statusOf(await run(GOOD))).toBe(PlanStatus.APPLYING);
});

it("shows viewers no message that depends on a sensitive value, and stores none in clear", async () => {
  const tf = await newPolicyRig();
  await tf.admin.secrets.setSecret({ name: "KEY", value: Buffer.from("key-of-the-pool") });
  await tf.admin.terraform.updateWorkspace({ name: "w", settings: { secrets: [{ variable: "KEY", name: "KEY" }] } });
  const rules = `package main
    after := input.resource_changes[0].change.after
    deny contains sprintf("1 size %d", [after.size])
    deny contains sprintf("2 has %s and %s", [after.password, after.url])
    deny_upper contains sprintf("3 %s", [upper(after.password)])
    deny_pin contains sprintf("4 pin %d", [after.copy])
    deny_guess contains "5 is the default" if after.password == "hunter2"`;
  await tf.set("leaky", rules);
  await tf.set(
    "broken",
    'package main\ndeny contains "x" if time.parse_rfc3339_ns(input.resource_changes[0].change.after.password)',
  );
  const after = { size: 9, password: "hunter2", pin: 731, copy: 731, url: "https://key-of-the-pool@db" };
  const id = await tf.plan(changing("create", { after, after_sensitive: { password: true, pin: true } }));
  await tf.check();

  const viewer = await addPerson(tf.rig, "vi", { role: "viewer" });
  const hidden = (what: string) => `${what} is hidden, since it may depend on a sensitive value`;
  expect(await tf.resultsOf(id, viewer.client)).toEqual([
    "policy broken: could not run",
    expect.stringContaining('  error  main.rego:2: time.parse_rfc3339_ns: parsing time "***"'),
    "policy leaky: failed",
    "  deny  1 size 9",
    "  deny  2 has *** and https://***@db",
    ...["upper", "pin", "guess"].map((rule) => `  deny  ${hidden(`a message of main.deny_${rule}`)}`),
  ]);
  expect((await tf.resultsOf(id)).slice(-3)).toEqual([
    "  deny  3 HUNTER2",
    "  deny  4 pin 731",
    "  deny  5 is the default",
  ]);
  const output = await tf.call("GET", `policy-checks/${id}/output`, undefined, { token: viewer.secret });
  expect(output.text).not.toMatch(/hunter2|731|default/i);
  expect(await tf.rig.db.rows(sql`select from policy_checks where position('size 9' in messages) > 0`)).toEqual([]);
});

it("blocks plans while the server has no conftest, and tries again when the policy is set", async () => {
  const tf = await newPolicyRig();
  await tf.set("keep", NO_DELETES);
  const id = await tf.plan(GOOD);
  const path = process.env.PATH;
  usePath(tf.rig.lab, tf.rig.lab.path("empty"));
  await expect(tf.set("other", NO_DELETES)).rejects.toThrow("the server has no conftest; install it");
  await tf.check();
  const { status, policies } = await tf.planOf(id);
  expect([status, policies[0].outcome]).toEqual([PlanStatus.BLOCKED, PolicyOutcome.ERROR]);
  expect(policies[0].messages[0].text).toContain("the server has no conftest");
  usePath(tf.rig.lab, path);
  await tf.set("keep", NO_DELETES);
  await tf.check();
  expect(await tf.statusOf(id)).toBe(PlanStatus.READY);
});

it("checks first what holds up an apply, and takes no outage of the store for a verdict", async () => {
  const tf = await newPolicyRig();
  const { policy } = await tf.set("keep", NO_DELETES);
  const [older, newer, urgent] = [await tf.plan(GOOD), await tf.plan(GOOD), await tf.plan(GOOD, { forApply: true })];
  expect((await tf.set("keep", NO_DELETES)).policy.updatedAt).toEqual(policy.updatedAt);
  const checkOne = async (now: number) => {
    await tf.checker.startDueChecks(now);
    await tf.checker.settled();
    return Promise.all([urgent, older, newer].map(async (id) => (await tf.statusOf(id)) === PlanStatus.READY));
  };
  vi.spyOn(tf.rig.context.storage, "readRow").mockRejectedValueOnce(new Error("the store is down"));
  expect(await checkOne(0)).toEqual([false, false, false]);
  expect(await checkOne(0)).toEqual([false, true, false]);
  expect(await checkOne(Number.POSITIVE_INFINITY)).toEqual([true, true, false]);
});

it("refuses a bad policy, and keeps a pool's admin to that pool", async () => {
  const tf = await newPolicyRig();
  const refusals: [object, string][] = [
    [{ files: { "a/b.rego": "package main\ndeny[x] { x := 1 }" } }, "was not set: a/b.rego:2: rego_parse_error"],
    [{ files: { "a.rego": "package main\nallow := true" } }, "it has no rule"],
    [{ files: { "a.rego": NO_DELETES, "data.json": "{" } }, "data.json"],
    [{ files: { "../a.rego": NO_DELETES } }, "must be a relative path"],
    [{ files: { "a.rego": NO_DELETES, "conftest.toml": "" } }, "is not a .rego"],
    [{ files: { "a.json": "{}" } }, "needs a .rego file"],
    [{ files: { "a.rego": "#".repeat(2 ** 20 + 1) } }, "may take 1 MiB"],
    [{ workspaces: ["prod/**"] }, "is not a pattern"],
  ];
  for (const [more, cause] of refusals) await expect(tf.set("p", NO_DELETES, more)).rejects.toThrow(cause);

  await tf.admin.pools.createPool({ name: "other" });
  expect(await tf.set("all", NO_DELETES)).toMatchObject({ policy: { pool: "" }, workspaceCount: 1 });
  const { client } = await addPerson(tf.rig, "ana", { role: "admin", pool: "other" });
  expect(await tf.set("own", ALWAYS, {}, client)).toMatchObject({ policy: { pool: "other" }, workspaceCount: 0 });
  await expect(tf.set("all", ALWAYS, {}, client)).rejects.toThrow("belongs to another pool, or to all");
  await expect(client.policies.deletePolicy({ name: "all" })).rejects.toThrow("needs an admin of every pool");
  await expect(tf.admin.pools.deletePool({ name: "other" })).rejects.toThrow("1 policy (own)");
});

it("lets no operator take a workspace out of a policy's reach, or write its state unchecked", async () => {
  const tf = await newPolicyRig();
  const { rig, admin } = tf;
  await admin.pools.createPool({ name: "other" });
  await tf.set("keep", NO_DELETES, { pool: "default" });
  const { client, secret } = await addPerson(rig, "bo", { role: "operator" }, { role: "admin", workspace: "w" });
  const change = (settings: object, who = client) => who.terraform.updateWorkspace({ name: "w", settings });
  await expect(change({ pool: "other" })).rejects.toThrow("only an admin of pool default can move it out");
  await expect(change({ pool: "default", stateOnly: true })).rejects.toThrow("can make it state-only");
  await expect(saveState(client, stateFile(1))).rejects.toThrow("has policy keep");
  expect((await tf.call("POST", `${WORKSPACE}/actions/lock`, {}, { token: secret })).error).toContain(
    "has policy keep",
  );
  const headers = { authorization: `Bearer ${secret}` };
  for (const [method, body] of [
    ["LOCK", '{"ID":"1"}'],
    ["POST", stateFile(1).toString()],
  ])
    expect(await (await fetch(`${rig.url}/terraform/state/w`, { method, headers, body })).text()).toContain(
      "has policy keep",
    );

  await client.terraform.deleteWorkspace({ name: "w" });
  const create = (stateOnly: boolean) => client.terraform.createWorkspace({ name: "w", settings: { stateOnly } });
  await expect(create(true)).rejects.toThrow("can make it state-only");
  await create(false);
  expect(await tf.statusOf(await tf.plan(BAD))).toBe(PlanStatus.CHECKING);
  await saveState(admin, stateFile(1));
  await change({ stateOnly: true }, admin);
  expect((await saveState(client, stateFile(2))).version).toBe(2);
});
