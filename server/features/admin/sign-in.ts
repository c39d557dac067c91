import { randomBytes } from "node:crypto";
import { LIMITS } from "../../../model/limits.js";
import { refusal } from "../../../model/refusal.js";
import { getTokenKind } from "../../../model/tokens.js";
import { authenticate, toUser, type User } from "../../base/access/callers.js";
import { ensurePersonToken } from "../../base/access/people-store.js";
import { deleteSessions, findSession, insertSignIn, takeCode } from "../../base/access/sign-in-store.js";
import { audit } from "../../base/audit/audit.js";
import { countInLastMinute } from "../../base/audit/store.js";
import type { Database, Queries, Transaction } from "../../platform/db/database.js";

/** A `personId` is of someone for whom the identity provider has just vouched. */
export type SignInCredential = { token: string } | { code: string } | { personId: string };

export interface BrowserSession {
  cookie: string;
  seconds: number;
}

const ACTION = "session.create";
const CODE_LIFETIME_MS = 10 * 60_000;
const SESSION_LIFETIME_MS = 7 * 86_400_000;

/** Exchanges a credential for a session, which replaces the browser's earlier sessions. */
export function signIn(
  db: Database,
  credential: SignInCredential,
  key: string | undefined,
  earlierSessions: string[],
): Promise<BrowserSession> {
  return db.transaction(async (tx) => {
    const { user, detail } = await identify(tx, credential);
    await limitSignIns(tx, user);
    await deleteSessions(tx, earlierSessions);
    audit(tx, user, { action: ACTION, subject: user.token.id, pool: user.token.pools, detail });
    const cookie = newSecret();
    const secret = joinSessionKey(cookie, key);
    const session = { secret, tokenId: user.token.id, lifetimeMs: SESSION_LIFETIME_MS, notAfter: user.sessionEndsAt };
    return { cookie, seconds: await insertSignIn(tx, { kind: "session", ...session }) };
  });
}

/** A session's secret is its cookie, together with the key that the browser signed in with, if it sent one. */
export function joinSessionKey(cookie: string, key: string | undefined): string {
  return key ? `${cookie}.${key}` : cookie;
}

async function limitSignIns(db: Queries, { token }: User): Promise<void> {
  const limit = LIMITS.signInsPerMinute;
  if ((await countInLastMinute(db, token.id, ACTION)) < limit) return;
  throw refusal("throttled", `this token has reached the limit of ${limit} sign-ins a minute; wait, and try again`);
}

async function identify(tx: Transaction, credential: SignInCredential): Promise<{ user: User; detail: string }> {
  if ("code" in credential) return { user: await authenticateCode(tx, credential.code), detail: "with a link" };
  if ("token" in credential) return { user: await authenticateToken(tx, credential.token), detail: "with the token" };
  const token = await ensurePersonToken(tx, credential.personId);
  if (!token) throw refusal("forbidden", "you have been disabled in Muster; ask an admin");
  return { user: toUser(token), detail: "with single sign-on" };
}

async function authenticateCode(db: Queries, code: string): Promise<User> {
  const token = await takeCode(db, code);
  if (!token)
    throw refusal("bad_token", "this link has been used or has expired; get a new one with: muster dashboard");
  return { ...toUser(token), sessionEndsAt: token.notAfter ?? undefined };
}

async function authenticateToken(db: Queries, secret: string): Promise<User> {
  const caller = getTokenKind(secret) === "user" ? await authenticate(db, secret) : undefined;
  if (caller?.kind === "user") return caller;
  throw refusal("forbidden", "only a user token can sign in; get one with: muster token create --role ROLE");
}

export async function authenticateSession(db: Queries, secrets: string[]): Promise<User> {
  const token = await findSession(db, secrets);
  if (!token) throw refusal("bad_token", "this browser's session has ended; sign in again");
  return { ...toUser(token), sessionEndsAt: token.sessionEndsAt };
}

/** The code goes in the URL's fragment, which browsers do not send, so no proxy can log it. */
export async function createSignInLink(db: Queries, { token, sessionEndsAt }: User): Promise<string> {
  const secret = newSecret();
  await insertSignIn(db, {
    kind: "code",
    secret,
    tokenId: token.id,
    lifetimeMs: CODE_LIFETIME_MS,
    notAfter: sessionEndsAt,
  });
  return `/sign-in#code=${secret}`;
}

function newSecret(): string {
  return randomBytes(24).toString("hex");
}
