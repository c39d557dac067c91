import { expect, it } from "vitest";
import { type Muster, PlanStatus, Role, WebhookEvent } from "../../../../client/index.js";
import { fireDueSchedules } from "../../../../server/features/schedules/fire.js";
import { applyDuePlans } from "../../../../server/features/terraform/plans/auto-apply.js";
import { WebhookDispatcher } from "../../../../server/features/webhooks/dispatcher.js";
import { sql } from "../../../../server/platform/db/sql.js";
import { all } from "../../../support/files.js";
import { AUDIENCE, newIssuer, SUBJECT } from "../../../support/issuer.js";
import { addPerson } from "../../../support/people.js";
import { newRig, PuppetAgent, type Rig, verdictOn } from "../../../support/protocol.js";
import { newTerraformRig } from "../../../support/terraform-rig.js";

const DAY_MS = 86_400_000;
const TRUE = { kind: { case: "command" as const, value: { argv: ["true"] } } };
const OPERATOR = { role: "operator", pool: "default" } as const;

async function createToken(rig: Rig, { tokens }: Muster, role = Role.OPERATOR, name = "") {
  return rig.clientFor((await tokens.createToken({ name, scope: { case: "user", value: { role } } })).secret);
}

function restore({ admin }: Rig, backup: { chunk: Uint8Array }[]) {
  return admin.backups.restore(
    (async function* () {
      for (const { chunk } of backup) yield { chunk, replace: true };
    })(),
  );
}

it("lets nobody approve their own plan with anything that they made, however indirectly", async () => {
  const { rig, admin, plan, submitApply } = await newTerraformRig({ requireApproval: true });
  const issuer = await newIssuer(rig.lab);
  const scope = { role: Role.ADMIN };
  const exchange = async (rule: string) =>
    rig.clientFor((await admin.federation.exchangeToken({ oidcToken: await issuer.sign(), rule })).secret);
  const createRule = async ({ federation }: Muster, name: string) => {
    await federation.createTrustRule({
      rule: { name, issuer: issuer.url, audience: AUDIENCE, subject: SUBJECT, scope },
    });
    return exchange(name);
  };
  const ana = await addPerson(rig, "ana", { role: "admin" });
  const bob = await addPerson(rig, "bob", OPERATOR);

  for (const [name, planner] of Object.entries({ ana: ana.client, token: await rig.user("admin") })) {
    const id = await plan(planner);
    const made = await createToken(rig, planner, Role.ADMIN);
    const ofRule = await createRule(made, name);
    await createRule(admin, `rekeyed-${name}`);
    await planner.federation.updateTrustRule({
      name: `rekeyed-${name}`,
      jwks: JSON.stringify({ keys: [issuer.key.jwk] }),
    });
    const indirect = [
      await createToken(rig, made),
      ofRule,
      await createToken(rig, ofRule),
      await exchange(`rekeyed-${name}`),
    ];
    const jobs = [{ kind: { case: "terraform" as const, value: { planId: id } } }];
    for (const approver of [planner, made, ...indirect]) {
      expect((await approver.terraform.getPlan({ id })).plan.needsOtherApprover).toBe(true);
      await expect(submitApply(id, approver)).rejects.toThrow("requires approval");
      await expect(approver.schedules.createSchedule({ name, cron: "@daily", jobs })).rejects.toThrow(
        "requires approval",
      );
    }
    await admin.schedules.createSchedule({ name, cron: "@daily", jobs });
    await expect(planner.people.handOverSchedule({ schedule: name, person: "bob" })).rejects.toThrow(
      "requires approval",
    );
  }

  const withToken = await plan(await createToken(rig, ana.client));
  await expect(submitApply(withToken, ana.client)).rejects.toThrow("the plan is your own");
  const ofCi = await plan(await exchange("ana"));
  await expect(submitApply(ofCi, await exchange("ana"))).rejects.toThrow("the plan is your own");
  expect(await verdictOn(submitApply(withToken, bob.client))).toBe("accepted");
});

it("lets no CI job approve as one trust rule what it can plan as another", async () => {
  const { rig, admin, plan, submitApply } = await newTerraformRig({ requireApproval: true });
  const issuer = await newIssuer(rig.lab);
  const subjects = { any: "repo:acme@1/*", reviews: "repo:acme@1/infra@2:pull_request", main: SUBJECT };
  for (const [name, subject] of Object.entries(subjects))
    await admin.federation.createTrustRule({
      rule: { name, issuer: issuer.url, audience: name, subject, scope: { role: Role.OPERATOR } },
    });
  const actAs = async (aud: string, sub = SUBJECT) =>
    rig.clientFor((await admin.federation.exchangeToken({ oidcToken: await issuer.sign({ aud, sub }) })).secret);
  const [own, reviewed] = [await plan(await actAs("any")), await plan(await actAs("reviews", subjects.reviews))];
  await expect(submitApply(own, await actAs("main"))).rejects.toThrow("requires approval");
  expect(await verdictOn(submitApply(reviewed, await actAs("main")))).toBe("accepted");
});

