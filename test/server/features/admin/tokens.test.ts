import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { expect, it } from "vitest";
import { Role } from "../../../../client/index.js";
import { Drain } from "../../../../proto/gen/muster/v1/agent_service_pb.js";
import { raw, sql } from "../../../../server/platform/db/sql.js";
import { textOf } from "../../../support/logs.js";
import { newRig, verdictOn } from "../../../support/protocol.js";

it("shows a token that is limited to a pool nothing of another", async () => {
  const rig = await newRig();
  await rig.admin.pools.createPool({ name: "mine" });
  const [agent, id, limited] = [await rig.agent(), await rig.submit(), await rig.user("admin", ["mine"])];
  const { jobs, fleet, pools, tokens } = limited;
  const hidden = [
    ...[
      jobs.getJob({ id }),
      jobs.cancelJobs({ ids: [id] }),
      jobs.retryJob({ id }),
      limited.wait(id),
      textOf(limited.logs(id)),
    ],
    ...[fleet.getAgent, fleet.removeAgent, fleet.pauseAgent, fleet.resumeAgent, fleet.drainAgent].map((call) =>
      call({ id: agent.id }),
    ),
    tokens.revokeToken({ id: agent.tokenId }),
  ];
  expect(new Set(await Promise.all(hidden.map(verdictOn)))).toEqual(new Set(["not_found"]));
  const forbidden = [
    ...[
      rig.submit({ pool: "default" }, limited),
      jobs.listJobs({ pool: "default" }),
      fleet.listAgents({ pool: "default" }),
    ],
    ...[pools.getPool, pools.updatePool, pools.deletePool, pools.createPool].map((call) => call({ name: "default" })),
  ];
  expect(new Set(await Promise.all(forbidden.map(verdictOn)))).toEqual(new Set(["forbidden"]));
  expect(
    await Promise.all([jobs.listJobs({}), fleet.listAgents({}), pools.listPools({}), tokens.listTokens({})]),
  ).toMatchObject([
    { jobs: [] },
    { agents: [] },
    { pools: [{ name: "mine" }] },
    { tokens: [{ scope: { value: { pools: ["mine"] } } }] },
  ]);
});

it("lets no token create a wider one", async () => {
  const rig = await newRig();
  await rig.admin.pools.createPool({ name: "mine" });
  const user = (pools: string[]) => ({ case: "user" as const, value: { role: Role.ADMIN, pools } });
  const parent = await rig.admin.tokens.createToken({ scope: user(["mine"]), expiresIn: durationFromMs(3_600_000) });
  const { createToken } = rig.clientFor(parent.secret).tokens;
  const wider = [
    createToken({ scope: user([]) }),
    createToken({ scope: user(["mine", "default"]) }),
    createToken({ scope: { case: "agentPool", value: { pool: "default" } } }),
    createToken({ scope: user(["mine"]), expiresIn: durationFromMs(7_200_000) }),
  ];
  expect(await Promise.all(wider.map(verdictOn))).toEqual(Array(4).fill("forbidden"));
  expect((await createToken({ scope: user(["mine"]) })).token?.expiresAt).toEqual(parent.token?.expiresAt);
});

it("shows viewers and planners the names of variables, and not their values", async () => {
  const rig = await newRig();
  const id = await rig.submit({ env: { PASSWORD: "hunter2" } });
  const envFor = async (role) => (await (await rig.user(role)).jobs.getJob({ id })).job?.spec?.env;
  expect(await Promise.all(["viewer", "planner", "operator"].map(envFor))).toEqual([
    { PASSWORD: "" },
    { PASSWORD: "" },
    { PASSWORD: "hunter2" },
  ]);
});

it("stores no kind of token in clear", async () => {
  const rig = await newRig();
  const [agent] = [await rig.agent(), await rig.submit()];
  const secrets = [
    (await rig.userToken("viewer")).secret,
    agent.poolToken,
    agent.secret,
    (await agent.take()).grant.jobToken,
  ];
  expect(secrets.map((secret) => secret.split("_")[1])).toEqual(["user", "pool", "agent", "job"]);
  const rows = await Promise.all(
    ["tokens", "agents", "attempts"].map((table) => rig.db.rows(raw(`select t::text from ${table} t`))),
  );
  for (const secret of secrets)
    for (const form of [secret.slice(-30), Buffer.from(secret).toString("hex")])
      expect(JSON.stringify(rows)).not.toContain(form);
});

it("ends a stream whose token is revoked", async () => {
  const rig = await newRig({ heartbeatMs: 200 });
  const [id, { token, secret }] = [await rig.submit(), await rig.userToken("viewer")];
  const stream = rig.clientFor(secret).logs(id, { follow: true });
  await stream.next();
  await rig.admin.tokens.revokeToken({ id: token.id });
  expect(await verdictOn(textOf(stream))).toBe("bad_token");
});

it("deletes only a pool that is not in use, and revokes its tokens", async () => {
  const rig = await newRig();
  await rig.admin.pools.createPool({ name: "old" });
  const [agent, id] = [await rig.agent({ pool: "old" }), await rig.submit({ pool: "old" })];
  const remove = (name = "old") => rig.admin.pools.deletePool({ name });
  await expect(remove("default")).rejects.toThrow(/always exists/);
  await expect(remove()).rejects.toThrow(/has 1 live job/);
  await rig.admin.jobs.cancelJobs({ ids: [id] });
  await expect(remove()).rejects.toThrow(/has 1 agent online/);
  await agent.heartbeat({ exited: true });
  await remove();
  expect([await verdictOn(agent.register()), (await rig.job(id)).pool]).toEqual(["bad_token", "old"]);
});

it("ends the job tokens of an evicted agent, and drains the agents of an expired pool token", async () => {
  const rig = await newRig();
  const [evicted] = [await rig.agent(), await rig.submit()];
  const { grant } = await evicted.take();
  await rig.admin.tokens.revokeToken({ id: evicted.tokenId, evict: true });
  expect(await verdictOn(rig.clientFor(grant.jobToken).tokens.whoAmI({}))).toBe("bad_token");

  const [expired] = [await rig.agent(), await rig.submit()];
  await rig.db.rows(sql`update tokens set expires_at = now() where id = ${expired.tokenId}`);
  expect([await expired.allocations(), (await expired.heartbeat()).drain]).toEqual([[], Drain.TOKEN_REVOKED]);
});
