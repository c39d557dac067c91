import { randomBytes } from "node:crypto";
import { gunzipSync } from "node:zlib";
import { expect, it } from "vitest";
import { Engine, PlanStatus } from "../../../../client/index.js";
import { sql } from "../../../../server/platform/db/sql.js";
import { AS_ENGINE, newCloudRig } from "../../../support/cloud-rig.js";
import { all, archiveOf } from "../../../support/files.js";
import { stderr, stdout } from "../../../support/logs.js";
import { addPerson } from "../../../support/people.js";
import { saveState, stateFile } from "../../../support/terraform-rig.js";

const AUTO = { "auto-apply": true };

it("stores an upload encrypted and without local state, and makes one plan of it", async () => {
  const { rig, upload, requestRun, start } = await newCloudRig();
  const large = randomBytes(700_000).toString("hex");
  const states = ["terraform.tfstate", "a/terraform.tfstate.backup", "terraform.tfstate.d/x/y", ".terraform/z", ".git"];
  const entries = [...states.map((path) => ({ path, content: "hunter2" })), { path: "main.tf", content: large }];
  const caller = {
    token: (await rig.userToken("planner")).secret,
    headers: { ...AS_ENGINE, "user-agent": "OpenTofu/1" },
  };
  const configuration = await upload(entries, caller);
  expect((await requestRun(configuration)).status).toBe(404);
  const variables = [{ key: "a", value: '"x"' }];
  const request = async () => (await requestRun(configuration, { variables, refresh: false }, caller)).data.id;
  expect(await request()).toBe(await request());

  const { spec, job } = await start();
  expect(spec.kind.value).toMatchObject({
    engine: { tfWorkspace: "w" },
    options: { variables: { a: '"x"' }, hclVariables: ["a"], skipRefresh: true, callerEngine: Engine.TOFU },
  });
  const parts = await all(job.files.readInput({ digest: spec.inputs[0] }));
  const stored = gunzipSync(Buffer.concat(parts.map(({ data }) => data)));
  expect(stored.equals(gunzipSync(archiveOf(entries.slice(-1))))).toBe(true);
  expect(await rig.db.rows(sql`select from blob_chunks where sealed is not true`)).toEqual([]);
});

it("refuses an upload that is no archive, and tells an engine why when it asks next", async () => {
  const { call, announce, requestRun } = await newCloudRig();
  const { data, attributes } = await announce();
  const cut = archiveOf([{ path: "main.tf", content: "x".repeat(5000) }]).subarray(0, -10);
  for (const body of [Buffer.from("no archive"), Buffer.alloc(0), cut])
    expect((await call("PUT", attributes["upload-url"], body)).error).toMatch(/not a whole gzipped tar file/);
  expect((await call("GET", `configuration-versions/${data.id}`, undefined, { headers: AS_ENGINE })).error).toMatch(
    /gzipped/,
  );
  expect((await requestRun(data.id)).error).toMatch(/has not been uploaded/);
});

it("applies a plan by itself once, as its submitter, with webhooks and an audit entry", async () => {
  const { admin, agent, run, runOf, logOf, applyDuePlans, start, planOf, newEvents } = await newCloudRig();
  const id = await run(AUTO);
  await Promise.all([applyDuePlans(), applyDuePlans()]);
  const { allocation } = await start();
  const records = [stdout(0, "out ".repeat(30)), stderr(0, "err")];
  await agent.finish(allocation, 0, { records, logEnd: 123 });
  expect(await logOf("applies", id)).toBe(`\x02\n\n\n${"out ".repeat(30)}err\x03`);
  expect(await runOf(id)).toMatchObject({ status: "applied" });
  expect(await planOf(id)).toMatchObject({ status: PlanStatus.APPLIED, approvedBy: "admin", autoApply: true });
  expect((await newEvents()).map(({ type }) => type).sort()).toEqual(["applied", "plan-ready"]);
  expect((await admin.audit.listAuditEntries({})).entries.filter(({ action }) => action === "plan.apply")).toHaveLength(
    1,
  );
});

