import { MethodOptions_IdempotencyLevel } from "@bufbuild/protobuf/wkt";
import { expect, it } from "vitest";
import { Role, Strategy, WebhookEvent } from "../../../../client/index.js";
import { forgetKey, rotateKey } from "../../../../server/features/admin/rotate-key.js";
import { resetAdminToken } from "../../../../server/features/admin/server-tokens.js";
import { expireOnce } from "../../../../server/operations/retention/pass.js";
import { sql } from "../../../../server/platform/db/sql.js";
import { SERVICES } from "../../../../server/transport/api/routes.js";
import { sessionOf } from "../../../support/browser-session.js";
import { all } from "../../../support/files.js";
import { newKey } from "../../../support/issuer.js";
import { newFleet } from "../../../support/machines.js";
import { addPerson } from "../../../support/people.js";
import { NO_DELETES, useStandInConftest } from "../../../support/policies.js";
import { newRig, verdictOn } from "../../../support/protocol.js";
import { ADMIN_TOKEN } from "../../../support/server.js";
import { newTerraformRig, saveState, stateFile } from "../../../support/terraform-rig.js";

const DAY_MS = 86_400_000;
const TRUE = { kind: { case: "command" as const, value: { argv: ["true"] } } };

const EXEMPT = {
  "it only reads": "WatchJob WatchBatch ReadLogs ServerReflectionInfo",
  "no user calls it": "Register Heartbeat Watch StartJobs AppendLogs FinishJobs SavePlan RecoverState IssueIdentity",
  "it changes nothing until a job or a state names it": "StartUpload WriteChunk FinishUpload WritePart",
  "it is recorded, as the tests of tunnels check": "CreateTunnel",
  "it is recorded, as the tests of repositories check": "CreateRepo UpdateRepo DeleteRepo AllowPullRequest",
  "it is recorded, as the tests of triggers check": "SetTrigger DeleteTrigger",
  "it only brings a poll forward": "SyncRepo",
  "its plan records who asked for it, as any job does": "PlanBranch",
  "the sign-in is recorded": "CreateSignInLink",
  "the token that it leads to is recorded": "ApproveLogin StartDeviceLogin AnswerDeviceLogin",
  "it is recorded, as the tests of trust rules check": "ExchangeToken",
  "it is recorded, as the tests of logins check": "FinishLogin EndLogin",
};