it("keeps a plan its author's when others retry it", async () => {
  const { rig, admin, submitPlan } = await newTerraformRig({ requireApproval: true });
  const people = [];
  for (const name of ["ana", "bob", "cat", "dan"]) people.push((await addPerson(rig, name, OPERATOR)).client);
  let id = await submitPlan(people[0]);
  for (const { jobs } of people.slice(1, 3)) {
    await admin.jobs.cancelJobs({ ids: [id] });
    id = (await jobs.retryJob({ id })).job.id;
  }
  const plans = await Promise.all(people.map(({ terraform }) => terraform.getPlan({ id })));
  expect(plans.map(({ plan }) => plan.needsOtherApprover)).toEqual([true, true, true, false]);
});

it("counts a person's tokens as one user for fair share, their own jobs and the audit trail", async () => {
  const rig = await newRig();
  const [ana, bob] = [await addPerson(rig, "ana", OPERATOR), await addPerson(rig, "bob", OPERATOR)];
  const [second, third] = [await createToken(rig, ana.client), await createToken(rig, ana.client)];
  const namesake = await createToken(rig, rig.admin, Role.OPERATOR, "ana");
  const ids = [];
  for (const client of [ana.client, second, third, bob.client]) ids.push(await rig.submit({}, client));
  await rig.agent({ concurrency: 2 });
  await rig.schedule();
  expect(await Promise.all(ids.map(async (id) => (await rig.job(id)).is))).toEqual([
    "allocated",
    "queued",
    "queued",
    "allocated",
  ]);

  await namesake.jobs.cancelJobs({ ids: [await rig.submit({}, namesake)] });
  await second.jobs.cancelJobs({ ids: [ids[2]] });
  expect((await third.jobs.listJobs({ mine: true })).jobs.map(({ id }) => id).reverse()).toEqual(ids.slice(0, 3));
  const cancels = async (person = "") =>
    (await rig.admin.audit.listAuditEntries({ search: "job.cancel", person })).entries;
  expect(await cancels()).toMatchObject([true, false].map((byPerson) => ({ actor: "ana", byPerson })));
  expect(await cancels("ana")).toMatchObject([{ subject: ids[2] }]);
});

it("ends the tokens and streams of someone who is disabled for good, and lists what they leave", async () => {
  const { rig, admin, plan, planOf, submitApply } = await newTerraformRig();
  const ana = await addPerson(rig, "ana", { role: "admin" });
  await addPerson(rig, "bob", { role: "admin" });
  const made = await createToken(rig, ana.client);
  const planId = await plan(ana.client, { autoApply: true });
  const job = await rig.submit({ require: { os: "none" } }, made);
  await made.schedules.createSchedule({ name: "hers", cron: "@daily", jobs: [TRUE] });
  await admin.schedules.createSchedule({ name: "other", cron: "@daily", jobs: [TRUE] });
  await ana.client.tokens.createToken({ name: "fleet", scope: { case: "agentPool", value: { pool: "default" } } });
  const rule = { name: "ci", issuer: "http://127.0.0.1:1", audience: "a", subject: "s", scope: { role: Role.VIEWER } };
  await ana.client.federation.createTrustRule({ rule });
  rig.context.settings.heartbeatMs = 100;
  const stream = made.jobs.watchJob({ id: job })[Symbol.asyncIterator]();
  await stream.next();

  for (const _ of ["first", "again"])
    expect(await admin.people.disablePerson({ name: "ana" })).toMatchObject({
      schedules: [{ name: "hers", createdBy: "ana", obstacle: expect.stringContaining("ana has been disabled") }],
      poolTokens: [{ name: "fleet" }],
      trustRules: ["ci"],
      liveJobIds: [job],
    });
  await expect(all({ [Symbol.asyncIterator]: () => stream })).rejects.toThrow("ana has been disabled");
  await applyDuePlans(rig.context);
  expect(await planOf(planId)).toMatchObject({ status: PlanStatus.READY, reason: expect.stringContaining("disabled") });
  expect([(await rig.job(job)).is, await verdictOn(submitApply(planId))]).toEqual(["queued", "accepted"]);

  await admin.people.enablePerson({ name: "ana" });
  for (const { tokens } of [ana.client, made]) await expect(tokens.whoAmI({})).rejects.toThrow("was revoked");
});

