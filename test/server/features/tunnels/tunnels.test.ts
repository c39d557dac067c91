import { once } from "node:events";
import { fromBinary } from "@bufbuild/protobuf";
import { expect, it } from "vitest";
import { WebSocket } from "ws";
import { TunnelFrameSchema } from "../../../../client/index.js";
import { getErrorMessage } from "../../../../model/errors.js";
import { encodeFrame, TUNNEL_LIMITS } from "../../../../model/tunnels.js";
import { sql } from "../../../../server/platform/db/sql.js";
import type { Settings } from "../../../../server/platform/settings.js";
import { CSRF, sessionOf } from "../../../support/browser-session.js";
import { addPerson } from "../../../support/people.js";
import { newRig, verdictOn } from "../../../support/protocol.js";
import { ADMIN_TOKEN } from "../../../support/server.js";
import { newTerraformRig } from "../../../support/terraform-rig.js";
import { until } from "../../../support/until.js";

const FORWARD = { kind: { case: "forward", value: { port: 80 } } } as const;
const EXEC = { kind: { case: "exec" as const, value: { argv: ["ls", "a b"] } } };

/** A running job on a puppet agent, and plain WebSockets for both ends. */
async function newTunnelRig(settings: Partial<Settings> = {}) {
  const rig = await newRig(settings);
  const agent = await rig.agent({ name: "box", features: ["exec", "forward", "isolation"] });
  const jobId = await rig.submit({ ports: [80] });
  const { allocation } = await agent.take();

  const ticket = async (client = rig.admin) =>
    (await client.tunnels.createTunnel({ jobId, target: FORWARD })).ticket?.secret as string;
  const dial = async (secret: string, options = {}) => {
    const socket = new WebSocket(`${rig.url}/tunnel`, { headers: { authorization: `Bearer ${secret}` }, ...options });
    const frames: { case?: string; value?: unknown }[] = [];
    socket.on("message", (bytes: Buffer) => frames.push(fromBinary(TunnelFrameSchema, bytes).kind));
    const closed = new Promise((resolve) => socket.on("error", () => {}).once("close", resolve));
    await once(socket, "open");
    const failure = () => closed.then(() => (frames[frames.length - 1].value as { message: string }).message);
    return { socket, frames, closed, failure };
  };
  const order = () => until("there is an order", async () => (await agent.heartbeat()).tunnels[0]);
  const joined = async (user = rig.admin, clientOptions = {}) => {
    const client = await dial(await ticket(user), clientOptions);
    const far = await dial((await order()).ticket?.secret as string);
    await isForgotten();
    return { client, far };
  };
  const isForgotten = () => until("no row is left", async () => (await rig.db.rows(sql`table tunnels`)).length === 0);
  return { rig, agent, jobId, allocation, ticket, dial, order, joined, isForgotten };
}

it("connects client and agent with single-use tickets, which are stored as hashes and reach the agent by heartbeat", async () => {
  const { rig, agent, allocation, ticket, dial, order, isForgotten } = await newTunnelRig();
  const secret = await ticket();
  expect((await agent.heartbeat()).tunnels).toEqual([]);
  const client = await dial(secret);
  await expect(dial(secret)).rejects.toThrow("401");
  client.socket.send(encodeFrame({ case: "data", value: Buffer.from("early") }));

  const first = await order();
  const agentSecret = first.ticket?.secret as string;
  expect(first).toMatchObject({ allocation, target: FORWARD });
  expect(await order()).toEqual(first);
  expect((await (await rig.agent()).heartbeat()).tunnels).toEqual([]);
  const [{ row }] = await rig.db.rows(sql`select t::text as row from tunnels t`);
  for (const each of [secret, agentSecret]) expect(row).not.toContain(each.slice(-48));

  const tries = await Promise.allSettled([dial(agentSecret), dial(agentSecret)]);
  const [far, ...others] = tries.flatMap((result) => (result.status === "fulfilled" ? result.value : []));
  expect(others).toEqual([]);
  far.socket.send(encodeFrame({ case: "opened", value: {} }));
  await until("both frames have arrived", () => client.frames.length + far.frames.length === 2);
  expect([client.frames[0].case, String(far.frames[0].value)]).toEqual(["opened", "early"]);
  await isForgotten();
  client.socket.terminate();
  await far.closed;
});

it("refuses a token, a cookie or an expired ticket, and deletes expired tunnels", async () => {
  const { rig, agent, jobId, ticket, dial } = await newTunnelRig();
  const cookie = await sessionOf(rig.url, { token: ADMIN_TOKEN });
  const expired = await ticket();
  await rig.db.rows(sql`update tunnels set expires_at = now()`);
  for (const secret of [expired, ADMIN_TOKEN, agent.secret]) await expect(dial(secret)).rejects.toThrow("401");
  await expect(dial("", { headers: { cookie, ...CSRF } })).rejects.toThrow("401");
  const answer = await fetch(`${rig.url}/muster.v1.TunnelService/CreateTunnel`, {
    method: "POST",
    headers: { cookie, ...CSRF, "content-type": "application/json" },
    body: JSON.stringify({ jobId, target: { forward: { port: 80 } } }),
  });
  expect(await answer.text()).toContain("a browser's session cannot open a tunnel");
  await ticket();
  expect(await rig.db.rows(sql`select 1 from tunnels`)).toHaveLength(1);
});

