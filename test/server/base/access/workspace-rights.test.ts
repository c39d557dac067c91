import { join } from "node:path";
import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { pino } from "pino";
import { expect, it, vi } from "vitest";
import { Role, TerraformService } from "../../../../client/index.js";
import { ROLES } from "../../../../model/roles.js";
import { Confinement } from "../../../../proto/gen/muster/v1/agent_service_pb.js";
import { authenticate } from "../../../../server/base/access/callers.js";
import { authorize } from "../../../../server/base/access/permissions.js";
import { hashToken } from "../../../../server/base/access/store.js";
import { fireDueSchedules } from "../../../../server/features/schedules/fire.js";
import { getOutputs } from "../../../../server/features/terraform/state/outputs.js";
import { requireAuthorized } from "../../../../server/features/tunnels/authorization.js";
import { createContext } from "../../../../server/main/context.js";
import { openDatabase } from "../../../../server/platform/db/open.js";
import { sql } from "../../../../server/platform/db/sql.js";
import { FIXTURE_KEY } from "../../../fixtures/key.js";
import { archiveOf, uploadBytes } from "../../../support/files.js";
import { newLab } from "../../../support/fixtures.js";
import { ROOT } from "../../../support/lab.js";
import { newLifecycleRig } from "../../../support/lifecycle-rig.js";
import { newOldDatabase } from "../../../support/old-database.js";
import { addPerson } from "../../../support/people.js";
import { newRig, verdictOn } from "../../../support/protocol.js";

const scope = (role: Role, limits = {}) => ({ scope: { case: "user" as const, value: { role, ...limits } } });

it("gives a workspace nothing more by way of its own settings", async () => {
  const { rig, admin, plan, submitPlan } = await newLifecycleRig();
  await admin.pools.createPool({ name: "dev" });
  for (const name of ["OWN", "PROD"]) await admin.secrets.setSecret({ name, value: Buffer.from("hunter2") });
  const given = { pool: "default", secrets: [{ variable: "KEY", name: "OWN" }], identities: { ID: "own.example" } };
  await admin.terraform.updateWorkspace({ name: "w", settings: given });
  await admin.terraform.createWorkspace({ name: "prod", settings: { shareStateWith: ["reader"] } });
  const { client } = await addPerson(rig, "ana", { role: "admin", workspace: "w*" }, { role: "admin", pool: "dev" });
  const { terraform } = client;
  const set = (change: object) => terraform.updateWorkspace({ name: "w", settings: { ...given, ...change } });

  await expect(set({ secrets: [{ variable: "KEY", name: "PROD" }] })).rejects.toThrow(
    'giving a workspace the secret "PROD" needs the role operator in pool "default", and ana has the role admin on',
  );
  await uploadBytes(admin, archiveOf([{ path: "prod.tfvars" }]));
  const [foreignInput] = (await rig.db.rows(sql`select digest from blobs`)).map(({ digest }) => digest);
  const attempts = {
    "a secret that does not exist": () => set({ secrets: [{ variable: "KEY", name: "NONE" }] }),
    "another audience": () => set({ identities: { ID: "prod.example" } }),
    "a pool of her own": () => set({ pool: "dev", secrets: [] }),
    "a second workspace": () => terraform.createWorkspace({ name: "w2", settings: { pool: "default" } }),
    "a name that a state is shared with": () =>
      terraform.createWorkspace({ name: "reader", settings: { pool: "dev" } }),
    "another's upload": () => submitPlan(client, {}, { pool: "default", inputs: [foreignInput] }),
    "a command": () => rig.submit({ pool: "default" }, client),
  };
  for (const [what, attempt] of Object.entries(attempts)) expect(await verdictOn(attempt()), what).toBe("forbidden");
  await set({ secrets: [{ variable: "RENAMED", name: "OWN", asFile: true }], identities: {}, env: { A: "b" } });

  const old = await plan();
  expect((await client.jobs.getJob({ id: old })).job.spec.env).toEqual({ A: "b" });
  const drift = {
    kind: { case: "terraform" as const, value: { workspace: "w", options: { variables: { a: "b" }, targets: ["t"] } } },
  };
  await admin.schedules.createSchedule({ name: "drift", cron: "@daily", jobs: [{ ...drift, inputs: [foreignInput] }] });
  await terraform.deleteWorkspace({ name: "w" });
  expect(await verdictOn(terraform.undeleteWorkspace({ name: "w", pool: "dev" }))).toBe("not_found");
  await terraform.createWorkspace({ name: "w", settings: { pool: "dev" } });
  expect(await verdictOn(client.jobs.getJob({ id: old }))).toBe("not_found");
  expect((await client.jobs.listJobs({})).jobs).toEqual([]);
  const [{ inputs, kind }] = (await client.schedules.getSchedule({ name: "drift" })).schedule.jobs;
  expect([inputs, kind.value.options.variables, kind.value.options.targets]).toEqual([[], {}, ["t"]]);
});

