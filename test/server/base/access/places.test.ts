// Walks every RPC, list, stream, route and metric with callers whose rights are somewhere else, or too low just here.
// permissions.test.ts has the other half: which kinds of caller each RPC admits at all.
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { createClient } from "@connectrpc/connect";
import type { FastifyInstance } from "fastify";
import { expect, it } from "vitest";
import { Forge, Role, WebhookEvent } from "../../../../client/index.js";
import { ROLES, type RoleName } from "../../../../model/roles.js";
import { CLOUD_ROUTES } from "../../../../server/features/cloud/routes.js";
import { upsertTrigger } from "../../../../server/features/triggers/store.js";
import { sql } from "../../../../server/platform/db/sql.js";
import { SERVICES } from "../../../../server/transport/api/routes.js";
import { newCloudRig } from "../../../support/cloud-rig.js";
import { archiveOf, digestOf, uploadBytes } from "../../../support/files.js";
import { newFleet } from "../../../support/machines.js";
import { addPerson, type TestGrant } from "../../../support/people.js";
import { NO_DELETES, useStandInConftest } from "../../../support/policies.js";
import { verdictOn } from "../../../support/protocol.js";
import { storeRepo } from "../../../support/repos.js";
import { saveState, stateFile } from "../../../support/terraform-rig.js";

const METHODS = SERVICES.filter(({ typeName }) => typeName.startsWith("muster.")).flatMap(({ methods }) => methods);
const TRUE = { kind: { case: "command" as const, value: { argv: ["true"] } } };
const ARCHIVE = archiveOf([{ path: "main.tf" }]);
const SUCCESSES = 424_242;

/** The least right that reaches something. With `shows`, the call is a list, which has that text or leaves it out. */
type Row = [need: TestGrant, request: object, shows?: string];

const onW = (role: RoleName): TestGrant => ({ role, workspace: "w" });
const inPool = (role: RoleName, pool = "default"): TestGrant => ({ role, pool });

const OF_NO_PLACE = {
  "only agents and jobs call it":
    "Register Heartbeat Watch StartJobs AppendLogs FinishJobs SavePlan RecoverState IssueIdentity ReadInput",
  "it is about the caller": "WhoAmI CreateSignInLink ApproveLogin WritePart ExchangeToken",
  "it is about a login": "GetLoginOptions StartDeviceLogin GetDeviceLogin AnswerDeviceLogin FinishLogin EndLogin",
};
const FOR_OWNERS =
  "Backup Restore ListPeople DisablePerson EnablePerson CreateTeam UpdateTeam ListTeams DeleteTeam CreateGrant ListGrants RevokeGrant CreateTrustRule UpdateTrustRule ListTrustRules DeleteTrustRule";

