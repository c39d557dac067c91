import { expect, it } from "vitest";
import { Role } from "../../../../client/index.js";
import { sql } from "../../../../server/platform/db/sql.js";
import { verdictOn } from "../../../support/protocol.js";
import { ADMIN_TOKEN } from "../../../support/server.js";
import { newSsoRig } from "./rig.js";

it("gives a machine a token once, when a user has typed its code and allowed it in time", async () => {
  const { rig, signIn } = await newSsoRig();
  const session = await signIn();
  const { tokens } = rig.clientFor("none");
  const finish = async (value: string) => (await tokens.finishLogin({ proof: { case: "deviceCode", value } })).secret;
  const answer = (userCode: string, given: object) => session.call("AnswerDeviceLogin", { userCode, ...given });

  const { userCode, deviceCode } = await tokens.startDeviceLogin({});
  const typed = ` ${userCode.toLowerCase().replace("-", " – ")}\n`;
  expect(await session.call("GetDeviceLogin", { userCode: typed })).toMatchObject({ address: "127.0.0.1" });
  expect(await finish(deviceCode)).toBe("");
  const asAdmin = { userCode, answer: { case: "allow" as const, value: Role.ADMIN } };
  expect(await verdictOn(tokens.answerDeviceLogin(asAdmin))).toBe("bad_token");
  expect(await verdictOn((await rig.user("viewer")).tokens.answerDeviceLogin(asAdmin))).toBe("forbidden");
  await answer(typed, { allow: "ROLE_PLANNER" });
  // Whoever else has seen the code can neither take the token nor change whose it is.
  expect(await verdictOn(rig.admin.tokens.answerDeviceLogin(asAdmin))).toBe("not_found");
  expect(await verdictOn(finish(userCode))).toBe("bad_token");
  const race = await Promise.allSettled([1, 2, 3].map(() => finish(deviceCode)));
  const secrets = race.flatMap((outcome) => outcome.value || []);
  expect(secrets).toHaveLength(1);
  expect(await rig.clientFor(secrets[0]).tokens.whoAmI({})).toMatchObject({
    userName: "ana",
    rights: [{ role: Role.PLANNER, workspacePatterns: ["staging"] }],
  });

  const [denied, late] = [await tokens.startDeviceLogin({}), await tokens.startDeviceLogin({})];
  await answer(denied.userCode, { deny: true });
  await expect(finish(denied.deviceCode)).rejects.toThrow("was denied");
  await rig.db.rows(sql`update device_logins set created_at = created_at - interval '10 minutes'`);
  await expect(answer(late.userCode, { allow: "ROLE_ADMIN" })).rejects.toThrow("no login is waiting with that code");
  await expect(finish(late.deviceCode)).rejects.toThrow("has expired");
});

it("ends a login for good even while its person is suspended, and ends no other token", async () => {
  const { rig, logIn, signIn, passTime, listAudit } = await newSsoRig();
  const [first, second] = [await logIn(), await logIn()];
  const end = async (secret: string) => (await rig.clientFor("none").tokens.endLogin({ secret })).wasLogin;
  await passTime(86_400);
  const secrets = [first.secret, first.secret, ADMIN_TOKEN, "unknown"];
  for (const [index, secret] of secrets.entries()) expect(await end(secret)).toBe(index < 2);
  await signIn();
  await expect(first.whoAmI()).rejects.toThrow("was revoked");
  await second.whoAmI();
  const login = "ana token.login for muster-cli, by code, with the rights of ana";
  expect(await listAudit("token.log")).toEqual([login, login, "ana token.logout"]);
});