it("records each RPC that changes something, unless it is exempt", async () => {
  const { rig, admin, agent, plan, submitApply } = await newTerraformRig();
  const { pools, tokens, secrets, schedules, webhooks, fleet, terraform, jobs, backups, people, federation } = admin;
  const [applied, discarded] = [await plan(), await plan()];
  const job = await rig.submit();
  const [wanted, unwanted] = [await rig.submit({ approve: true }), await rig.submit({ approve: true })];
  const { token } = await rig.userToken("viewer");
  const receiver = { url: `${rig.url}/hunter2`, events: [WebhookEvent.LOST] };
  const { webhook } = await webhooks.createWebhook(receiver);
  const lock = { method: "LOCK", headers: { authorization: `Bearer ${ADMIN_TOKEN}` }, body: '{"ID":"1"}' };
  const fleetOfOne = await newFleet({ min: 1 }, rig);
  await fleetOfOne.pass();
  const [{ id: machine }] = await fleetOfOne.joinAll();
  useStandInConftest(rig.lab);
  const policy = { name: "p", workspaces: ["x"], files: { "a.rego": NO_DELETES } };
  await addPerson(rig, "ana");
  const grant = { team: "t", role: Role.VIEWER, place: { case: "pool" as const, value: "default" } };
  const rule = { name: "r", issuer: rig.url, audience: "a", subject: "s", scope: { role: Role.VIEWER } };
  const jwks = JSON.stringify({ keys: [(await newKey("k")).jwk] });
  let backup: { chunk: Uint8Array }[] = [];

  const changes: Record<string, [entry: string, make: () => Promise<unknown>]> = {
    CreatePool: ["pool.create p p", () => pools.createPool({ name: "p" })],
    UpdatePool: ["pool.set p p", () => pools.updatePool({ name: "p", strategy: Strategy.PACK })],
    DeletePool: ["pool.delete p p", () => pools.deletePool({ name: "p" })],
    CreateToken: ["token.create token_\\w+ default", () => rig.poolToken()],
    RevokeToken: [`token.revoke ${token?.id} `, () => tokens.revokeToken({ id: token?.id })],
    SetSecret: ["secret.set S default", () => secrets.setSecret({ name: "S", value: Buffer.from("hunter2") })],
    DeleteSecret: ["secret.delete S default", () => secrets.deleteSecret({ name: "S" })],
    SetPolicy: ["policy.set p ", () => admin.policies.setPolicy(policy)],
    DeletePolicy: ["policy.delete p ", () => admin.policies.deletePolicy({ name: "p" })],
    CreateSchedule: [
      "schedule.create s default",
      () => schedules.createSchedule({ name: "s", cron: "@daily", jobs: [TRUE] }),
    ],
    UpdateSchedule: ["schedule.set s default", () => schedules.updateSchedule({ name: "s", cron: "@weekly" })],
    RunSchedule: ["schedule.run s default", () => schedules.runSchedule({ name: "s" })],
    PauseSchedule: ["schedule.pause s default", () => schedules.pauseSchedule({ name: "s" })],
    ResumeSchedule: ["schedule.resume s default", () => schedules.resumeSchedule({ name: "s" })],
    HandOverSchedule: ["schedule.hand-over s default", () => people.handOverSchedule({ schedule: "s" })],
    DeleteSchedule: ["schedule.delete s default", () => schedules.deleteSchedule({ name: "s" })],
    DisablePerson: ["person.disable ana ", () => people.disablePerson({ name: "ana" })],
    EnablePerson: ["person.enable ana ", () => people.enablePerson({ name: "ana" })],
    CreateTeam: ["team.create t ", () => people.createTeam({ name: "t" })],
    UpdateTeam: ["team.set t ", () => people.updateTeam({ name: "t", addMembers: ["ana"] })],
    CreateGrant: ["grant.create grant_\\w+ default", () => people.createGrant(grant)],
    RevokeGrant: [
      "grant.revoke grant_\\w+ default",
      async () => people.revokeGrant({ id: (await people.listGrants({})).grants[0].id }),
    ],
    DeleteTeam: ["team.delete t ", () => people.deleteTeam({ name: "t" })],
    CreateTrustRule: ["trust.create r ", () => federation.createTrustRule({ rule })],
    UpdateTrustRule: ["trust.set r ", () => federation.updateTrustRule({ name: "r", jwks })],
    DeleteTrustRule: ["trust.delete r ", () => federation.deleteTrustRule({ name: "r" })],
    Backup: ["backup.create database ", async () => (backup = await all(backups.backup({})))],
    CreateWebhook: ["webhook.create webhook_\\w+ ", () => webhooks.createWebhook(receiver)],
    DeleteWebhook: [`webhook.delete ${webhook?.id} `, () => webhooks.deleteWebhook({ id: webhook?.id })],
    PauseAgent: [`agent.pause ${agent.id} default`, () => fleet.pauseAgent({ id: agent.id })],
    ResumeAgent: [`agent.resume ${agent.id} default`, () => fleet.resumeAgent({ id: agent.id })],
    DrainAgent: [`agent.drain ${agent.id} default`, () => fleet.drainAgent({ id: agent.id })],
    RemoveAgent: [`agent.remove ${agent.id} default`, () => fleet.removeAgent({ id: agent.id })],
    RebootMachine: [`machine.reboot ${machine} auto`, () => admin.machines.rebootMachine({ id: machine })],
    ReplaceMachine: [`machine.replace ${machine} auto`, () => admin.machines.replaceMachine({ id: machine })],
    CancelJobs: [`job.cancel ${job} default`, () => jobs.cancelJobs({ ids: [job] })],
    RetryJob: [`job.retry ${job} default`, () => jobs.retryJob({ id: job })],
    ApproveJob: [`job.approve ${wanted} default`, () => jobs.approveJob({ id: wanted })],
    RejectJob: [`job.reject ${unwanted} default`, () => jobs.rejectJob({ id: unwanted })],
    DeleteJobs: [`job.delete ${unwanted} default`, () => jobs.deleteJobs({ ids: [unwanted] })],
    SubmitJobs: [`plan.apply ${applied} default`, () => rig.submit().then(() => submitApply(applied))],
    DiscardPlan: [`plan.discard ${discarded} default`, () => terraform.discardPlan({ id: discarded })],
    SaveState: ["state.push w default", () => saveState(admin, stateFile(1))],
    CreateWorkspace: ["workspace.create v default", () => terraform.createWorkspace({ name: "v" })],
    UpdateWorkspace: [
      "workspace.set v default",
      () => terraform.updateWorkspace({ name: "v", settings: { env: { A: "hunter2" } } }),
    ],
    UnlockWorkspace: [
      "workspace.unlock v default",
      () => fetch(`${rig.url}/terraform/state/v`, lock).then(() => terraform.unlockWorkspace({ name: "v" })),
    ],
    LockWorkspace: ["workspace.lock w default", () => terraform.lockWorkspace({ name: "w" })],
    CreateVariableSet: [
      "variable-set.create s default",
      () => admin.variableSets.createVariableSet({ variableSet: { name: "s" } }),
    ],
    UpdateVariableSet: [
      "variable-set.set s default",
      () => admin.variableSets.updateVariableSet({ variableSet: { name: "s", values: { env: { A: "hunter2" } } } }),
    ],
    DeleteVariableSet: ["variable-set.delete s default", () => admin.variableSets.deleteVariableSet({ name: "s" })],
    DeleteWorkspace: ["workspace.delete v default", () => terraform.deleteWorkspace({ name: "v" })],
    UndeleteWorkspace: ["workspace.undelete v default", () => terraform.undeleteWorkspace({ name: "v" })],
    // That this adds exactly one entry shows that those made since the backup have survived it, once each.
    Restore: [
      "backup.restore database ",
      () =>
        backups.restore(
          (async function* () {
            for (const { chunk } of backup) yield { chunk, replace: true };
          })(),
        ),
    ],
    ReleaseJobs: ["job.release \\w+ default", () => jobs.releaseJobs({ all: true, pool: "default" })],
  };
  const trail = async () => (await admin.audit.listAuditEntries({ pageSize: 1000 })).entries;
  for (const [entry, make] of Object.values(changes)) {
    const before = (await trail()).length;
    await make();
    const added = (await trail()).slice(0, -before).map((e) => `${e.actor} ${e.action} ${e.subject} ${e.pool}`);
    expect(added).toEqual([expect.stringMatching(`^admin ${entry}$`)]);
  }
  expect((await trail()).find(({ action }) => action === "workspace.set")?.detail).toBe("set env A");
  expect(JSON.stringify(await rig.db.rows(sql`select * from audit_entries`))).not.toContain("hunter2");

  const accounted = [...Object.keys(changes), ...Object.values(EXEMPT).flatMap((names) => names.split(" "))];
  const writing = SERVICES.flatMap(({ methods }) => methods).filter(
    ({ idempotency }) => idempotency !== MethodOptions_IdempotencyLevel.NO_SIDE_EFFECTS,
  );
  expect(writing.map(({ name }) => name).filter((name) => !accounted.includes(name))).toEqual([]);
});

