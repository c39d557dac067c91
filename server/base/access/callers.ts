import { refusal } from "../../../model/refusal.js";
import { intersectRights, listScopeRights, type Right } from "../../../model/rights.js";
import type { RoleName } from "../../../model/roles.js";
import { quoted } from "../../../model/text.js";
import { getTokenKind } from "../../../model/tokens.js";
import type { Queries } from "../../platform/db/database.js";
import { batched, type Urgency } from "../../platform/pacing/batched.js";
import { findAgentsBySecrets, findAttemptByToken, findTokenBySecret, type TokenRow } from "./store.js";

/** What a call asks of its user, in each place that it touches. */
export interface Permission {
  /** In the words of a refusal, as in "canceling jobs". */
  action: string;
  role: RoleName;
  /** A right on a workspace does not count. */
  needsWholePool: boolean;
}

/** Only `toUser` makes one. */
export interface User {
  kind: "user";
  token: TokenRow;
  /** What jobs and the audit trail show: the person's name, or else the token's. */
  name: string;
  /** What the user may do now. Ask about them through rights.ts. */
  rights: Right[];
  /** `authorize` takes it from the permissions table. */
  permission: Permission;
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

// Whoever acts for a user without asking the permissions table is held to the highest role.
const UNAUTHORIZED: Permission = { action: "that", role: "admin", needsWholePool: true };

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
      return token.kind === "user" ? toUser(token) : { kind: "pool", token };
    }
  }
}

/** Refuses a token that is no longer valid. A person's has what both its own limits and their present grants allow. */
export function toUser(token: TokenRow): User {
  requireValidToken(token);
  const { role, person } = token;
  const limits = role ? listScopeRights({ ...token, role }) : [];
  const rights = person ? intersectRights(person.rights, limits) : limits;
  return { kind: "user", token, name: person?.name ?? token.name, rights, permission: UNAUTHORIZED };
}

function evictedError(): Error {
  return refusal(
    "evicted",
    "the pool token was revoked, and its agents evicted; get a new one with: muster token create",
  );
}

export function requireValidToken(token: TokenRow): void {
  if (token.evicted) throw evictedError();
  const { person } = token;
  if (person?.isDisabled) throw refusal("bad_token", `${person.name} has been disabled; ask an admin`);
  if (token.revokedAt || token.expired) {
    const problem = token.revokedAt ? "was revoked" : "has expired";
    const remedy =
      token.parentId || token.origin === "person" ? "log in again" : "get a new one with: muster token create";
    throw refusal("bad_token", `token ${quoted(token.name)} ${problem}; ${remedy}`);
  }
  if (person && !person.isConfirmed)
    throw refusal("bad_token", `the identity provider no longer vouches for ${person.name}; sign in again`);
}

/** A token and all the logins that descend from it share a root. */
export function getRootTokenId({ id, rootId }: TokenRow): string {
  return rootId ?? id;
}

/** Who a caller counts as: a person, a trust rule, or else a token together with the logins made from it. */
export function getUserId({ token }: User): string {
  return token.userId;
}

/** Whether the user is a person's own browser or login, and not a token that they have created, or a login of one. */
export function isPersonPresent({ token }: User): boolean {
  return token.person !== null && token.creatorIds.length === 0;
}

/** The `creatorIds` of whatever token or trust rule the user makes. */
export function listCreatorIds({ token }: User): string[] {
  return [...new Set([...token.creatorIds, token.userId])];
}
