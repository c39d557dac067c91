import { expect, it } from "vitest";
import { forgetKey, rotateKey } from "../../../../server/features/admin/rotate-key.js";
import { CHECK_PASS_MS, ProviderChecks } from "../../../../server/features/sso/checks.js";
import { suspendOtherIssuers } from "../../../../server/features/sso/issuer-change.js";
import { columns } from "../../../../server/platform/db/columns.js";
import { sql } from "../../../../server/platform/db/sql.js";
import { newSsoRig } from "./rig.js";

/** A check that is due by then is made within a minute. */
const SOON = 60 - (2 * CHECK_PASS_MS) / 1000;
const DAY = 86_400;
const LAPSED = "no longer vouches for ana; sign in again";

it("gives and takes rights within a minute of a change of groups, for sessions and tokens alike", async () => {
  const { provider, logIn, checkAfter, listAudit } = await newSsoRig();
  const { session, whoAmI } = await logIn();
  const countRights = async () => [(await session.whoAmI()).rights.length, (await whoAmI()).rights.length];
  // Many providers leave an empty claim out.
  provider.accounts.get("1").groups = undefined;
  await checkAfter(1);
  expect(await countRights()).toEqual([1, 1]);
  await checkAfter(SOON - 1);
  expect(await countRights()).toEqual([0, 0]);
  provider.accounts.get("1").groups = ["acme:dev", "other"];
  await checkAfter(SOON);
  expect(await countRights()).toEqual([1, 1]);
  for (let day = 0; day < 3; day++) await checkAfter(DAY - 60);
  expect(await countRights()).toEqual([1, 1]);
  expect(await listAudit("person.groups")).toEqual([
    "(server) person.groups joined acme:dev",
    "(server) person.groups left acme:dev",
    "(server) person.groups joined acme:dev, other",
  ]);
});

it("suspends someone within a minute of the provider disabling them, until they sign in again", async () => {
  const { provider, logIn, signIn, checkAfter, listAudit } = await newSsoRig();
  const { session, whoAmI } = await logIn();
  const account = provider.accounts.get("1");
  provider.accounts.delete("1");
  await checkAfter(SOON);
  await expect(whoAmI()).rejects.toThrow(LAPSED);
  expect(await listAudit("person.suspend")).toEqual([expect.stringContaining("refused: invalid_grant")]);
  provider.requests = [];
  await checkAfter(3600);
  expect(provider.requests).toEqual([]);

  provider.accounts.set("1", account);
  await signIn();
  expect((await whoAmI()).rights).toHaveLength(1);
  await expect(session.whoAmI()).rejects.toThrow("session has ended");
});

it("suspends someone whose refresh fails a check or whose user info is refused, and resumes them by itself", async () => {
  const { provider, logIn, checkAfter } = await newSsoRig();
  const { whoAmI } = await logIn();
  for (const answer of [{ status: 401 }, { status: 403 }, { body: { sub: "2" } }]) {
    provider.tamper = (context) => context.path === "/me" && Object.assign(context, answer);
    await checkAfter(300);
    await expect(whoAmI()).rejects.toThrow(LAPSED);
    provider.tamper = undefined;
    await checkAfter(300);
    await whoAmI();
  }
  provider.forgeIdTokens({ groups: ["admins"] }, "foreign");
  await checkAfter(300);
  await expect(whoAmI()).rejects.toThrow(LAPSED);
});

it("keeps people's rights through an outage for a day and no longer, and loses no refresh token", async () => {
  const { provider, logIn, checkAfter, newReplica, passTime, logLines } = await newSsoRig();
  const { whoAmI } = await logIn();
  // These are pages of something in front of the provider.
  for (const path of ["/me", "/jwks"])
    for (const status of [200, 403, 404, 503]) {
      provider.tamper = (context) =>
        context.path === path && Object.assign(context, { status, type: "html", body: "<p>" });
      await checkAfter(SOON);
      await whoAmI();
    }
  logLines.length = 0;
  // This one comes after the refresh token has been replaced.
  provider.tamper = (context) => context.path === "/me" && Object.assign(context, { status: 429 });
  await checkAfter(SOON);
  provider.tamper = undefined;
  await passTime(SOON);
  await newReplica({ ...provider.settings, clientSecret: "hunter2" }).checkOnce();
  await provider.stop();
  await checkAfter(SOON);
  await checkAfter(DAY - 900);
  expect((await whoAmI()).rights).toHaveLength(1);
  await checkAfter(900);
  await expect(whoAmI()).rejects.toThrow(LAPSED);

  await provider.resume();
  await checkAfter(300);
  expect((await whoAmI()).rights).toHaveLength(1);
  expect(logLines.map((line) => JSON.parse(line).msg).filter((line) => !line.includes("redirect URI"))).toEqual([
    expect.stringContaining("/me answered 429"),
    expect.stringContaining("check --oidc-client-id"),
    expect.stringContaining("ECONNREFUSED"),
    "the identity provider works again",
  ]);
  expect(logLines.join()).not.toContain("hunter2");
});

