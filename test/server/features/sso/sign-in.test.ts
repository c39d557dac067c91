import { expect, it } from "vitest";
import { Role } from "../../../../client/index.js";
import { LIMITS } from "../../../../model/limits.js";
import { finishSignIn as finishOnReplica } from "../../../../server/features/sso/sign-in.js";
import { createContext } from "../../../../server/main/context.js";
import { sql } from "../../../../server/platform/db/sql.js";
import { CSRF, postSession, sessionOf } from "../../../support/browser-session.js";
import { finishSignIn, PUBLIC_URL } from "../../../support/identity-provider.js";
import { newRig, verdictOn } from "../../../support/protocol.js";
import { ADMIN_TOKEN } from "../../../support/server.js";
import { newSsoRig } from "./rig.js";

it("gives a newcomer their team's rights, and tells someone in no team whom to ask", async () => {
  const { rig, provider, signIn, listAudit } = await newSsoRig();
  const ana = await (await signIn()).whoAmI();
  expect(ana).toMatchObject({ userName: "ana", membership: { groups: ["acme:dev"], teams: ["dev"], admins: [] } });
  expect(ana.rights).toEqual([{ role: "ROLE_OPERATOR", pool: "", workspacePatterns: ["staging"] }]);
  expect(await listAudit("ana")).toEqual([
    `(server) person.create 1 of ${provider.issuer}`,
    "(server) person.groups joined acme:dev",
    "ana session.create with single sign-on",
  ]);

  provider.accounts.set("2", { preferred_username: "bob", email: "bob@example.com", groups: ["acme", "ACME:dev"] });
  const bob = await signIn("2");
  expect(await bob.whoAmI()).toMatchObject({ rights: [], membership: { teams: [], admins: [] } });
  await rig.admin.people.createGrant({ team: "dev", role: Role.ADMIN, place: { case: "everyPool", value: true } });
  expect(await bob.whoAmI()).toMatchObject({ rights: [], membership: { admins: ["ana (ana@example.com)"] } });
  provider.accounts.set("3", { email: "ana@elsewhere.example" });
  const stranger = await (await signIn("3")).whoAmI();
  expect(stranger).toMatchObject({ userName: "ana@elsewhere.example", membership: { admins: ["ana"] } });
});

it("knows a person by issuer and subject, and gives nobody another's name", async () => {
  const { rig, provider, signIn } = await newSsoRig();
  const identify = async (subject: string) => {
    const { userId, userName } = await (await signIn(subject)).whoAmI();
    return { userId, userName };
  };
  const ana = await identify("1");
  provider.accounts.set("1", { preferred_username: "renamed", email: "new@example.com" });
  for (const subject of ["2", "3"])
    provider.accounts.set(subject, { preferred_username: "Ana", email: "ana@example.com" });
  provider.accounts.set("4", { preferred_username: "admin" });
  const others = await Promise.all(["2", "3", "4"].map(identify));
  expect(others.map(({ userName }) => userName).sort()).toEqual(["admin-2", "ana-2", "ana-3"]);
  expect(await identify("1")).toEqual(ana);

  await rig.db.rows(sql`update people set issuer = 'https://earlier.example'`);
  expect(await identify("1")).toEqual({ userId: expect.not.stringMatching(ana.userId), userName: "renamed" });
});

it("refuses an ID token with a wrong issuer, audience, signature, nonce or time", async () => {
  const { rig, provider, signIn } = await newSsoRig();
  const forgeries: [RegExp, ...Parameters<typeof provider.forgeIdTokens>][] = [
    [/"iss"/, { iss: "https://other.example" }],
    [/"aud"/, { aud: "another-client" }],
    [/"aud"/, { aud: ["muster", "another-client"] }],
    [/"nonce"/, { nonce: "another" }],
    [/"nonce"/, { nonce: undefined }],
    [/"exp"/, { exp: Math.floor(Date.now() / 1000) - 120 }],
    [/signature/, {}, "foreign"],
    [/"sub"/, { sub: "someone else than the user info names" }],
  ];
  for (const [cause, ...forgery] of forgeries) {
    provider.forgeIdTokens(...forgery);
    await expect(signIn()).rejects.toThrow(new RegExp(`^401: single sign-on was refused: .*${cause.source}`));
  }
  provider.tamper = ({ body }) => {
    const header = Buffer.from('{"alg":"none"}').toString("base64url");
    if (body?.id_token) body.id_token = `${header}.${body.id_token.split(".")[1]}.`;
  };
  await expect(signIn()).rejects.toThrow(/^401: .*"alg"/);
  expect((await rig.admin.people.listPeople({})).people).toEqual([]);

  // The forger itself is not what they were refused for.
  provider.forgeIdTokens({});
  await signIn();
});