it("reports a run that was to be applied and was not as errored, with the cause", async () => {
  const tf = await newCloudRig();
  const { rig, admin, call, run, runOf, logOf, applyDuePlans } = tf;
  const { token, secret } = await rig.userToken("operator");
  const causes: [RegExp, (id: string) => Promise<unknown>][] = [
    [/stale/, () => tf.pushState()],
    [/discarded by admin/, (id) => admin.terraform.discardPlan({ id })],
    [/discarded by admin/, (id) => call("POST", `runs/run-${id}/actions/cancel`)],
    [
      /nothing was changed: .*locked by admin/,
      async () => {
        await call("POST", "workspaces/ws-w/actions/lock");
        await applyDuePlans();
        await expect(tf.start()).rejects.toThrow("locked");
        const abortedApply = { reason: expect.stringContaining("locked by admin"), approvedBy: token?.name };
        expect((await admin.terraform.listPlans({ workspace: "w" })).plans[0]).toMatchObject({ abortedApply });
        await call("POST", "workspaces/ws-w/actions/unlock");
      },
    ],
    [/was revoked/, () => admin.tokens.revokeToken({ id: token?.id })],
  ];
  for (const [cause, happen] of causes) {
    const id = await run(AUTO, { token: secret });
    await happen(id);
    await applyDuePlans();
    expect([(await runOf(id)).status, (await tf.planOf(id)).applyId], String(cause)).toEqual(["errored", ""]);
    for (const phase of ["plans", "applies"] as const) expect(await logOf(phase, id)).toMatch(cause);
  }
});

it("plans for an apply only once the runs before it have ended, unless they wait for a person", async () => {
  const { rig, agent, run, upload, requestRun, start, finishPlan, applyDuePlans, ageJobs, planOf } =
    await newCloudRig();
  const queue = async () => (await requestRun(await upload())).data.relationships.plan.data.id;
  const expectWaiting = async (id: string) => {
    await rig.schedule();
    expect((await rig.job(id)).reason).toMatch(/waiting for its turn in group "runs of w"/);
  };
  await requestRun(await upload(), AUTO);
  const second = await queue();
  const first = await start();
  await expectWaiting(second);
  await finishPlan(first);
  await ageJobs();
  await expectWaiting(second);
  await applyDuePlans();
  const apply = await start();
  await run({ "plan-only": true });
  await applyDuePlans();
  await expectWaiting(second);
  await saveState(apply.job, stateFile(1));
  await agent.finish(apply.allocation, 0);
  expect(await planOf(await finishPlan(await start()))).toMatchObject({ id: second, stateVersion: 1 });

  const third = await queue();
  await expectWaiting(third);
  await ageJobs();
  expect((await start()).id).toBe(third);
});

it("plans for an apply only once an engine has let go of the lock, and says so", async () => {
  const { rig, call, upload, requestRun, start, ageJobs } = await newCloudRig();
  await call("POST", "workspaces/ws-w/actions/lock");
  const id = (await requestRun(await upload(), AUTO)).data.relationships.plan.data.id;
  await ageJobs();
  await rig.schedule();
  await rig.db.rows(sql`update jobs set created_at = created_at - interval '1 minute'`);
  const url = (await call("GET", `plans/${id}`)).attributes["log-read-url"];
  expect((await call("GET", url)).text).toMatch(/waits: workspace w is locked by admin/);
  await call("POST", "workspaces/ws-w/actions/unlock");
  await ageJobs();
  expect((await start()).id).toBe(id);
});

it("reports no plan as having no changes while an earlier one, approved late, is applied", async () => {
  const { rig, agent, call, run, upload, requestRun, start, finishPlan, submitApply, ageJobs } = await newCloudRig();
  const asking = await run();
  await ageJobs();
  await requestRun(await upload(), AUTO);
  const overtaken = await start();
  const applyId = await submitApply(asking);
  const saveNoChanges = () => expect(finishPlan(overtaken, { hasChanges: false })).rejects.toThrow("being applied");
  await saveNoChanges();

  const next = (await requestRun(await upload(), AUTO)).data.relationships.plan.data.id;
  await rig.db.rows(sql`update jobs set created_at = created_at - interval '1 minute'`);
  const url = (await call("GET", `plans/${next}`)).attributes["log-read-url"];
  expect((await call("GET", url)).text).toContain(`apply ${applyId} comes first`);
  await agent.finish((await start()).allocation, 0);
  await saveNoChanges();
});

