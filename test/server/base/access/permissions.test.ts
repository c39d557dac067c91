import { createClient } from "@connectrpc/connect";
import { expect, it } from "vitest";
import { ROLES } from "../../../../model/roles.js";
import { sql } from "../../../../server/platform/db/sql.js";
import { SERVICES } from "../../../../server/transport/api/routes.js";
import { newRig, verdictOn } from "../../../support/protocol.js";
import { ADMIN_TOKEN } from "../../../support/server.js";

const READERS = "viewer planner operator admin owner";
const OPERATORS = "operator admin owner";
const PLANNERS = `planner ${OPERATORS}`;
const ADMINS = "admin owner";

// Written out apart from the server's own table, so that a slip in either one shows.
const REACH = {
  [READERS]:
    "GetJob ListJobs FindJobIds GetBatchGrid GetJobGraph GetActivity ListConcerns GetTimeline WatchJob WatchBatch ReadLogs ListAgents GetAgent ListPools GetPool ListMachines ListVariableSets GetVariableSet ListRepos GetRepo ListTriggers ListSchedules GetSchedule GetWorkspace ListWorkspaces ListDeletedWorkspaces GetPlan ListPlans ListStates GetOutputs ListPolicies ListSecrets CreateSignInLink ApproveLogin GetDeviceLogin AnswerDeviceLogin ListTokens RevokeToken",
  [`${READERS} job`]: "WhoAmI ListArtifacts ReadArtifacts",
  [PLANNERS]: "SubmitJobs PreviewJobs CancelJobs RetryJob DiscardPlan",
  [`${PLANNERS} job`]: "StartUpload WriteChunk FinishUpload ReadPlan",
  // The job here is a command, which may call ReadState and yet has no state to read.
  [`${OPERATORS} job`]: "SaveState",
  [`${OPERATORS} agent job`]: "WritePart",
  [OPERATORS]:
    "ApproveJob RejectJob ReleaseJobs CreateTunnel ReadState CreateWorkspace UpdateWorkspace PlanBranch LockWorkspace UnlockWorkspace CreateVariableSet UpdateVariableSet DeleteVariableSet SyncRepo AllowPullRequest SetTrigger DeleteTrigger PauseAgent ResumeAgent DrainAgent CreateSchedule UpdateSchedule RunSchedule PauseSchedule ResumeSchedule DeleteSchedule HandOverSchedule GetWorkspaceAccess",
  [ADMINS]:
    "DeleteWorkspace UndeleteWorkspace DeleteJobs RemoveAgent CreateRepo UpdateRepo DeleteRepo CreatePool UpdatePool DeletePool RebootMachine ReplaceMachine CreateToken SetPolicy DeletePolicy SetSecret DeleteSecret ListAuditEntries CreateWebhook ListWebhooks DeleteWebhook",
  owner:
    "Backup Restore ListPeople DisablePerson EnablePerson CreateTeam UpdateTeam ListTeams DeleteTeam CreateGrant ListGrants RevokeGrant CreateTrustRule UpdateTrustRule ListTrustRules DeleteTrustRule",
  job: "ReadInput SavePlan IssueIdentity",
  pool: "Register",
  agent: "Heartbeat Watch StartJobs AppendLogs FinishJobs RecoverState",
};

const WITHOUT_TOKEN = "GetLoginOptions StartDeviceLogin FinishLogin EndLogin ExchangeToken".split(" ");

const METHODS = SERVICES.filter(({ typeName }) => typeName.startsWith("muster."))
  .flatMap(({ methods }) => methods)
  .filter(({ name }) => !WITHOUT_TOKEN.includes(name));

it("lets each token reach exactly its own RPCs", async () => {
  const rig = await newRig();
  const [agent] = [await rig.agent(), await rig.submit()];
  const tokens: Record<string, string> = {};
  for (const role of ROLES) tokens[role] = (await rig.userToken(role, ["default"])).secret;
  Object.assign(tokens, {
    owner: ADMIN_TOKEN,
    pool: agent.poolToken,
    agent: agent.secret,
    job: (await agent.take()).grant.jobToken,
  });
  const [revoked, expired] = [await rig.userToken("admin"), await rig.userToken("admin")];
  await rig.admin.tokens.revokeToken({ id: revoked.token.id });
  await rig.db.rows(sql`update tokens set expires_at = now() where id = ${expired.token.id}`);
  Object.assign(tokens, { revoked: revoked.secret, expired: expired.secret });
  for (const kind of ["user", "pool", "agent", "job"]) tokens[`made-up-${kind}`] = `mst_${kind}_${"0".repeat(48)}`;

  const admitted = Object.fromEntries(METHODS.map(({ name }) => [name, [] as string[]]));
  for (const [who, token] of Object.entries(tokens)) {
    const transport = rig.transportFor(token);
    for (const method of METHODS) {
      const reply = createClient(method.parent, transport)[method.localName](
        method.methodKind === "client_streaming" ? (async function* () {})() : {},
      );
      const verdict = await verdictOn(Symbol.asyncIterator in reply ? reply[Symbol.asyncIterator]().next() : reply);
      expect(verdict).not.toMatch(/^failed/);
      if (verdict !== "forbidden" && verdict !== "bad_token") admitted[method.name].push(who);
    }
  }
  const expected = Object.entries(REACH).flatMap(([who, names]) =>
    names.split(" ").map((name) => [name, who.split(" ")]),
  );
  expect(admitted).toEqual(Object.fromEntries(expected));
});

it("refuses every other RPC without a token, by POST and by GET", async () => {
  const { url } = await newRig({ publicUrl: "https://muster.example" });
  for (const method of METHODS) {
    const path = `${url}/${method.parent.typeName}/${method.name}`;
    const type = method.methodKind === "unary" ? "application/json" : "application/connect+json";
    const posted = await fetch(path, { method: "POST", headers: { "content-type": type }, body: "{}" });
    expect(await posted.text()).toContain('"code":"unauthenticated"');
    expect([401, 405, 415]).toContain((await fetch(`${path}?encoding=json&message={}`)).status);
  }
  const discovery = ["/.well-known/openid-configuration", "/.well-known/jwks.json"];
  const open = ["/", "/healthz", "/readyz", ...discovery, "/anything-else"].map(
    async (path) => (await fetch(url + path)).status,
  );
  expect(await Promise.all(open)).toEqual([200, 200, 200, 200, 200, 404]);
});
