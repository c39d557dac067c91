import { expect, it, vi } from "vitest";
import { ROLES } from "../../../../model/roles.js";
import { CLOUD_ROUTES } from "../../../../server/features/cloud/routes.js";
import { newCloudRig, WORKSPACE } from "../../../support/cloud-rig.js";
import { archiveOf } from "../../../support/files.js";

const ORGANIZATION = "/organizations/:organization";
const NAMED = `${ORGANIZATION}/workspaces/:name`;
const BY_ID = "/workspaces/:workspace";

// The routes by the least role that may call them. A job may call those that are marked.
const LEAST_ROLES = {
  viewer: [
    ...[`${ORGANIZATION}/entitlement-set`, NAMED, BY_ID, `${BY_ID}/current-state-version`].map(
      (path) => `GET ${path} (job)`,
    ),
    ...[`${BY_ID}/current-state-version-outputs`, "/state-version-outputs/*"].map((path) => `GET ${path} (job)`),
    ...["projects", "workspaces"].map((name) => `GET ${ORGANIZATION}/${name}`),
    ...["tag-bindings", "relationships/remote-state-consumers", "vars", "all-vars"].map(
      (name) => `GET ${BY_ID}/${name}`,
    ),
    ...["stand-in-state", "state-versions", "state-versions/*"].map((path) => `GET /${path}`),
    ...["policy-checks/:id", "policy-checks/:id/output"].map((path) => `GET /${path}`),
    ...["runs/:id", "runs/:id/run-events", "plans/:id", "applies/:id"].map((path) => `GET /${path}`),
  ],
  planner: [
    ...[`POST ${BY_ID}/configuration-versions`, "GET /configuration-versions/:id", "POST /runs"],
    ...["apply", "discard", "cancel"].map((action) => `POST /runs/:id/actions/${action}`),
    ...["json-output", "json-output-redacted"].map((name) => `GET /plans/:id/${name}`),
  ],
  operator: [
    ...[`POST ${ORGANIZATION}/workspaces`, `PATCH ${NAMED}`, `PATCH ${BY_ID}`, `PATCH ${BY_ID}/tag-bindings`],
    ...["relationships/tags", "actions/lock", "actions/unlock", "actions/force-unlock"].map(
      (path) => `POST ${BY_ID}/${path}`,
    ),
    ...[`POST ${BY_ID}/state-versions`, `GET ${BY_ID}/states/:version (job)`],
  ],
  admin: [NAMED, BY_ID].flatMap((path) => [`DELETE ${path}`, `POST ${path}/actions/safe-delete`]),
};

const BY_TOKEN = CLOUD_ROUTES.filter(({ ticket }) => !ticket);

function fillIn(path: string, id: string, organization = "default") {
  const values = { organization, name: "w", workspace: "ws-w", version: "1", id };
  return path.slice(1).replace(/:(\w+)|\*/g, (_, name) => values[name] ?? "sv-1-w");
}

it("lets each role, and a job, reach exactly its own routes", async () => {
  const { rig, agent, call, submitPlan, start } = await newCloudRig();
  await submitPlan();
  const { token: job } = await start();
  const tokens: Record<string, string> = { nobody: "", pool: agent.poolToken, agent: agent.secret, job };
  for (const role of ROLES) tokens[role] = (await rig.userToken(role)).secret;
  const found = Object.fromEntries(ROLES.map((role) => [role, [] as string[]]));
  for (const { method, path } of BY_TOKEN) {
    const admitted: string[] = [];
    for (const [who, token] of Object.entries(tokens)) {
      const { status } = await call(method, fillIn(path, "none"), undefined, { token });
      expect(status, `${method} ${path} as ${who}`).toBeLessThan(500);
      if (status !== 401 && status !== 403) admitted.push(who);
    }
    const roles = admitted.filter((who) => who !== "job");
    expect(roles, `${method} ${path}`).toEqual(ROLES.slice(-roles.length));
    found[roles[0]].push(`${method} ${path}${admitted.includes("job") ? " (job)" : ""}`);
  }
  for (const role of ROLES) expect(found[role].sort(), role).toEqual(LEAST_ROLES[role].sort());
});

it("lets a signed URL reach one object, until it expires or its token is revoked", async () => {
  const { rig, admin, call, announce, run } = await newCloudRig();
  const { token, secret } = await rig.userToken("planner");
  const url = (await announce({}, { token: secret })).attributes["upload-url"];
  const put = async (address: string, path = "main.tf") => (await call("PUT", address, archiveOf([{ path }]))).status;
  expect(url).toMatch(/^https:\/\/m\.example\/api\/v2\/signed\//);
  for (const changed of [url.replace("/configuration/", "/state/"), url.slice(0, -8), url.replace(/[^/]+$/, "x")])
    expect(await put(changed)).toBe(401);
  expect([await put(url), await put(url), await put(url, "other.tf")]).toEqual([200, 200, 422]);

  const id = await run();
  const log = (await call("GET", `plans/${id}`, undefined, { token: secret })).attributes["log-read-url"];
  const now = Date.now();
  const clock = vi.spyOn(Date, "now").mockReturnValue(now + 3_600_000);
  expect([await put(url), (await call("GET", log)).status]).toEqual([401, 200]);
  clock.mockReturnValue(now + 25 * 3_600_000);
  expect((await call("GET", log)).status).toBe(401);
  clock.mockRestore();
  await admin.tokens.revokeToken({ id: token?.id });
  expect([await put(url), (await call("GET", log)).status]).toEqual([401, 401]);
});

it("names what it does not have, and what is wrong with a request", async () => {
  const { call, upload, requestRun } = await newCloudRig();
  const configuration = await upload();
  const answers = [
    [await call("GET", "organizations/default/teams"), 404, /does not have the endpoint GET .*teams/],
    [await call("POST", "queries", {}), 405, /does not have the endpoint POST/],
    [await call("GET", "organizations/nowhere/entitlement-set"), 404, /there is no pool/],
    [await call("GET", "workspaces/ws-%00"), 422, /NUL/],
    [await call("GET", "organizations/default/workspaces?page[number]=-1"), 422, /page\[number\] must be/],
    [await call("PATCH", WORKSPACE, Buffer.from("{")), 422, /not JSON/],
    [await call("PATCH", WORKSPACE, Buffer.alloc(2 << 20)), 422, /larger than the limit of 1 ?M/],
    [
      await requestRun(configuration, { "invoke-action-addrs": ["action.a.b"] }),
      422,
      /not support "invoke-action-addrs"/,
    ],
    [await requestRun(configuration, { "target-addrs": "a.b" }), 422, /target-addrs must be a list/],
    [await requestRun(configuration, { variables: [{ key: "a b", value: "1" }] }), 422, /"a b" is not a name/],
    [await requestRun(configuration, { "refresh-only": true, "is-destroy": true }), 422, /refresh-only plan cannot/],
  ];
  for (const [answer, status, error] of answers)
    expect(answer).toMatchObject({ status, error: expect.stringMatching(error) });
});