it("lets nobody who is disabled back in by a pool token, a trust rule or a webhook of theirs", async () => {
  const rig = await newRig();
  const { people, federation, webhooks, backups } = rig.admin;
  const issuer = await newIssuer(rig.lab);
  const { client } = await addPerson(rig, "ana", { role: "admin" });
  const { token, secret } = await client.tokens.createToken({
    scope: { case: "agentPool", value: { pool: "default" } },
  });
  const [old, fresh] = ["old", "fresh"].map((name) => new PuppetAgent(rig, secret, token.id, { name }));
  await old.register();
  const rule = { name: "ci", issuer: issuer.url, audience: AUDIENCE, subject: SUBJECT, scope: { role: Role.ADMIN } };
  await client.federation.createTrustRule({ rule });
  const exchange = async () =>
    rig.clientFor((await federation.exchangeToken({ oidcToken: await issuer.sign() })).secret);
  const job = await exchange();
  for (const creator of [client, job])
    await creator.webhooks.createWebhook({ url: `${issuer.url}/hook`, events: [WebhookEvent.FAILED] });
  const backup = await all(backups.backup({}));

  const disable = () => people.disablePerson({ name: "ana", force: true });
  expect(await disable()).toMatchObject({ trustRules: ["ci"], webhookIds: { length: 2 } });
  await restore(rig, backup);
  await expect(fresh.register()).rejects.toThrow("takes no new agents, since its creator ana has been disabled");
  await old.register();
  await expect(exchange()).rejects.toThrow("muster trust resume ci");
  await rig.submit();
  await old.finish((await old.take()).allocation, 1);
  const dispatcher = new WebhookDispatcher(rig.context, new AbortController().signal);
  await dispatcher.dispatchOnce().then(() => dispatcher.settled());
  const stopped = { pending: 1, lastError: expect.stringContaining("ana, who set it up, has been disabled") };
  expect((await webhooks.listWebhooks({})).webhooks).toMatchObject([stopped, stopped]);
  expect(issuer.requests).not.toContain("/hook");

  await federation.updateTrustRule({ name: "ci", resume: true });
  expect((await disable()).trustRules).toEqual([]);
  expect([await verdictOn(exchange()), await verdictOn(job.tokens.whoAmI({}))]).toEqual(["accepted", "bad_token"]);
});

it("keeps a person's schedule past their login, and hands it only to someone who may submit its jobs", async () => {
  const rig = await newRig();
  const { people, tokens, jobs } = rig.admin;
  const [ana, bob] = [await addPerson(rig, "ana", OPERATOR), await addPerson(rig, "bob", OPERATOR)];
  await addPerson(rig, "cat", OPERATOR);
  await addPerson(rig, "dan", { role: "viewer", pool: "default" });
  await ana.client.schedules.createSchedule({ name: "s", cron: "@daily", allowOverlap: true, jobs: [TRUE] });
  let days = 0;
  const tick = () => fireDueSchedules(rig.context, new Date(Date.now() + ++days * DAY_MS));
  const handOver = (person: string, client = rig.admin) => client.people.handOverSchedule({ schedule: "s", person });

  await tokens.revokeToken({ id: ana.token.id });
  await tick();
  await people.disablePerson({ name: "ana" });
  await tick();
  await expect(handOver("ana")).rejects.toThrow("ana has been disabled");
  await expect(handOver("dan")).rejects.toThrow("needs the role operator, and dan has the role viewer");
  await expect(handOver("cat", bob.client)).rejects.toThrow("only an admin of every pool");
  expect((await handOver("", bob.client)).schedule).toMatchObject({ createdBy: "bob", obstacle: "" });
  await tick();
  await handOver("cat");
  await tick();
  expect((await jobs.listJobs({})).jobs.map(({ submittedBy }) => submittedBy)).toEqual(["cat", "bob", "ana"]);
  await rig.db.rows(sql`update people set confirmed_until = now() where name = 'bob'`);
  expect(await verdictOn(handOver("bob"))).toBe("wrong_state");
});

it("gives back nothing by a restore that was taken away since, and has everyone sign in again", async () => {
  const [rig, unrelated] = [await newRig(), await newRig()];
  const { people, pools, backups } = rig.admin;
  await pools.createPool({ name: "gone" });
  await addPerson(rig, "ana", OPERATOR);
  const bob = await addPerson(rig, "bob", OPERATOR, { role: "viewer" }, { role: "admin", pool: "gone" });
  await people.updateTeam({ name: "bob", groups: { names: ["bob", "dropped"] }, addMembers: ["ana", "bob"] });
  const backup = await all(backups.backup({}));
  await addPerson(rig, "newer", OPERATOR);
  for (const name of ["ana", "newer"]) await people.disablePerson({ name });
  await people.deleteTeam({ name: "ana" });
  await people.updateTeam({ name: "bob", groups: { names: ["bob"] }, removeMembers: ["ana"] });
  await people.revokeGrant({ id: (await people.listGrants({})).grants.find(({ role }) => role === Role.VIEWER).id });
  await pools.deletePool({ name: "gone", force: true });

  await restore(rig, backup);
  const disabled = (await people.listPeople({})).people.filter(({ disabledAt }) => disabledAt);
  expect(disabled.map(({ name }) => name)).toEqual(["ana", "newer"]);
  expect((await people.listTeams({})).teams).toMatchObject([{ name: "bob", groups: ["bob"], members: ["bob"] }]);
  expect((await people.listGrants({})).grants.map(({ place }) => place.value).sort()).toEqual(["default", "gone"]);
  await expect(bob.client.tokens.whoAmI({})).rejects.toThrow("sign in again");

  await addPerson(unrelated, "cat", OPERATOR);
  await restore(unrelated, backup);
  expect((await unrelated.admin.people.listGrants({})).grants).toHaveLength(4);
});
