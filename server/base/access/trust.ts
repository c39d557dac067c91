import type { User } from "./callers.js";
import { hasRole, ownsServer } from "./rights.js";

/**
 * How far the author of a job, or whoever has written to a workspace, is trusted with an agent's machine. An `admin`
 * is one of the job's pool, and an `owner` is an admin of every pool.
 */
export type Trust = "planner" | "operator" | "admin" | "owner";

const RANKS: Record<Trust, number> = { planner: 0, operator: 1, admin: 2, owner: 3 };

/**
 * A right on workspaces alone gives a planner's trust, whatever its role, because the looser isolation of an operator
 * would let a plan's code reach the rest of the pool's work.
 */
export function getTrust(user: User, pool: string): Trust {
  if (ownsServer(user)) return "owner";
  if (hasRole(user, "admin", { pool })) return "admin";
  return hasRole(user, "operator", { pool }) ? "operator" : "planner";
}

export function isAtLeast(trust: Trust, minimum: Trust): boolean {
  return RANKS[trust] >= RANKS[minimum];
}

export function minTrust(a: Trust, b: Trust): Trust {
  return isAtLeast(a, b) ? b : a;
}

export function listTrustLevelsAbove(trust: Trust): Trust[] {
  return (Object.keys(RANKS) as Trust[]).filter((other) => RANKS[other] > RANKS[trust]);
}
