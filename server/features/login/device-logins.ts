// How a machine with no browser logs in: it shows a short code, which its user types into the dashboard elsewhere.
import { randomBytes, randomInt } from "node:crypto";
import { CLI_CLIENT_ID } from "../../../model/login.js";
import { refusal } from "../../../model/refusal.js";
import { toRoleName } from "../../../model/roles.js";
import type { AnswerDeviceLoginRequest } from "../../../proto/gen/muster/v1/token_service_pb.js";
import type { User } from "../../base/access/callers.js";
import type { Context } from "../../core/state/context.js";
import { toTimestamp } from "../../platform/db/timestamps.js";
import * as store from "./device-store.js";
import { createLoginToken, requireMayApprove } from "./login.js";

// Consonants spell no words, and none of them looks like another.
const ALPHABET = "BCDFGHJKLMNPQRSTVWXZ";
const CODE_LENGTH = 8;

export async function startDeviceLogin({ db, settings }: Context, address: string) {
  if (!settings.oidc) throw refusal("wrong_state", "this server has no single sign-on; log in with a token");
  const deviceCode = randomBytes(24).toString("hex");
  const letters = Array.from({ length: CODE_LENGTH }, () => ALPHABET[randomInt(ALPHABET.length)]).join("");
  await store.insertDeviceLogin(db, deviceCode, letters, address);
  return { deviceCode, userCode: `${letters.slice(0, CODE_LENGTH / 2)}-${letters.slice(CODE_LENGTH / 2)}` };
}

export async function getDeviceLogin({ db }: Context, typedCode: string) {
  const login = await store.selectUnanswered(db, normalizeCode(typedCode));
  if (!login) throw unknownCodeError();
  return { address: login.address, startedAt: toTimestamp(login.createdAt) };
}

export async function answerDeviceLogin({ db }: Context, user: User, { userCode, answer }: AnswerDeviceLoginRequest) {
  const code = normalizeCode(userCode);
  const role = answer.case === "allow" ? toRoleName(answer.value) : undefined;
  if (role) await requireMayApprove(db, user, role);
  const wasWaiting = await (role ? store.markAllowed(db, code, user.token.id, role) : store.deleteUnanswered(db, code));
  if (!wasWaiting) throw unknownCodeError();
}

/** Returns the new token's secret, or undefined while nobody has answered. */
export function finishDeviceLogin(context: Context, deviceCode: string): Promise<string | undefined> {
  return context.db.transaction(async (tx) => {
    const allowed = await store.takeAllowed(tx, deviceCode);
    if (allowed)
      return (await createLoginToken(context, tx, { ...allowed, clientId: `${CLI_CLIENT_ID}, by code` })).secret;
    if (await store.hasDeviceLogin(tx, deviceCode)) return undefined;
    throw refusal("bad_token", "the login was denied, or its code has expired");
  });
}

function normalizeCode(typed: string): string {
  return typed.toUpperCase().replace(/[^A-Z0-9]/g, "");
}

function unknownCodeError(): Error {
  return refusal("not_found", "no login is waiting with that code; check it, or run muster login again");
}
