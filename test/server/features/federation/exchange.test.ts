import { decodeJwt, jwtVerify, SignJWT, UnsecuredJWT } from "jose";
import { expect, it, vi } from "vitest";
import { Role } from "../../../../client/index.js";
import { LIMITS } from "../../../../model/limits.js";
import { IssuerKeys } from "../../../../server/features/federation/issuer-keys.js";
import { fireDueSchedules } from "../../../../server/features/schedules/fire.js";
import { expireOnce } from "../../../../server/operations/retention/pass.js";
import { sql } from "../../../../server/platform/db/sql.js";
import { all } from "../../../support/files.js";
import { newLab } from "../../../support/fixtures.js";
import { AUDIENCE, newIssuer, newKey, SUBJECT } from "../../../support/issuer.js";
import { newRig, verdictOn } from "../../../support/protocol.js";

const DAY_MS = 86_400_000;
const TRUE = { kind: { case: "command" as const, value: { argv: ["true"] } } };

async function newFederation(alg?: string) {
  const rig = await newRig();
  const issuer = await newIssuer(rig.lab, alg);
  const stranger = rig.clientFor("none");
  const scope = { role: Role.OPERATOR, pools: ["default"] };
  const conditions = { issuer: issuer.url, audience: AUDIENCE, subject: "repo:acme@1/infra@2:ref:*", scope };
  const trust = (name: string, change = {}, client = rig.admin) =>
    client.federation.createTrustRule({ rule: { name, ...conditions, ...change } });
  const exchange = async (oidcToken: string | Promise<string> = issuer.sign(), more = {}) =>
    stranger.federation.exchangeToken({ oidcToken: await oidcToken, ...more });
  const logIn = async () => rig.clientFor((await exchange()).secret);
  await trust("ci");
  return { rig, issuer, trust, exchange, logIn, warn: vi.spyOn(rig.context.log, "warn") };
}

it("trades a matching token for one with the rule's rights, which counts as the rule", async () => {
  const { rig, issuer, exchange, logIn } = await newFederation("RS256");
  const groups = Array.from({ length: 200 }, (_, index) => `acme/a-group-with-a-long-name-${index}`);
  const { token, secret } = await exchange(issuer.sign({ run_id: "42", groups_direct: groups }));
  expect(Number(token.expiresAt.seconds - token.createdAt.seconds)).toBe(3600);
  const [first, second] = [rig.clientFor(secret), await logIn()];
  const job = await first.submit(TRUE, { idempotencyKey: "k" });
  expect(job.submittedBy).toBe("ci");
  expect((await second.submit(TRUE, { idempotencyKey: "k" })).id).toBe(job.id);
  expect((await second.jobs.listJobs({ mine: true })).jobs).toMatchObject([{ id: job.id }]);
  expect(await verdictOn(first.pools.updatePool({ name: "default" }))).toBe("forbidden");
  expect((await rig.admin.tokens.listTokens({})).tokens.map(({ name }) => name)).toEqual(["admin"]);
  expect((await rig.admin.audit.listAuditEntries({ search: token.id })).entries).toMatchObject([
    { actor: "ci", action: "token.exchange", detail: `sub "${SUBJECT}", run_id "42"` },
  ]);
  expect(issuer.requests).toEqual(["/.well-known/openid-configuration", "/keys"]);
});

it("refuses a wrong issuer, audience, subject or signature alike, and tells only the log why", async () => {
  const { rig, issuer, exchange, warn } = await newFederation();
  const other = await newIssuer(rig.lab);
  const claims = decodeJwt(await issuer.sign());
  const asSecret = new SignJWT(claims).setProtectedHeader({ alg: "HS256", kid: "first" });
  const wrong: [Promise<string> | string, string][] = [
    [other.sign(), "no trust rule has that issuer"],
    [issuer.sign({ aud: "https://other.example" }), "for rule ci, aud is"],
    [issuer.sign({ sub: "repo:acme@1/infra@2:pull_request" }), 'and not "repo:acme@1/infra@2:ref:*"'],
    [issuer.sign({}, other.key), "signature verification failed"],
    [issuer.sign({ nbf: claims.exp }), '"nbf"'],
    [asSecret.sign(Buffer.from(JSON.stringify(issuer.key.jwk))), "does not verify"],
    [new UnsecuredJWT(claims).encode(), "does not verify"],
  ];
  for (const [token, cause] of wrong) {
    const { iss, aud, sub } = decodeJwt(await token);
    await expect(exchange(token)).rejects.toMatchObject({
      rawMessage: `no trust rule accepts this OIDC token, which has iss "${iss}", aud "${aud}", sub "${sub}"; an admin can compare that with "muster trust list", and finds the cause in the server's log`,
    });
    expect(warn).toHaveBeenLastCalledWith(expect.stringContaining(cause));
  }
  expect(other.requests).toEqual([]);
  await expect(exchange(issuer.sign({ exp: claims.exp - 400 }))).rejects.toThrow("has expired");
  await expect(exchange(issuer.sign({ exp: undefined }))).rejects.toThrow("must have the claims");
  await expect(exchange("$CI_JOB_JWT")).rejects.toThrow("not an OIDC token");
  expect(await verdictOn(exchange("a".repeat(LIMITS.exchangeRequestBytes)))).toBe("invalid");
});