/** Everything here is in the pool `default` or its workspace `w`. Outsiders have `other`, and `mine`, which is beside `w`. */
async function newWorld() {
  const routes: string[] = [];
  const listen = (message: unknown) =>
    (message as { fastify: FastifyInstance }).fastify.addHook("onRoute", ({ method, url }) => {
      if (!/^\/(muster\.|grpc\.|api\/v2\/)/.test(url))
        routes.push(
          ...[method]
            .flat()
            .filter((verb) => verb !== "HEAD")
            .map((verb) => `${verb} ${url}`),
        );
    });
  subscribe("fastify.initialization", listen);
  const cloud = await newCloudRig();
  unsubscribe("fastify.initialization", listen);
  const { rig, admin, agent } = cloud;
  const { terraform, schedules } = admin;

  await admin.pools.createPool({ name: "other" });
  for (const name of ["mine", "gone"]) await terraform.createWorkspace({ name });
  await terraform.deleteWorkspace({ name: "gone" });
  await admin.secrets.setSecret({ name: "PROD_KEY", value: Buffer.from("hunter2") });
  await admin.variableSets.createVariableSet({ variableSet: { name: "common" } });
  await saveState(admin, stateFile(1, { outputs: { address: { type: "string", value: "10.1.2.3" } } }));
  const plan = await cloud.plan();
  await rig.submit({ artifacts: ["out"] });
  const { id: job, allocation, job: jobClient } = await cloud.start();
  await uploadBytes(jobClient, ARCHIVE);
  await agent.finish(allocation, 0);
  const waiting = { ...TRUE, approve: true };
  const [gated, batch] = [await rig.submit(waiting), await rig.submit({ ...waiting, batch: { count: 2 } })];
  const [{ pipelineId: pipeline }] = (await admin.jobs.submitJobs({ jobs: [waiting], pipeline: { name: "p" } })).jobs;
  const planSpec = { kind: { case: "terraform" as const, value: { workspace: "w" } } };
  const inputs = [await uploadBytes(admin, ARCHIVE).then(() => digestOf(ARCHIVE))];
  await schedules.createSchedule({ name: "nightly", cron: "@daily", jobs: [waiting] });
  const author = (await addPerson(rig, "author", onW("operator"))).client;
  await uploadBytes(author, ARCHIVE);
  await author.schedules.createSchedule({ name: "drift", cron: "@daily", jobs: [{ ...planSpec, inputs }] });
  const tick = (await author.schedules.runSchedule({ name: "drift" })).pipeline.id;
  const receiver = { url: `${rig.url}/hook`, events: [WebhookEvent.LOST], pool: "default" };
  const webhook = (await admin.webhooks.createWebhook(receiver)).webhook.id;
  useStandInConftest(rig.lab);
  const policy = {
    name: "no-deletes",
    pool: "default",
    workspaces: ["w"],
    advisory: true,
    files: { "a.rego": NO_DELETES },
  };
  await admin.policies.setPolicy(policy);
  const { id: repoId, commit } = await storeRepo(rig, "infra");
  const trigger = {
    name: "ci",
    file: "ci.yaml",
    onPush: true,
    onPullRequest: false,
    pools: ["default"],
    setBy: "admin",
  };
  const unlimited = { branches: [], onlyJobs: [], secrets: [], audiences: [] };
  await rig.db.transaction((tx) => upsertTrigger(tx, { repoId, ...trigger, ...unlimited }));
  const token = (await rig.userToken("viewer", ["default"])).token.id;
  const fleet = await newFleet({ min: 1 }, rig);
  await fleet.pass();
  const [{ id: machine }] = await fleet.joinAll();
  await rig.db.rows(sql`
    insert into activity (span_seconds, start, pool, queued, active, started, total_wait_ms, longest_wait_ms, succeeded,
      failed, timed_out, lost, canceled)
    select span, to_timestamp(floor(extract(epoch from now()) / span) * span), 'default', 0, 0, 0, 0, 0, ${SUCCESSES}, 0, 0, 0, 0
    from unnest(array[10, 30, 60, 300, 600, 3600]) span`);

  const upload = { upload: { pool: "default", digest: digestOf(ARCHIVE) } };
  const foreignUpload = { upload: { ...upload.upload, pool: "auto" } };
  const byId = (role: RoleName, key = "id", more = {}): Row[] => [
    [onW(role), { [key]: plan, ...more }],
    [inPool(role), { [key]: job, ...more }],
  ];
  const submissions: Row[] = [
    [onW("planner"), { jobs: [{ ...planSpec, inputs }] }],
    [inPool("operator"), { jobs: [{ ...waiting, pool: "default" }] }],
    [inPool("admin"), { jobs: [{ ...waiting, pool: "default", noIsolation: true }] }],
    [inPool("admin"), { jobs: [{ ...waiting, pool: "default", priority: 5 }] }],
  ];
  const ofSchedules = (role: RoleName, key = "name"): Row[] => [
    [onW(role), { [key]: "drift" }],
    [inPool(role), { [key]: "nightly" }],
  ];
  const listed = (shows: string, need = inPool("viewer")): Row[] => [
    [need, {}, shows],
    [need, { pool: need.pool ?? "default" }, shows],
  ];
  const userScope = (value: object) => ({ scope: { case: "user", value: { role: Role.ADMIN, ...value } } });

  // Those who have the right go through the rows in this order, so whatever removes something comes late.
  const rows: Record<string, Row[]> = {
    GetJob: [
      ...byId("viewer"),
      [inPool("viewer"), { id: batch }],
      [inPool("viewer"), { id: pipeline }],
      [onW("viewer"), { id: tick }],
    ],
    ListJobs: [
      ...listed(plan, onW("viewer")),
      ...listed(job),
      [inPool("viewer"), { foldBatches: true }, batch],
      [inPool("viewer"), { batchId: batch }],
      [inPool("viewer"), { pipelineId: pipeline }],
      [inPool("viewer"), { pipelines: true }, pipeline],
      [onW("viewer"), { pipelines: true }, tick],
    ],
    FindJobIds: [
      ...[plan, tick].map((id): Row => [onW("viewer"), { prefix: id }, id]),
      ...[job, batch, pipeline].map((id): Row => [inPool("viewer"), { prefix: id }, id]),
    ],
    GetBatchGrid: [[inPool("viewer"), { id: batch }]],
    GetJobGraph: byId("viewer"),
    WatchJob: byId("viewer"),
    WatchBatch: [[inPool("viewer"), { id: batch }]],
    ReadLogs: byId("viewer"),
    ListArtifacts: byId("viewer"),
    ReadArtifacts: [[inPool("viewer"), { jobId: job, attempt: 1 }]],
    GetActivity: listed(String(SUCCESSES)),
    ListConcerns: [...listed(plan, onW("viewer")), ...listed(gated)],
    GetTimeline: listed(job),
    ListAgents: listed(agent.id),
    GetAgent: [[inPool("viewer"), { id: agent.id }]],
    ListPools: [[inPool("viewer"), {}, '"default"']],
    GetPool: [[inPool("viewer"), { name: "default" }]],
    ListMachines: listed(machine, inPool("viewer", "auto")),
    ListPolicies: [[onW("viewer"), {}, policy.name]],
    ListRepos: [[inPool("viewer"), {}, "infra"]],
    ListTriggers: [[inPool("viewer"), {}, "ci.yaml"]],
    GetRepo: [[inPool("viewer"), { name: "infra" }]],
    ListSecrets: listed("PROD_KEY"),
    ListSchedules: [
      [onW("viewer"), {}, "drift"],
      [inPool("viewer"), {}, "nightly"],
    ],
    GetSchedule: ofSchedules("viewer"),
    ListWorkspaces: [[onW("viewer"), {}, '"name":"w"']],
    ListDeletedWorkspaces: [[inPool("viewer"), {}, "gone"]],
    GetWorkspace: [[onW("viewer"), { name: "w" }]],
    GetWorkspaceAccess: [[onW("operator"), { workspace: "w" }]],
    GetPlan: [[onW("viewer"), { id: plan }]],
    ListPlans: [
      [onW("viewer"), { workspace: "w" }],
      [onW("viewer"), {}, plan],
      [onW("viewer"), { pending: true }, plan],
    ],
    GetVariableSet: [[inPool("viewer"), { name: "common" }]],
    ListVariableSets: listed("common"),
    ListStates: [[onW("viewer"), { workspace: "w" }]],
    GetOutputs: [[onW("viewer"), { workspace: "w" }]],
    ReadPlan: [[onW("operator"), { id: plan, file: 1 }]],
    ReadState: [[onW("operator"), { workspace: "w" }]],
    ListAuditEntries: listed("PROD_KEY", inPool("admin")),
    ListWebhooks: [[inPool("admin"), {}, webhook]],
    ListTokens: [[inPool("admin"), {}, token]],

    StartUpload: [[inPool("planner", "auto"), { ...foreignUpload, size: BigInt(ARCHIVE.length) }]],
    WriteChunk: [[inPool("planner", "auto"), { ...foreignUpload, data: ARCHIVE }]],
    FinishUpload: [[inPool("planner", "auto"), foreignUpload]],
    PreviewJobs: submissions,
    SubmitJobs: submissions,
    RetryJob: [
      [inPool("operator"), { id: job }],
      [inPool("operator"), { id: pipeline }],
      [onW("operator"), { id: plan }],
    ],
    CreateTunnel: [[inPool("operator"), { jobId: job, target: { kind: { case: "exec", value: { argv: ["sh"] } } } }]],
    ReleaseJobs: [
      [inPool("operator"), { ids: [plan] }],
      [inPool("operator"), { all: true, pool: "default" }],
    ],
    ApproveJob: [[inPool("operator"), { id: gated }]],
    RejectJob: [[inPool("operator"), { id: batch }]],
    CancelJobs: [
      [onW("operator"), { ids: [plan, tick] }],
      ...[job, batch, pipeline].map((id): Row => [inPool("operator"), { ids: [id] }]),
    ],
    CreateSchedule: [
      [onW("operator"), { name: "a", cron: "@daily", jobs: [planSpec] }],
      [inPool("operator"), { name: "b", cron: "@daily", jobs: [{ ...TRUE, pool: "default" }] }],
    ],
    PauseSchedule: ofSchedules("operator"),
    ResumeSchedule: ofSchedules("operator"),
    RunSchedule: [[onW("operator"), { name: "drift" }]],
    UpdateSchedule: [
      [onW("operator"), { name: "drift" }],
      [inPool("operator"), { name: "nightly", jobs: [{ ...TRUE, pool: "default" }] }],
    ],
    HandOverSchedule: ofSchedules("operator", "schedule"),
    DeleteSchedule: ofSchedules("operator"),
    CreateWorkspace: [[inPool("operator"), { name: "mine-too", settings: { pool: "default" } }]],
    UpdateWorkspace: [[onW("operator"), { name: "w", settings: { pool: "default" } }]],
    CreateVariableSet: [[inPool("operator"), { variableSet: { name: "more", pool: "default" } }]],
    UpdateVariableSet: [[inPool("operator"), { variableSet: { name: "common" } }]],
    DeleteVariableSet: [[inPool("operator"), { name: "common" }]],
    LockWorkspace: [[onW("operator"), { name: "w" }]],
    UnlockWorkspace: [[onW("operator"), { name: "w" }]],
    SaveState: [[onW("operator"), { workspace: "w", file: { name: "state", digest: digestOf(stateFile(2)) } }]],
    PlanBranch: [[onW("operator"), { workspace: "w" }]],
    DiscardPlan: [[onW("operator"), { id: plan }]],
    UndeleteWorkspace: [[inPool("admin"), { name: "gone" }]],
    SetPolicy: [[inPool("admin"), policy]],
    DeletePolicy: [[inPool("admin"), { name: policy.name }]],
    SetSecret: [[inPool("admin"), { pool: "default", name: "PROD_KEY", value: Buffer.from("other") }]],
    DeleteSecret: [[inPool("admin"), { pool: "default", name: "PROD_KEY" }]],
    PauseAgent: [[inPool("operator"), { id: agent.id }]],
    ResumeAgent: [[inPool("operator"), { id: agent.id }]],
    DrainAgent: [[inPool("operator"), { id: agent.id }]],
    RemoveAgent: [[inPool("admin"), { id: agent.id }]],
    RebootMachine: [[inPool("admin", "auto"), { id: machine }]],
    ReplaceMachine: [[inPool("admin", "auto"), { id: machine }]],
    CreateRepo: [[inPool("admin"), { name: "infra", forge: Forge.GITEA, pools: ["default"] }]],
    SyncRepo: [[inPool("operator"), { name: "infra" }]],
    AllowPullRequest: [[inPool("operator"), { name: "infra", number: 1, commit }]],
    SetTrigger: [[inPool("operator"), { repo: "infra", settings: { file: "a.yaml", onPush: true } }]],
    DeleteTrigger: [[inPool("operator"), { repo: "infra", name: "ci" }]],
    UpdateRepo: [[inPool("admin"), { name: "infra" }]],
    DeleteRepo: [[inPool("admin"), { name: "infra" }]],
    CreatePool: [[inPool("admin"), { name: "default" }]],
    UpdatePool: [[inPool("admin"), { name: "default" }]],
    DeletePool: [[inPool("admin"), { name: "default" }]],
    CreateWebhook: [[inPool("admin"), receiver]],
    DeleteWebhook: [[inPool("admin"), { id: webhook }]],
    CreateToken: [
      [inPool("admin"), { scope: { case: "agentPool", value: { pool: "default" } } }],
      [onW("admin"), userScope({ pools: ["default"], workspaces: ["w"] })],
    ],
    RevokeToken: [[inPool("admin"), { id: token }]],
    DeleteJobs: [
      [inPool("admin"), { ids: [job] }],
      [inPool("admin"), { ids: [plan] }],
    ],
    DeleteWorkspace: [[onW("admin"), { name: "w" }]],
  };

  const people = new Map<string, Promise<string>>();
  /** Returns the token of someone with exactly these grants, who has uploaded what the rows name if they may. */
  const withGrants = (...grants: TestGrant[]) => {
    const key = JSON.stringify(grants);
    const add = async (name: string) => {
      const { secret, client } = await addPerson(rig, name, ...grants);
      await verdictOn(uploadBytes(client, ARCHIVE, "default"));
      await verdictOn(client.terraform.writePart({ name: "state", data: stateFile(2) }));
      return secret;
    };
    if (!people.has(key)) people.set(key, add(`person-${people.size}`));
    return people.get(key);
  };
  const owner = await addPerson(rig, "owner", { role: "admin" });
  const limited = (await owner.client.tokens.createToken(userScope({ workspaces: ["mine"] }))).secret;
  const listOutsiders = async ({ role, pool, workspace }: TestGrant): Promise<Record<string, string>> => {
    const elsewhere = inPool("admin", "other");
    const lower = ROLES[ROLES.indexOf(role) - 1];
    return {
      "someone with no rights": await withGrants(),
      "an owner's token for another workspace": limited,
      "an admin elsewhere": await withGrants(elsewhere, { role: "admin", workspace: workspace ? "mine" : "*" }),
      ...(lower && { "one role short here": await withGrants(elsewhere, inPool(lower, pool)) }),
    };
  };
  return { ...cloud, routes, rows, withGrants, listOutsiders, ids: { plan, job } };
}

