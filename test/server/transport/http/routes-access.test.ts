import { subscribe, unsubscribe } from "node:diagnostics_channel";
import type { FastifyInstance } from "fastify";
import { expect, it } from "vitest";
import { ROLES } from "../../../../model/roles.js";
import { SERVICES } from "../../../../server/transport/api/routes.js";
import { CSRF, sessionOf } from "../../../support/browser-session.js";
import { newRig } from "../../../support/protocol.js";
import { ADMIN_TOKEN } from "../../../support/server.js";

const OPERATORS = "operator admin owner";
const USERS = `viewer planner ${OPERATORS}`;
const ANYONE = `${USERS} cookie pool agent job nobody`;

// Every route but the RPCs, and the API that test/server/features/cloud/access.test.ts covers.
// The cookie is the owner's.
const REACH = {
  "GET /": ANYONE,
  "GET /favicon.svg": ANYONE,
  "GET /assets/:name": ANYONE,
  "GET /healthz": ANYONE,
  "GET /readyz": ANYONE,
  "GET /.well-known/openid-configuration": ANYONE,
  "GET /.well-known/jwks.json": ANYONE,
  // It only says that it needs a WebSocket. Those are tested with the tunnels.
  "GET /tunnel": ANYONE,
  "POST /session": ANYONE,
  "POST /session/sso": ANYONE,
  "DELETE /session": ANYONE,
  "POST /login/token": ANYONE,
  // An event has a signature in place of a token, which the tests of repositories check.
  "POST /events/repos/:id": ANYONE,
  "GET /download/jobs/:id/log": `${USERS} cookie`,
  "GET /download/jobs/:id/artifacts": `${USERS} cookie`,
  "POST /download/jobs/:id/log": `${USERS} cookie`,
  "POST /download/jobs/:id/artifacts": `${USERS} cookie`,
  "GET /.well-known/terraform.json": ANYONE,
  "GET /app/:organization/:workspace/runs/:id": ANYONE,
  "GET /metrics": USERS,
  "GET /terraform/state/*": OPERATORS,
  "POST /terraform/state/*": OPERATORS,
  "LOCK /terraform/state/*": OPERATORS,
  "UNLOCK /terraform/state/*": OPERATORS,
};

const METHODS = SERVICES.flatMap(({ methods }) => methods);
const pathOf = ({ parent, name }: (typeof METHODS)[number]) => `/${parent.typeName}/${name}`;

/** Asks Fastify for its routes, so that a new one cannot be left out of the table. */
async function rigWithRoutes() {
  const routes: string[] = [];
  const listen = (message: unknown) =>
    (message as { fastify: FastifyInstance }).fastify.addHook("onRoute", ({ method, url }) => {
      if (METHODS.some((rpc) => pathOf(rpc) === url) || url.startsWith("/api/v2/")) return;
      for (const verb of [method].flat()) if (verb !== "HEAD") routes.push(`${verb} ${url}`);
    });
  subscribe("fastify.initialization", listen);
  const rig = await newRig({ publicUrl: "http://muster.example" });
  unsubscribe("fastify.initialization", listen);
  return { rig, routes };
}

it("lets each caller reach exactly its own routes", async () => {
  const { rig, routes } = await rigWithRoutes();
  await rig.admin.terraform.createWorkspace({ name: "w" });
  const [agent, id] = [await rig.agent(), await rig.submit()];
  const bearer = (token: string) => async () => ({ authorization: `Bearer ${token}` });
  const callers: Record<string, () => Promise<Record<string, string>>> = {};
  for (const role of ROLES) callers[role] = bearer((await rig.userToken(role, ["default"])).secret);
  Object.assign(callers, {
    owner: bearer(ADMIN_TOKEN),
    cookie: async () => ({ cookie: await sessionOf(rig.url, { token: ADMIN_TOKEN }) }),
    pool: bearer(agent.poolToken),
    agent: bearer(agent.secret),
    job: bearer((await agent.take()).grant.jobToken),
    nobody: async () => ({}),
  });

  const admitted: Record<string, string> = {};
  for (const route of routes) {
    const [method, path] = route
      .replace(":id", id)
      .replace(/:\w+|\*/, "w")
      .split(" ");
    for (const [who, headersOf] of Object.entries(callers)) {
      const { status } = await fetch(rig.url + path, { method, headers: { ...CSRF, ...(await headersOf()) } });
      expect(status, `${route} as ${who}`).toBeLessThan(500);
      if (status !== 401 && status !== 403) admitted[route] = `${admitted[route] ?? ""} ${who}`.trim();
    }
  }
  expect(admitted).toEqual(REACH);
});

it("gives a cookie the RPCs of its token, and none without the CSRF header", async () => {
  const rig = await newRig();
  const { secret } = await rig.userToken("planner");
  const cookie = await sessionOf(rig.url, { token: secret });
  for (const method of METHODS.filter(({ parent }) => parent.typeName.startsWith("muster."))) {
    const type = method.methodKind === "unary" ? "application/json" : "application/connect+json";
    const refusalWith = async (headers: Record<string, string>) => {
      const init = { method: "POST", headers: { "content-type": type, ...headers }, body: "not JSON" };
      const answer = await (await fetch(rig.url + pathOf(method), init)).text();
      return /"code":"(permission_denied|unauthenticated)"/.exec(answer)?.[1];
    };
    const byToken = await refusalWith({ authorization: `Bearer ${secret}` });
    expect([await refusalWith({ cookie, ...CSRF }), await refusalWith({ cookie })], method.name).toEqual([
      byToken,
      "permission_denied",
    ]);
  }
});