it("commits or rolls back an entry together with its change", async () => {
  const { admin, db } = await newRig();
  expect(await verdictOn(admin.pools.updatePool({ name: "absent", description: "x" }))).toBe("not_found");
  expect((await admin.audit.listAuditEntries({})).entries).toEqual([]);
  await db.rows(sql`alter table audit_entries add check (false)`);
  expect(await verdictOn(admin.pools.createPool({ name: "p" }))).toMatch(/^failed/);
  expect(await verdictOn(admin.pools.getPool({ name: "p" }))).toBe("not_found");
});

it("makes one entry for each pool of a cancel, and shows an admin only the entries of its pools", async () => {
  const rig = await newRig();
  await rig.admin.pools.createPool({ name: "gpu" });
  const jobs = await rig.admin.submitAll([...Array(200).fill(TRUE), { ...TRUE, pool: "gpu" }]);
  const cancel = () => rig.admin.jobs.cancelJobs({ ids: jobs.map(({ id }) => id), force: true });
  await cancel().then(cancel);
  await rig.userToken("viewer", ["gpu", "default"]);
  const narrow = await rig.user("admin", ["gpu"]);
  const actions = async (request = {}, { audit } = rig.admin) =>
    (await audit.listAuditEntries(request)).entries.map(({ action, pool }) => `${action} ${pool}`);

  expect((await actions({ search: "JOB.F" })).sort()).toEqual(["job.force default", "job.force gpu"]);
  expect(await actions({ search: "and 199 more" })).toEqual(["job.force default"]);
  expect(await actions({ search: "%" })).toEqual([]);
  expect(await actions({ pool: "default" })).toEqual(["token.create ", "job.force default"]);
  expect(await actions({}, narrow)).toEqual(["token.create gpu", "job.force gpu", "pool.create gpu"]);
  expect(await verdictOn(actions({ pool: "default" }, narrow))).toBe("forbidden");
  const { nextPageToken: pageToken } = await rig.admin.audit.listAuditEntries({ pageSize: 2 });
  expect(await actions({ pageToken })).toEqual((await actions()).slice(2));
});

it("records sign-ins and changes made directly on the database, and keeps them for a year or the retention period", async () => {
  const { url, db, context } = await newRig();
  await sessionOf(url, { token: ADMIN_TOKEN });
  await rotateKey(db, context.settings, "another-secret-key-0123456789abcdefgh");
  await forgetKey(db);
  await resetAdminToken(db);
  const after = async (days: number, retentionDays: number) => {
    context.settings.retentionMs = retentionDays * DAY_MS;
    await expireOnce(context, new Date(Date.now() + days * DAY_MS));
    const rows = await db.rows(sql`select * from audit_entries order by sequence`);
    return rows.map(({ actor, action }) => `${actor} ${action}`);
  };
  const direct = ["key.rotate", "key.forget", "token.reset"].map((action) => `(database access) ${action}`);
  expect(await after(364, 1)).toEqual(["admin session.create", ...direct]);
  expect(await after(366, 400)).toHaveLength(4);
  expect(await after(366, 1)).toEqual([]);

  await db.rows(sql`drop table audit_entries`);
  expect(await resetAdminToken(db)).toMatch(/^mst_user_/);
});