/** Collects whoever reaches a row without its right, and then whoever does not with it. */
async function findWrong<Case extends { label: string; need: TestGrant }>(
  { listOutsiders, withGrants }: Awaited<ReturnType<typeof newWorld>>,
  cases: Case[],
  reaches: (each: Case, token: string) => Promise<boolean>,
) {
  const wrong: string[] = [];
  for (const each of cases)
    for (const [who, token] of Object.entries(await listOutsiders(each.need)))
      if (await reaches(each, token)) wrong.push(`${each.label} is reached by ${who}`);
  for (const each of cases)
    if (!(await reaches(each, await withGrants(each.need)))) wrong.push(`${each.label} is not reached with its right`);
  return wrong;
}

it("lets every RPC reach a place only with the right for that place", async () => {
  const world = await newWorld();
  const { rig, rows, withGrants } = world;
  const others = [...Object.values(OF_NO_PLACE), FOR_OWNERS].flatMap((names) => names.split(" "));
  expect([...Object.keys(rows), ...others].sort()).toEqual(METHODS.map(({ name }) => name).sort());

  const transports = new Map();
  const call = async (name: string, request: object, token: string) => {
    const method = METHODS.find((each) => each.name === name);
    if (!transports.has(token)) transports.set(token, rig.transportFor(token));
    const given = method.methodKind === "client_streaming" ? (async function* () {})() : request;
    const reply = createClient(method.parent, transports.get(token))[method.localName](given);
    if (!(Symbol.asyncIterator in reply)) return reply;
    if (name === "FinishUpload") for await (const _ of reply);
    else return reply[Symbol.asyncIterator]().next();
  };
  const almostOwner = await withGrants(
    ...["default", "other", "auto"].map((pool) => inPool("admin", pool)),
    { role: "admin", workspace: "*" },
    { role: "operator" },
  );
  for (const name of FOR_OWNERS.split(" "))
    expect(await verdictOn(call(name, {}, almostOwner)), name).toBe("forbidden");

  const cases = Object.entries(rows).flatMap(([name, list]) =>
    list.map(([need, request, shows], index) => ({ label: `${name} #${index}`, name, need, request, shows })),
  );
  const wrong = await findWrong(world, cases, async ({ label, name, request, shows }, token) => {
    const reply = call(name, request, token);
    const verdict = await verdictOn(reply);
    expect(verdict, `${label}: ${await reply.then(String, String)}`).not.toMatch(/invalid|bad_token|failed/);
    if (verdict === "forbidden" || verdict === "not_found") return false;
    return (
      !shows ||
      JSON.stringify(await reply, (_, value) => (typeof value === "bigint" ? `${value}` : value)).includes(shows)
    );
  });
  expect(wrong).toEqual([]);
});