it.for([
  ["no refresh token", { provider: { issueRefreshToken: () => false } }],
  ["groups only in an ID token that a refresh does not repeat", { provider: { conformIdTokenClaims: false } }],
] as const)("has someone sign in again after a day, if the provider gives %s", async ([, options]) => {
  const { provider, logIn, signIn, checkAfter } = await newSsoRig(options);
  provider.tamper = ({ path, body, oidc }) => {
    if (path === "/me" && "conformIdTokenClaims" in options.provider) body.groups = undefined;
    if (oidc?.params?.grant_type === "refresh_token") body.id_token = undefined;
  };
  const { whoAmI } = await logIn();
  await checkAfter(DAY - 60);
  expect((await whoAmI()).rights).toHaveLength(1);
  await checkAfter(60);
  await expect(whoAmI()).rejects.toThrow(LAPSED);
  await signIn();
  expect((await whoAmI()).rights).toHaveLength(1);
});

it("checks everyone who is due without a pause, unless the provider has just limited its rate", async () => {
  const { provider, signIn, checkAfter } = await newSsoRig();
  for (let subject = 1; subject <= 11; subject++) {
    provider.accounts.set(`${subject}`, { groups: ["acme:dev"] });
    await signIn(`${subject}`);
  }
  expect([await checkAfter(SOON), await checkAfter(0)]).toEqual([true, false]);
  provider.tamper = (context) => context.path === "/me" && Object.assign(context, { status: 429 });
  expect(await checkAfter(SOON)).toBe(false);
  provider.tamper = undefined;
  expect([await checkAfter(46), await checkAfter(SOON)]).toEqual([false, true]);
});

it("uses a refresh token once among replicas, and sends it to no other issuer", async () => {
  const { provider, logIn, passTime, newReplica } = await newSsoRig();
  const { whoAmI } = await logIn();
  await passTime(SOON);
  provider.requests = [];
  await newReplica({ ...provider.settings, issuer: `${provider.issuer}/` }).checkOnce();
  expect(provider.requests).not.toContain("/token");
  await Promise.all([1, 2, 3].map(() => newReplica().checkOnce()));
  expect(provider.requests.filter((path) => path === "/token")).toHaveLength(1);
  await whoAmI();
});

it("suspends people when a server starts without their issuer, until one that has it confirms them", async () => {
  const { rig, provider, logIn, checkAfter } = await newSsoRig();
  const { whoAmI } = await logIn();
  const start = (oidc?) => suspendOtherIssuers({ ...rig.context, settings: { ...rig.context.settings, oidc } });
  await start(provider.settings);
  await whoAmI();
  for (const oidc of [undefined, { ...provider.settings, issuer: "https://next.example" }]) {
    await start(oidc);
    await checkAfter(SOON);
    await expect(whoAmI()).rejects.toThrow(LAPSED);
    await checkAfter(180);
    await whoAmI();
  }

  await rig.db.rows(sql`delete from refresh_tokens`);
  await start({ ...provider.settings, issuer: `${provider.issuer}/` });
  await whoAmI();
  await start();
  await expect(whoAmI()).rejects.toThrow(LAPSED);
});

it("lets a sign-in stand against a check that began before it", async () => {
  const { provider, logIn, signIn, checkAfter } = await newSsoRig();
  const { whoAmI } = await logIn();
  provider.tamper = async (context) => {
    if (context.oidc?.params?.grant_type !== "refresh_token") return;
    await signIn();
    Object.assign(context, { status: 400, body: { error: "invalid_grant" } });
  };
  await checkAfter(SOON);
  await whoAmI();
});

it("stores refresh tokens sealed, across a rotation of the secret key, and drops those of no use", async () => {
  const { rig, provider, signIn, passTime, checkAfter } = await newSsoRig();
  const selectSealed = () => rig.db.rows(sql`select ${columns("refresh_tokens", "sealed")} from refresh_tokens`);
  let refreshToken = "";
  provider.tamper = ({ body }) => (refreshToken = body?.refresh_token ?? refreshToken);
  const session = await signIn();
  expect((await selectSealed())[0].sealed.includes(refreshToken)).toBe(false);

  const settings = { ...rig.context.settings, secretKey: "the-next-secret-key-0123456789abcdef" };
  await rotateKey(rig.db, rig.context.settings, settings.secretKey);
  provider.accounts.get("1").groups = ["after"];
  await expect(checkAfter(SOON)).rejects.toThrow("--secret-key is not the key");
  const withNewKey = new ProviderChecks({ ...rig.context, settings }, provider.settings);
  await withNewKey.checkOnce();
  expect((await session.whoAmI()).membership.groups).toEqual(["after"]);
  await forgetKey(rig.db);
  expect(await selectSealed()).toEqual([]);

  await signIn();
  await rig.admin.people.disablePerson({ name: "ana" });
  await passTime(SOON);
  await checkAfter(0);
  expect(await selectSealed()).toEqual([]);
});
