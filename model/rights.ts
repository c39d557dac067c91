// What someone may do, and where. The server enforces this, and its clients use it to offer only what will work.

import type { Right as RightMessage } from "../proto/gen/muster/v1/token_service_pb.js";
import { ROLES, type RoleName, toRole, toRoleName } from "./roles.js";
import { quoted } from "./text.js";

/** A role in a pool, on some workspaces, or everywhere. */
export interface Right {
  role: RoleName;
  /** Null means every pool. */
  pool: string | null;
  /** Without any, the right is on the whole pool. Otherwise it is only on the workspaces that match all of them. */
  patterns: string[];
}

/** Where something is. A workspace, its plans and its applies have both, and everything else only a pool. */
export interface Place {
  pool: string;
  workspace?: string | null;
}

/** A role with the places that it is limited to, as a token has it. Null means no limit. */
export interface Scope {
  role: RoleName;
  pools: string[] | null;
  workspaces: string[] | null;
}

const PATTERN = /^[A-Za-z0-9._*-]{1,90}$/;

export function includesRole(role: RoleName | undefined, least: RoleName): boolean {
  return role !== undefined && ROLES.indexOf(role) >= ROLES.indexOf(least);
}

/** Returns the highest role that the rights give in the place, if they give any. */
export function findRole(rights: readonly Right[], { pool, workspace }: Place): RoleName | undefined {
  const patterns = workspace ? [workspace] : [];
  return ROLES.findLast((role) => includesRight(rights, { role, pool, patterns }));
}

/** Whether one of the rights allows all that `wanted` does. */
export function includesRight(rights: readonly Right[], wanted: Right): boolean {
  return rights.some(
    ({ role, pool, patterns }) =>
      includesRole(role, wanted.role) &&
      (pool === null || pool === wanted.pool) &&
      // Only a star matches another pattern's star, so a pattern that matches another's text matches all of its names.
      patterns.every((pattern) => wanted.patterns.some((narrower) => matchesPattern(pattern, narrower))),
  );
}

export function listScopeRights({ role, pools, workspaces }: Scope): Right[] {
  const choices = workspaces?.map((pattern) => [pattern]) ?? [[]];
  return (pools ?? [null]).flatMap((pool) => choices.map((patterns) => ({ role, pool, patterns })));
}

/** Returns the rights that allow exactly what both sets do. */
export function intersectRights(first: readonly Right[], second: readonly Right[]): Right[] {
  return first.flatMap((a) =>
    second
      .filter((b) => a.pool === null || b.pool === null || a.pool === b.pool)
      .map((b) => ({
        role: includesRole(a.role, b.role) ? b.role : a.role,
        pool: a.pool ?? b.pool,
        patterns: [...new Set([...a.patterns, ...b.patterns])],
      })),
  );
}

/** Whether some place could be within both rights. */
export function overlaps(a: Right, b: Right): boolean {
  const [both] = intersectRights([a], [b]);
  return both?.patterns.every((first) => both.patterns.every((second) => mayShareName(first, second))) ?? false;
}

/** Stars can take up whatever the other pattern has in its middle, so only the ends have to agree. */
function mayShareName(a: string, b: string): boolean {
  if (!a.includes("*") || !b.includes("*")) return matchesPattern(a, b) || matchesPattern(b, a);
  const [[headA = "", ...restA], [headB = "", ...restB]] = [a.split("*"), b.split("*")];
  const [tailA = "", tailB = ""] = [restA.at(-1), restB.at(-1)];
  return (headA.startsWith(headB) || headB.startsWith(headA)) && (tailA.endsWith(tailB) || tailB.endsWith(tailA));
}

/** A star stands for any text, and is the only wildcard. This never backtracks. */
export function matchesPattern(pattern: string, name: string): boolean {
  const [head = "", ...parts] = pattern.split("*");
  const tail = parts.pop();
  if (tail === undefined) return name === head;
  if (!name.startsWith(head)) return false;
  let at = head.length;
  for (const part of parts) {
    const found = name.indexOf(part, at);
    if (found < 0) return false;
    at = found + part.length;
  }
  return name.slice(at).endsWith(tail);
}

export function findPatternProblem(pattern: string): string | undefined {
  if (PATTERN.test(pattern)) return undefined;
  return `${quoted(pattern)} is not a pattern of workspaces; write a name, with * for any text, as in "staging-*"`;
}

/** As in "pool ci", "workspaces staging-* in pool infra" or "every pool". */
export function describeReach({ pool, patterns }: Pick<Right, "pool" | "patterns">): string {
  if (patterns.length === 0) return pool === null ? "every pool" : `pool ${pool}`;
  const noun = patterns.some((pattern) => pattern.includes("*")) ? "workspaces" : "workspace";
  return `${noun} ${patterns.join(" & ")}${pool === null ? "" : ` in pool ${pool}`}`;
}

export function toRightMessage({ role, pool, patterns }: Right): Omit<RightMessage, "$typeName"> {
  return { role: toRole(role), pool: pool ?? "", workspacePatterns: patterns };
}

export function fromRightMessage({ role, pool, workspacePatterns }: RightMessage): Right {
  return { role: toRoleName(role), pool: pool || null, patterns: workspacePatterns };
}