it("takes a code once, on any replica, and only from the tab that asked for it", async () => {
  const { rig, provider, checkAfter } = await newSsoRig();
  const [answer, other] = [await provider.authorize(rig.url, "1"), await provider.authorize(rig.url, "1")];
  const change = ({ flow, query }, changes) => ({
    flow,
    query: `${new URLSearchParams({ ...Object.fromEntries(new URLSearchParams(query)), ...changes })}`,
  });
  const refusals: [RegExp, typeof answer][] = [
    [/"state"/, { ...answer, flow: other.flow }],
    [/invalid_grant/, change(other, { code: new URLSearchParams(answer.query).get("code") })],
    [/"iss"/, change(answer, { iss: "https://other.example" })],
    [
      /access_denied \(not\\nassigned\)/,
      change(answer, { error: "access_denied", error_description: "not\nassigned" }),
    ],
  ];
  for (const [cause, refused] of refusals) await expect(finishSignIn(rig.url, refused)).rejects.toThrow(cause);
  expect((await postSession(rig.url, answer, {})).status).toBe(403);

  const { db, log, settings } = rig.context;
  expect(await finishOnReplica(createContext({ db, log, settings }), answer)).toMatch(/^person_/);
  await expect(finishSignIn(rig.url, answer)).rejects.toThrow(/^401: .* has been used already/);
  // Had the provider seen the code again, it would have revoked the refresh token.
  await checkAfter(60);
  expect(await rig.db.rows(sql`select 1 from people where confirmed_until > now()`)).toHaveLength(1);
});

it("asks for a code with PKCE, and sends it to the public URL whatever the request says", async () => {
  const { rig, provider } = await newSsoRig();
  const start = async () => {
    const headers = { ...CSRF, "x-forwarded-host": "evil.example" };
    const body = JSON.stringify({ redirect_uri: "https://evil.example" });
    const response = await fetch(`${rig.url}/session/sso?next=https://evil.example`, { method: "POST", headers, body });
    const { url, flow } = await response.json();
    expect(url).not.toMatch(new RegExp(`evil|${flow}`));
    return Object.fromEntries(new URL(url).searchParams);
  };
  const [first, second] = [await start(), await start()];
  expect(first).toMatchObject({ redirect_uri: `${PUBLIC_URL}/sso/callback`, code_challenge_method: "S256" });
  expect(new Set([first, second].flatMap((one) => [one.state, one.nonce, one.code_challenge])).size).toBe(6);
  await Promise.all(Array.from({ length: 20 }, start));
  // However slow the machine, the provider is not asked each time.
  expect(provider.requests.length).toBeLessThan(10);
});

it("ends a session after seven days, and keeps a disabled person out", async () => {
  const { rig, signIn } = await newSsoRig();
  const session = await signIn();
  await rig.db.rows(sql`update sign_ins set expires_at = expires_at - interval '7 days'`);
  await expect(session.whoAmI()).rejects.toThrow("session has ended");
  await rig.admin.people.disablePerson({ name: "ana" });
  await expect(signIn()).rejects.toThrow("403: you have been disabled here, as ana");
  await rig.admin.people.enablePerson({ name: "ana" });
  expect(await (await signIn()).whoAmI()).toMatchObject({ userName: "ana" });
});

it("follows the provider to a new signing key at once", async () => {
  const { provider, signIn, checkAfter } = await newSsoRig();
  const session = await signIn();
  await provider.rotateKey();
  provider.accounts.get("1").groups = ["after"];
  await checkAfter(60);
  expect((await session.whoAmI()).membership.groups).toEqual(["after"]);
  await provider.rotateKey();
  expect(await (await signIn()).whoAmI()).toMatchObject({ userName: "ana" });
});

it("names the cause while the provider is down, and lets the admin token in however many have tried", async () => {
  const { rig, provider, signIn, passTime } = await newSsoRig();
  provider.tamper = (context) => context.path === "/token" && Object.assign(context, { status: 502, body: "<h1>" });
  await expect(signIn()).rejects.toThrow(/^503: cannot use the identity provider at .*: \/token answered 502/);
  provider.tamper = ({ body }) => body?.issuer && Object.assign(body, { issuer: "https://other.example" });
  await passTime(6);
  await expect(signIn()).rejects.toThrow("it calls itself https://other.example, so give that as --oidc-issuer");

  await provider.stop();
  await passTime(61);
  await expect(signIn()).rejects.toThrow(
    `cannot use the identity provider at ${provider.issuer}: connect ECONNREFUSED`,
  );
  for (let count = 0; count <= LIMITS.failedLoginsPerMinute; count++) {
    const { status } = await postSession(rig.url, { flow: `${count}`, query: "" });
    expect(status).toBe(count < LIMITS.failedLoginsPerMinute ? 503 : 429);
  }
  await sessionOf(rig.url, { token: (await rig.userToken("admin")).secret });
  await sessionOf(rig.url, { token: ADMIN_TOKEN });
});

it("names a wrong client secret without showing it", async () => {
  const { signIn } = await newSsoRig({ oidc: { clientSecret: "hunter2" } });
  await expect(signIn()).rejects.toThrow(/^503: (?!.*hunter2).*invalid_client.*check --oidc-client-id/);
});

it("offers nothing new on a server with no issuer", async () => {
  const { url, admin } = await newRig();
  expect((await admin.tokens.getLoginOptions({})).issuer).toBe("");
  expect((await admin.tokens.whoAmI({})).membership).toBeUndefined();
  expect(await verdictOn(admin.tokens.startDeviceLogin({}))).toBe("wrong_state");
  await expect(finishSignIn(url, { flow: "a", query: "" })).rejects.toThrow("has no single sign-on");
});