it("throttles an address after many refusals, and still takes a good token from it", async () => {
  const { issuer, exchange, warn } = await newFederation();
  const bad = await issuer.sign({ aud: "other" });
  const verdicts = await Promise.all(
    Array.from({ length: LIMITS.failedLoginsPerMinute + 1 }, () => verdictOn(exchange(bad))),
  );
  expect(verdicts.filter((verdict) => verdict === "throttled")).toHaveLength(1);
  expect(await verdictOn(exchange(issuer.sign({}, await newKey("unknown"))))).toBe("throttled");
  expect(warn).toHaveBeenCalledTimes(LIMITS.failedLoginsPerMinute);
  expect(issuer.requests).toHaveLength(2);
  expect(await verdictOn(exchange())).toBe("accepted");
});

it("follows a rotation of keys at once, with one fetch for all who wait, and forgets a withdrawn key", async () => {
  const issuer = await newIssuer(newLab());
  let now = 0;
  const keys = new IssuerKeys(issuer.url, () => now).createFinder(true);
  const verify = async (token: string | Promise<string>) => jwtVerify(await token, keys);
  const old = await issuer.sign();
  await verify(old);
  issuer.key = await newKey("second");
  const rotated = await issuer.sign();
  now += 1950;
  await Promise.all([rotated, rotated, rotated].map(verify));
  expect(issuer.requests).toHaveLength(4);

  issuer.key = await newKey("third");
  await verify(rotated);
  now += 5 * 60_000;
  await expect(verify(rotated)).rejects.toThrow("no applicable key");

  for (const [discovery, problem] of [
    [{ issuer: "https://other.example" }, "is that of"],
    [{ jwks_uri: "file:///keys" }, "is not an https:// URL"],
  ] as const) {
    now += 5 * 60_000;
    issuer.discovery = discovery;
    await expect(verify(issuer.sign())).rejects.toThrow(problem);
  }
});

it("says that an issuer is down, and asks none whose keys it was given", async () => {
  const { rig, issuer, exchange, warn } = await newFederation();
  issuer.isDown = true;
  await expect(exchange()).rejects.toThrow("cannot get the issuer's keys just now");
  expect(warn).toHaveBeenLastCalledWith(expect.stringContaining("it answered 503"));
  const setKeys = ({ jwk } = issuer.key) =>
    rig.admin.federation.updateTrustRule({ name: "ci", jwks: JSON.stringify({ keys: [jwk] }) });
  await setKeys();
  expect(await verdictOn(exchange())).toBe("accepted");
  await setKeys(await newKey("second"));
  expect(await verdictOn(exchange())).toBe("bad_token");
  expect(issuer.requests).toHaveLength(1);
});

it("wants a name if several rules match, and renews only a valid token of the same rule", async () => {
  const { rig, issuer, trust, exchange } = await newFederation();
  await trust("deploy", { subject: SUBJECT, issuer: `${issuer.url}/`, scope: { role: Role.ADMIN } });
  await expect(exchange()).rejects.toThrow("ci, deploy; name one in MUSTER_TRUST_RULE");
  const onBranch = issuer.sign({ sub: `${SUBJECT}-2` });
  expect(await verdictOn(exchange(onBranch, { rule: "deploy" }))).toBe("bad_token");
  const { token, secret } = await exchange(undefined, { rule: "deploy" });
  expect(await verdictOn(trust("forever", {}, rig.clientFor(secret)))).toBe("forbidden");

  const renew = (rule: string) => exchange(undefined, { rule, renew: secret });
  await rig.db.rows(sql`update tokens set expires_at = now() + interval '1 minute' where id = ${token.id}`);
  expect(await verdictOn(renew("ci"))).toBe("bad_token");
  const renewed = (await renew("deploy")).token;
  expect([renewed.id, renewed.expiresAt.seconds >= token.expiresAt.seconds]).toEqual([token.id, true]);
  await rig.admin.tokens.revokeToken({ id: token.id });
  await expect(renew("deploy")).rejects.toThrow("was revoked");
});

it("keeps a rule's schedule past its tokens, and ends both with the rule, also across a restore", async () => {
  const { rig, exchange, logIn } = await newFederation();
  const { admin, context, db } = rig;
  await (await logIn()).schedules.createSchedule({ name: "s", cron: "@daily", jobs: [TRUE] });
  await db.rows(sql`update tokens set expires_at = now() where expires_at is not null`);
  await expireOnce(context, new Date(Date.now() + 2 * DAY_MS));
  expect(await db.rows(sql`select 1 from tokens where expires_at is not null`)).toEqual([]);
  await fireDueSchedules(context, new Date(Date.now() + DAY_MS));
  expect((await admin.jobs.listJobs({})).jobs).toMatchObject([{ submittedBy: "ci", schedule: "s" }]);

  const job = await logIn();
  expect(await verdictOn(admin.tokens.revokeToken({ id: (await job.tokens.whoAmI({})).userId }))).toBe("not_found");
  const backup = await all(admin.backups.backup({}));
  const observe = async () => [
    await verdictOn(job.tokens.whoAmI({})),
    await verdictOn(exchange()),
    (await admin.schedules.getSchedule({ name: "s" })).schedule.obstacle,
  ];
  const ended = ["bad_token", "bad_token", expect.stringContaining("was revoked")];
  expect((await admin.federation.deleteTrustRule({ name: "ci" })).schedules).toEqual(["s"]);
  expect(await observe()).toEqual(ended);
  await admin.backups.restore(
    (async function* () {
      for (const { chunk } of backup) yield { chunk, replace: true };
    })(),
  );
  expect(await observe()).toEqual(ended);
});