it("lets every route, metric and cloud endpoint reach a place only with the right for that place", async () => {
  const world = await newWorld();
  const { rig, routes, rows, ids } = world;
  const send = (route: string, token?: string, body?: string) => {
    const [method, path] = route.split(" ");
    return fetch(rig.url + path, { method, body, headers: token ? { authorization: `Bearer ${token}` } : {} });
  };

  const downloads = ["GET", "POST"].flatMap((method) => [
    [`${method} /download/jobs/:id/log`, onW("viewer"), ids.plan],
    [`${method} /download/jobs/:id/log`, inPool("viewer"), ids.job],
    [`${method} /download/jobs/:id/artifacts`, inPool("viewer"), ids.job],
  ]);
  const backend = ["GET", "POST", "LOCK", "UNLOCK"].map((method) => [
    `${method} /terraform/state/*`,
    onW("operator"),
    "w",
  ]);
  const own = [...downloads, ...backend, ["GET /metrics", inPool("viewer"), "", 'pool="default"']].map(
    ([label, need, id, shows]) => ({
      label,
      need,
      shows,
      route: label.replace(/:id|\*/, id),
      body: label.startsWith("LOCK") ? '{"ID":"1"}' : undefined,
    }),
  );
  // A route that asks for no token is about no place. routes-access.test.ts lists those.
  const needingToken = [];
  for (const route of routes) if ((await send(route.replace(/:\w+|\*/g, "w"))).status === 401) needingToken.push(route);
  expect(needingToken.sort()).toEqual([...new Set(own.map(({ label }) => label))].sort());

  const values = { organization: "default", name: "w", workspace: "ws-w", version: "1", id: ids.plan };
  const cloud = CLOUD_ROUTES.flatMap(({ method, path, rpc, ticket }) => {
    const label = `${method} ${path}`;
    // These name no place, or only what the same token has made. A ticket stands for the token that it was given to.
    if (ticket || /stand-in-state|^GET \/configuration-versions|^POST \/runs$|redacted/.test(label)) return [];
    const isOfPool = /^GET \/organizations.*(entitlement-set|projects)$/.test(label);
    const role = /actions\/(apply|cancel)/.test(label) ? "operator" : rows[rpc.name][0][0].role;
    const filled = path.replace(
      /:(\w+)|\*/g,
      (_, name) => values[name] ?? (path.includes("outputs") ? "wsout-w~address" : "sv-1-w"),
    );
    const data = path.includes("tag") ? [{ attributes: { key: "a" } }] : { attributes: { name: "w" } };
    return {
      label,
      need: isOfPool ? inPool(role, "auto") : rpc.name === "CreateWorkspace" ? inPool(role) : onW(role),
      route: `${method} /api/v2${isOfPool ? filled.replace("default", "auto") : filled}?filter[organization][name]=default&filter[workspace][name]=w`,
      body: method === "GET" ? undefined : JSON.stringify({ data }),
      shows: label.endsWith("/workspaces") && method === "GET" ? '"ws-w"' : undefined,
    };
  });
  const isDeletion = ({ label }) => /^DELETE|safe-delete/.test(label);
  const cases = [...own, ...cloud.filter((each) => !isDeletion(each)), ...cloud.filter(isDeletion)];
  const wrong = await findWrong(world, cases, async (each, token) => {
    if (isDeletion(each)) await verdictOn(rig.admin.terraform.createWorkspace({ name: "w" }));
    const response = await send(each.route, token, each.body);
    const text = await response.text();
    expect(response.status, `${each.label}: ${text}`).toSatisfy((status: number) => status < 500 && status !== 401);
    return response.status !== 403 && response.status !== 404 && text.includes(each.shows ?? "");
  });
  expect(wrong).toEqual([]);

  const scrape = await (
    await send("GET /metrics", await world.withGrants(inPool("viewer", "other"), { role: "admin", workspace: "*" }))
  ).text();
  const series = scrape.split("\n").filter((line) => /^\w/.test(line));
  expect(series.length).toBeGreaterThan(0);
  expect(series.filter((line) => !line.includes('pool="other"'))).toEqual([]);
});
