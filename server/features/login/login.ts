import { createHash, randomBytes } from "node:crypto";
import { newId } from "../../../model/ids.js";
import { LIMITS } from "../../../model/limits.js";
import { checkLoginRequest } from "../../../model/login.js";
import { refusal } from "../../../model/refusal.js";
import { includesRole } from "../../../model/rights.js";
import { type RoleName, toRoleName } from "../../../model/roles.js";
import { quoted } from "../../../model/text.js";
import { newToken, withPin } from "../../../model/tokens.js";
import type { ApproveLoginRequest } from "../../../proto/gen/muster/v1/token_service_pb.js";
import { getRootTokenId, toUser, type User } from "../../base/access/callers.js";
import { findTokenBySecret, insertToken, lockToken, markRevoked, type TokenRow } from "../../base/access/store.js";
import { audit } from "../../base/audit/audit.js";
import type { Context } from "../../core/state/context.js";
import { selectNow } from "../../platform/db/clock.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { countValidLogins, insertLoginCode, type LoginCode, takeLoginCode } from "./store.js";

/** What a program sends to get its token. */
export interface CodeExchange {
  code: string;
  codeVerifier: string;
  clientId: string;
  redirectUri: string;
}

const CODE_LIFETIME_MS = 60_000;
const TOKEN_LIFETIME_MS = LIMITS.loginDays * 86_400_000;

/** Records a user's consent, and returns the address that hands the authorization code to the waiting program. */
export async function approveLogin({ db }: Context, user: User, request: ApproveLoginRequest): Promise<string> {
  const client = checkLoginRequest(request);
  if ("problem" in client) throw refusal("invalid", client.problem);
  const role = toRoleName(request.role);
  await requireMayApprove(db, user, role);
  const { clientId, redirectUri, codeChallenge, state } = request;
  const code = randomBytes(24).toString("hex");
  const approved = { tokenId: user.token.id, role, clientId, redirectUri, codeChallenge };
  await insertLoginCode(db, code, approved, CODE_LIFETIME_MS);
  return `${redirectUri}?${new URLSearchParams(state ? { code, state } : { code })}`;
}

/**
 * Makes the token of an approved login. A refusal leaves the code as it was: it is useless without its verifier, and
 * whoever has only seen it must not be able to spoil the login.
 */
export function exchangeLoginCode(context: Context, exchange: CodeExchange) {
  return context.db.transaction(async (tx) => {
    const approved = await takeLoginCode(tx, exchange.code);
    if (!approved) throw expiredError();
    requireSameProgram(approved, exchange);
    return createLoginToken(context, tx, approved);
  });
}

/** Makes a token that counts as the one which approved the login, and ends with it. */
export async function createLoginToken(
  { settings }: Context,
  tx: Transaction,
  { tokenId, role, clientId }: Pick<LoginCode, "tokenId" | "role" | "clientId">,
) {
  // The lock makes a revocation of the parent wait for the new token, and so revoke that too.
  const parent = await lockToken(tx, tokenId, "change");
  if (!parent) throw expiredError();
  const user = toUser(parent);
  await requireRoomForLogin(tx, parent);

  const now = (await selectNow(tx)).getTime();
  const lifetimeMs = Math.min(TOKEN_LIFETIME_MS, (parent.expiresAt?.getTime() ?? Number.POSITIVE_INFINITY) - now);
  const { name, pools, workspaces, personId, trustRuleId, creatorIds } = parent;
  const secret = newToken("user");
  const { id } = await insertToken(tx, {
    id: newId("token"),
    kind: "user",
    name,
    role,
    pools,
    workspaces,
    personId,
    trustRuleId,
    creatorIds,
    secret,
    expiresAt: new Date(now + lifetimeMs),
    parentId: parent.id,
    rootId: getRootTokenId(parent),
  });
  // A person's login has its role only as a limit, and an auditor must not read it as one that they have.
  const rights = parent.person
    ? `the rights of ${user.name}${role === "admin" ? "" : `, up to ${role}`}`
    : `the role ${role}`;
  const detail = `for ${clientId}, with ${rights}`;
  audit(tx, user, { action: "token.login", subject: id, pool: pools, detail });
  return { secret: withPin(secret, settings.pin), lifetimeMs };
}

/**
 * Revokes the token if a login made it, and returns whether one did. Any other may be in use elsewhere. Knowing the
 * secret is enough, so that it works for someone whose rights are suspended, and would come back.
 */
export function endLogin({ db }: Context, secret: string): Promise<boolean> {
  return db.transaction(async (tx) => {
    const token = await findTokenBySecret(tx, secret);
    if (!token?.parentId) return false;
    if (token.revokedAt) return true;
    await markRevoked(tx, token.id, false);
    const actor = { token, name: token.person?.name ?? token.name };
    audit(tx, actor, { action: "token.logout", subject: token.id, pool: token.pools });
    return true;
  });
}

/** A person's own token has the highest role, as a limit on what their teams give them. So they may ask for any. */
export async function requireMayApprove(db: Queries, { token }: User, role: RoleName): Promise<void> {
  if (!includesRole(token.role ?? undefined, role))
    throw refusal("forbidden", `a login as ${role} needs the role ${role}, and this token has the role ${token.role}`);
  await requireRoomForLogin(db, token);
}

function expiredError(): Error {
  return refusal("bad_token", "the code has been used or has expired; log in again");
}

function requireSameProgram(approved: LoginCode, { clientId, redirectUri, codeVerifier }: CodeExchange): void {
  if (clientId !== approved.clientId || redirectUri !== approved.redirectUri)
    throw refusal("bad_token", "the code was approved for another client_id or redirect_uri");
  if (createHash("sha256").update(codeVerifier).digest("base64url") !== approved.codeChallenge)
    throw refusal("bad_token", "the code_verifier does not match the code_challenge that was approved");
}

/** Any viewer can log in, so this keeps one from flooding the list of tokens and the audit trail. */
async function requireRoomForLogin(db: Queries, token: TokenRow): Promise<void> {
  const limit = LIMITS.loginsPerToken;
  if ((await countValidLogins(db, getRootTokenId(token))) < limit) return;
  const problem = `token ${quoted(token.name)} has reached the limit of ${limit} logins`;
  throw refusal("wrong_state", `${problem}; see "muster token list", and revoke some`);
}
