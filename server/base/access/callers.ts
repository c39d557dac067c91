import { refusal } from "../../../model/refusal.js";
import { ROLES, type RoleName } from "../../../model/roles.js";
import { quoted } from "../../../model/text.js";
import { getTokenKind } from "../../../model/tokens.js";
import type { Queries } from "../../platform/db/database.js";
import { batched, type Urgency } from "../../platform/pacing/batched.js";
import { findAgentsBySecrets, findAttemptByToken, findTokenBySecret, type TokenRow } from "./store.js";

export interface User {
  kind: "user";
  token: TokenRow;
  /** Set for a browser that has signed in. */
  sessionEndsAt?: Date;
  /** The name of the schedule that is acting for its creator, if one is. */
  schedule?: string;
}

/**
 * The token may be revoked or expired. Register checks that itself, because an agent that is draining must still get
 * in.
 */
export interface PoolCaller {
  kind: "pool";
  token: TokenRow;
}

export interface AgentCaller {
  kind: "agent";
  id: string;
  secret: string;
  pausesAfterFailures: boolean;
}

export interface JobCaller {
  kind: "job";
  jobId: string;
  attempt: number;
  pool: string;
}

export type Caller = User | PoolCaller | AgentCaller | JobCaller;

const findAgentBySecret = batched(findAgentsBySecrets);

export async function authenticate(db: Queries, secret: string, urgency: Urgency = "urgent"): Promise<Caller> {
  switch (getTokenKind(secret)) {
    case "agent": {
      const agent = await findAgentBySecret(db, secret, urgency);
      if (!agent) throw refusal("bad_token", "this server does not know the agent's secret; register first");
      if (agent.evicted) throw evictedError();
      return { kind: "agent", id: agent.id, secret, pausesAfterFailures: agent.pausesAfterFailures };
    }
    case "job": {
      const attempt = await findAttemptByToken(db, secret);
      if (!attempt) throw refusal("bad_token", "the job token is not valid; it works only while its attempt runs");
      return { kind: "job", ...attempt };
    }
    default: {
      const token = await findTokenBySecret(db, secret);
      if (!token) throw refusal("bad_token", "this server does not know the token; check it, and the server's URL");
      if (token.kind === "user") requireValidToken(token);
      return { kind: token.kind, token };
    }
  }
}

function evictedError(): Error {
  return refusal(
    "evicted",
    "the pool token was revoked, and its agents evicted; get a new one with: muster token create",
  );
}

export function requireValidToken(token: TokenRow): void {
  if (token.evicted) throw evictedError();
  if (!token.revokedAt && !token.expired) return;
  const problem = token.revokedAt ? "was revoked" : "has expired";
  const remedy = token.parentId ? "log in again" : "get a new one with: muster token create";
  throw refusal("bad_token", `token ${quoted(token.name)} ${problem}; ${remedy}`);
}

/** A token and all the logins that descend from it share a root, and count as one person. */
export function getRootTokenId({ id, rootId }: TokenRow): string {
  return rootId ?? id;
}

/** Who a caller counts as in sharing a pool: a token that is no login, together with the logins made from it. */
export function getUserId({ token }: User): string {
  return token.rootId ?? token.id;
}

export function hasRole({ token }: User, role: RoleName): boolean {
  return token.role !== null && ROLES.indexOf(token.role) >= ROLES.indexOf(role);
}

/** For an action that needs a higher role than the RPC which it is part of. */
export function requireRole(user: User, role: RoleName, action: string): void {
  if (hasRole(user, role)) return;
  throw refusal("forbidden", `${action} needs the role ${role}, and this token has the role ${user.token.role}`);
}

/** Whether the user is an admin of every pool, and so may access the server's own data. */
export function ownsServer(user: User): boolean {
  return hasRole(user, "admin") && user.token.pools === null;
}

export function canAccessPool({ token }: User, pool: string): boolean {
  return token.pools === null || token.pools.includes(pool);
}

export function requirePoolAccess(user: User, pool: string): void {
  if (canAccessPool(user, pool)) return;
  throw refusal("forbidden", `this token does not reach pool ${quoted(pool)}, only ${user.token.pools?.join(", ")}`);
}