it("says why a tunnel is refused, and audits only those that are allowed", async () => {
  const { rig, agent, jobId, allocation } = await newTunnelRig();
  const operator = await rig.user("operator", ["default"]);
  const ask = (target: object, { id = jobId, client = operator, dryRun = false } = {}) =>
    client.tunnels
      .createTunnel({ jobId: id, target, dryRun })
      .then(({ ticket }) => (ticket ? "ticket" : "none"), getErrorMessage);

  expect([await ask(FORWARD), await ask(EXEC), await ask(FORWARD, { dryRun: true })]).toEqual([
    "ticket",
    "ticket",
    "none",
  ]);
  await rig.admin.pools.createPool({ name: "other" });
  expect(await ask(EXEC, { client: await rig.user("operator", ["other"]) })).toContain("there is no job");
  expect(await ask({ kind: { case: "forward", value: { port: 22 } } })).toContain("did not declare port 22, only 80");
  expect(await ask({ kind: { case: "exec", value: { argv: ["x".repeat(200_000)] } } })).toContain("the limit is");
  expect(await ask({})).toContain("the port or command to reach is missing");
  expect(await ask(EXEC, { id: await rig.submit({ require: { os: "none" } }) })).toContain("its state is queued");

  await rig.db.rows(sql`update tokens set origin = 'built-in' where id = ${agent.tokenId}`);
  await rig.db.rows(sql`update attempts set isolated = false`);
  const poolAdmin = await rig.user("admin", ["default"]);
  for (const target of [EXEC, FORWARD]) expect(await ask(target, { client: poolAdmin })).toContain("built-in agent");
  expect(await ask(EXEC, { client: rig.admin, dryRun: true })).toBe("none");
  await rig.db.rows(sql`update tokens set origin = null where id = ${agent.tokenId}`);
  await rig.db.rows(sql`update attempts set isolated = true`);

  await agent.register({ features: [] });
  expect(await ask(EXEC)).toContain("its owner gave it --disable-exec, or it is too old");
  await rig.sweep(60_000);
  expect(await ask(EXEC)).toContain("is not online");
  await agent.finish(allocation, 0);
  expect(await ask(EXEC)).toContain("is not running (its state is succeeded)");

  const { entries } = await rig.admin.audit.listAuditEntries({ search: "job." });
  expect(entries.map(({ action, subject, pool, detail }) => [action, subject, pool, detail])).toEqual([
    ["job.exec", jobId, "default", "attempt 1 on box: ls 'a b'"],
    ["job.forward", jobId, "default", "attempt 1 on box: port 80"],
  ]);
});

it("refuses exec in a plan", async () => {
  const { admin, plan } = await newTerraformRig();
  await expect(admin.exec(await plan(), ["sh"])).rejects.toThrow("is a plan or an apply");
});

it("cuts a tunnel whose token is revoked, or whose agent is evicted", async () => {
  const { rig, agent, ticket, dial, joined } = await newTunnelRig({ heartbeatMs: 100 });
  const { token, secret } = await rig.userToken("operator");
  const [revoked, evicted] = [await joined(rig.clientFor(secret)), await joined()];
  const unused = await ticket(rig.clientFor(secret));
  await rig.admin.tokens.revokeToken({ id: token?.id });
  expect(await revoked.client.failure()).toContain("was revoked");
  await expect(dial(unused)).rejects.toThrow("401");
  await revoked.far.closed;
  expect(evicted.client.socket.readyState).toBe(WebSocket.OPEN);
  await rig.admin.tokens.revokeToken({ id: agent.tokenId, evict: true });
  expect(await evicted.client.failure()).toBe("agent box was evicted");
});

it("cuts the tunnel of someone who is disabled", async () => {
  const { rig, joined } = await newTunnelRig({ heartbeatMs: 100 });
  const { client, far } = await joined((await addPerson(rig, "ana", { role: "operator" })).client);
  await rig.admin.people.disablePerson({ name: "ana" });
  expect(await client.failure()).toContain("ana has been disabled");
  await far.closed;
});

it("gives up on an agent that does not connect, and on a side that goes silent", async () => {
  const { ticket, dial, joined, isForgotten } = await newTunnelRig({ heartbeatMs: 100, agentTimeoutMs: 2000 });
  const [deaf, mute] = [await joined(), await joined(undefined, { autoPong: false })];
  deaf.far.socket.pause();
  expect(await (await dial(await ticket())).failure()).toContain("agent box did not dial back within 2s");
  expect(await deaf.client.failure()).toBe("lost agent box: the connection went silent");
  await mute.far.closed;
  await isForgotten();
});

it("withdraws the order of a client that has left, and limits a token's tunnels", async () => {
  const { rig, jobId, ticket, dial, isForgotten } = await newTunnelRig({ heartbeatMs: 60_000 });
  const clients = await Promise.all(Array.from({ length: TUNNEL_LIMITS.perToken }, async () => dial(await ticket())));
  expect(await verdictOn(rig.admin.forward(jobId, 80))).toBe("throttled");
  for (const { socket } of clients) socket.terminate();
  await isForgotten();
  const next = await dial(await ticket());
  next.socket.ping();
  await once(next.socket, "pong");
  expect(next.frames).toEqual([]);
});

it("hangs up on a message over the limit", async () => {
  const { client, far } = await (await newTunnelRig()).joined();
  client.socket.send(Buffer.alloc(TUNNEL_LIMITS.frameBytes + 1));
  expect(await client.closed).toBe(1009);
  await far.closed;
  expect(far.frames).toEqual([]);
});