it("lets an engine ask about a plan that was approved or discarded as it ended, and tells it the outcome", async () => {
  const { admin, call, run, runOf, submitApply, applyDuePlans, ageJobs } = await newCloudRig();
  const answerYes = async (id: string) => {
    expect((await runOf(id)).actions["is-confirmable"]).toBe(true);
    return call("POST", `runs/run-${id}/actions/apply`);
  };
  const discarded = await run();
  await admin.terraform.discardPlan({ id: discarded });
  expect((await answerYes(discarded)).error).toMatch(/discarded by admin/);
  await applyDuePlans();
  const approved = await run();
  await submitApply(approved);
  expect((await answerYes(approved)).status).toBe(202);
  await ageJobs();
  for (const id of [discarded, approved]) expect((await runOf(id)).actions["is-confirmable"]).toBe(false);
});

it("refuses a yes to a plan that has gone stale at the prompt, with the reason", async () => {
  const { call, run, runOf, pushState, ageJobs } = await newCloudRig();
  const [asking, saved] = [await run(), await run({ "save-plan": true })];
  await pushState();
  await ageJobs();
  expect(await runOf(asking)).toMatchObject({ status: "planned", actions: { "is-confirmable": true } });
  expect(await runOf(saved)).toMatchObject({ status: "discarded", actions: { "is-confirmable": false } });
  expect((await call("POST", `runs/run-${asking}/actions/apply`)).error).toMatch(/stale: the state has moved/);
});

it("lets neither auto-apply nor a yes get round approval, a planner's role or a schedule", async () => {
  const { rig, admin, call, run, runOf, upload, requestRun, applyDuePlans, planOf, start, finishPlan, ageJobs } =
    await newCloudRig();
  const planner = { token: (await rig.userToken("planner")).secret };
  expect((await requestRun(await upload(undefined, planner), AUTO, planner)).error).toMatch(/needs the role operator/);
  const kind = { case: "terraform", value: { workspace: "w", autoApply: true } };
  await expect(admin.schedules.createSchedule({ name: "s", cron: "@daily", jobs: [{ kind }] })).rejects.toThrow(
    "never applied",
  );

  const before = await run(AUTO);
  await admin.terraform.updateWorkspace({ name: "w", settings: { requireApproval: true } });
  await applyDuePlans();
  await admin.jobs.retryJob({ id: before });
  expect((await planOf(await finishPlan(await start()))).autoApply).toBe(false);
  await ageJobs();
  const after = await run(AUTO);
  await applyDuePlans();
  expect([(await runOf(before)).status, (await runOf(after)).status]).toEqual(["errored", "planned"]);
  const apply = (caller = {}) => call("POST", `runs/run-${after}/actions/apply`, undefined, caller);
  expect([(await apply()).status, (await apply(planner)).status]).toEqual([403, 403]);
  expect((await apply({ token: (await rig.userToken("operator")).secret })).status).toBe(403);
  expect((await apply({ token: (await addPerson(rig, "ana", { role: "operator" })).secret })).status).toBe(202);
});

it("says in a run's log why it waits, and where output is missing", async () => {
  const { rig, agent, call, upload, requestRun, start, logOf } = await newCloudRig();
  await rig.admin.fleet.pauseAgent({ id: agent.id });
  const id = (await requestRun(await upload())).data.relationships.plan.data.id;
  await rig.schedule();
  await rig.db.rows(sql`update jobs set created_at = created_at - interval '1 minute'`);
  const url = (await call("GET", `plans/${id}`)).attributes["log-read-url"];
  expect((await call("GET", url)).text).toMatch(/muster: plan job_\w+ waits: .*paused/);
  await rig.admin.fleet.resumeAgent({ id: agent.id });
  const dropped = { ...stdout(4, ""), content: { case: "dropped", value: 1_000_000n } };
  await agent.finish((await start()).allocation, 1, { records: [stdout(0, "kept"), dropped], logEnd: 1_000_004 });
  expect(await logOf("plans", id)).toMatch(/^.kept\nmuster: some of this output is missing.*did not succeed/s);
});

it("keeps the configuration that drift plans use through a refresh-only apply", async () => {
  const { rig, admin, plan, apply } = await newCloudRig();
  const { id } = await apply(await plan());
  await apply(await plan(admin, { options: { refreshOnly: true } }));
  await plan(admin, { options: { refreshOnly: true }, forApply: true }, { hasChanges: false });
  const isKept = sql`drift_spec_id = ${id} and drift_state_version = 2 and drift_obstacle is null`;
  expect(await rig.db.rows(sql`select from workspaces where ${isKept}`)).toHaveLength(1);
});