it("confines the applies of a workspace's own operator as it does a planner's plan, and all that follow them", async () => {
  const { rig, admin, agent, plan, submitPlan, submitApply } = await newLifecycleRig();
  const { secret } = await admin.tokens.createToken(scope(Role.ADMIN, { workspaces: ["w"] }));
  const client = rig.clientFor(secret);
  const confinementOf = async (submission: Promise<string>) => {
    await submission;
    const { allocation, grant } = await agent.take();
    await agent.finish(allocation, 1);
    return grant.confinement;
  };
  expect(await confinementOf(submitPlan(client))).toBe(Confinement.STRICT);
  expect(await confinementOf(submitApply(await plan(client), admin))).toBe(Confinement.ISOLATED);
  expect(await confinementOf(submitPlan(admin))).toBe(Confinement.ISOLATED);
  expect(await confinementOf(submitApply(await plan(admin), client))).toBe(Confinement.STRICT);
  expect(await confinementOf(submitPlan(admin))).toBe(Confinement.STRICT);
});

it("lets a person make tokens that never exceed their present rights", async () => {
  const rig = await newRig();
  for (const name of ["staging-a", "staging_b", "prod"]) await rig.admin.terraform.createWorkspace({ name });
  const ana = await addPerson(
    rig,
    "ana",
    { role: "operator", workspace: "staging*" },
    { role: "viewer", workspace: "prod" },
  );
  const { createToken, listTokens, revokeToken } = ana.client.tokens;
  await expect(createToken(scope(Role.OPERATOR, { workspaces: ["prod"] }))).rejects.toThrow(
    "the token would not have the role operator on workspace prod",
  );
  await expect(createToken(scope(Role.VIEWER, { workspaces: ["{a,b}"] }))).rejects.toThrow("is not a pattern");
  const [wide, narrow] = [
    await createToken(scope(Role.OPERATOR)),
    await createToken(scope(Role.VIEWER, { workspaces: ["staging_*"] })),
  ];
  const namesFor = async ({ secret }) =>
    (await rig.clientFor(secret).terraform.listWorkspaces({})).workspaces.map(({ name }) => name);
  const unlock = (name: string) => verdictOn(rig.clientFor(wide.secret).terraform.unlockWorkspace({ name }));
  expect([await namesFor(wide), await namesFor(narrow)]).toEqual([["prod", "staging-a", "staging_b"], ["staging_b"]]);
  expect([await unlock("staging-a"), await unlock("prod")]).toEqual(["accepted", "forbidden"]);
  expect(await verdictOn(rig.clientFor(wide.secret).tokens.createToken(scope(Role.VIEWER)))).toBe("forbidden");
  expect(await verdictOn(rig.clientFor(narrow.secret).tokens.revokeToken({ id: wide.token.id }))).toBe("not_found");
  expect((await listTokens({})).tokens.map(({ person }) => person)).toEqual(["ana", "ana", "ana"]);

  await rig.db.rows(sql`delete from grants where role = 'operator'`);
  expect([await namesFor(wide), await unlock("staging-a")]).toEqual([["prod"], "forbidden"]);
  await rig.db.rows(sql`update tokens set role = 'viewer' where id = ${ana.token.id}`);
  expect(await verdictOn(revokeToken({ id: wide.token.id }))).toBe("not_found");
  await revokeToken({ id: narrow.token.id });
  await rig.db.rows(sql`update people set confirmed_until = now()`);
  await expect(namesFor(wide)).rejects.toThrow("no longer vouches for ana");

  const lead = await rig.admin.tokens.createToken(scope(Role.ADMIN, { workspaces: ["staging-*"] }));
  const asLead = (workspaces: string[]) =>
    verdictOn(rig.clientFor(lead.secret).tokens.createToken(scope(Role.VIEWER, { workspaces })));
  expect([await asLead(["staging-a*"]), await asLead(["staging*"]), await asLead([])]).toEqual([
    "accepted",
    "forbidden",
    "forbidden",
  ]);

  const bo = await addPerson(rig, "bo", { role: "admin", pool: "default" });
  await rig.db.rows(sql`update tokens set expires_at = now() + interval '1 day' where id = ${bo.token.id}`);
  const forAgents = await bo.client.tokens.createToken({ scope: { case: "agentPool", value: { pool: "default" } } });
  expect([forAgents.token.expiresAt, forAgents.token.person]).toEqual([undefined, ""]);
  const outliving = { ...scope(Role.VIEWER), expiresIn: durationFromMs(2 * 86_400_000) };
  expect(await verdictOn(bo.client.tokens.createToken(outliving))).toBe("forbidden");
  const made = await bo.client.tokens.createToken(scope(Role.VIEWER));
  await bo.client.tokens.revokeToken({ id: bo.token.id });
  await expect(namesFor(made)).rejects.toThrow("was revoked");
});

it("takes a lost right from the streams, tunnels and schedules that someone has already", async () => {
  const rig = await newRig();
  await rig.admin.pools.createPool({ name: "other" });
  const { client, token } = await addPerson(
    rig,
    "ana",
    { role: "operator", pool: "default" },
    { role: "operator", pool: "other" },
  );
  const [agent, id] = [await rig.agent({ features: ["isolation", "exec"] }), await rig.submit({}, client)];
  const { allocation } = await agent.take();
  const jobs = [{ kind: { case: "command" as const, value: { argv: ["true"] } } }];
  await client.schedules.createSchedule({ name: "s", cron: "@daily", jobs });
  await client.tunnels.createTunnel({ jobId: id, target: { kind: { case: "exec", value: { argv: ["sh"] } } } });
  const tunnel = await rig.db.one(sql`select * from tunnels where token_id = ${token.id}`);
  await requireAuthorized(rig.db, tunnel);
  const updates = client.jobs.watchJob({ id })[Symbol.asyncIterator]();
  await updates.next();

  await rig.db.rows(sql`update grants set role = 'viewer' where pool = 'default'`);
  expect(await verdictOn(requireAuthorized(rig.db, tunnel))).toBe("forbidden");
  await fireDueSchedules(rig.context, new Date(Date.now() + 2 * 86_400_000));
  const { schedule } = await rig.admin.schedules.getSchedule({ name: "s" });
  expect(schedule.lastTick.reason).toBe(
    "running a command needs the role operator, and ana has the role viewer in pool default",
  );
  const now = performance.now.bind(performance);
  const clock = vi.spyOn(performance, "now").mockImplementation(() => now() + 3000);
  await agent.finish(allocation, 0);
  await expect(updates.next().finally(() => clock.mockRestore())).rejects.toThrow("the rights of ana have changed");
});

it("leaves the release's tokens exactly their rights, and finds each with one statement", async () => {
  const lab = newLab();
  const url = await newOldDatabase(lab, join(ROOT, "test/fixtures/terraform-1/backup.gz"));
  const log = pino({ level: "silent" });
  const tokens = ROLES.flatMap((role) =>
    [null, ["default"], ["a", "b"]].map((pools) => ({ role, pools, id: `${role}-${pools}` })),
  );
  const old = await openDatabase({ url }, log, "leave");
  for (const { id, role, pools } of tokens)
    await old.db.rows(sql`
      insert into tokens (id, hash, kind, name, role, pools) values (${id}, ${hashToken(id)}, 'user', 'x', ${role}, ${pools})`);
  await old.close();

  const { db, close } = await openDatabase({ url }, log);
  lab.onClose(close);
  const context = createContext({ db, log, settings: { secretKey: FIXTURE_KEY } });
  for (const { id, role, pools } of tokens) {
    const first = vi.fn((statement) => db.first(statement));
    const user = await authenticate({ first }, id);
    expect(user.rights).toEqual((pools ?? [null]).map((pool) => ({ role, pool, patterns: [] })));
    expect([user.token.userId, user.token.creatorIds, first.mock.calls.length]).toEqual([id, [], 1]);
    if (pools?.includes("a")) continue;
    const outputs = getOutputs(context, authorize(user, TerraformService.method.getOutputs), "prod");
    expect(await verdictOn(outputs), id).toBe(role === "viewer" || role === "planner" ? "forbidden" : "accepted");
  }
  const places = await db.rows(sql`select distinct kind, workspace from jobs`);
  expect(places).toEqual([{ kind: "terraform", workspace: "prod" }]);
});
