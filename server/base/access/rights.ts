// A user has different roles in different places, so every question here names a place.
import { refusal } from "../../../model/refusal.js";
import { describeReach, findRole, includesRight, includesRole, type Place } from "../../../model/rights.js";
import type { RoleName } from "../../../model/roles.js";
import { truncate } from "../../../model/text.js";
import { allOf, type Sql, sql } from "../../platform/db/sql.js";
import type { User } from "./callers.js";

const MAX_DESCRIPTION_LENGTH = 300;

export function hasRole(user: User, role: RoleName, place: Place): boolean {
  return includesRole(findRole(user.rights, place), role);
}

/** For an action that needs a higher role than the RPC which it is part of. */
export function requireRole(user: User, role: RoleName, place: Place, action: string): void {
  const held = findRole(user.rights, place);
  if (includesRole(held, role)) return;
  const where = place.workspace ? `on workspace ${place.workspace}` : `in pool ${place.pool}`;
  const given = held ? `the role ${held} there` : `only ${describeRights(user)}`;
  throw refusal("forbidden", `${action} needs the role ${role} ${where}, and ${describeHolder(user)} has ${given}`);
}

/** Whether the user may know that what is in the place exists. */
export function canSee(user: User, place: Place): boolean {
  return hasRole(user, "viewer", place);
}

/** Whether the user has the role in the place that the permissions table asks of the current call. */
export function canAccess(user: User, place: Place): boolean {
  return hasRole(user, user.permission.role, place);
}

export function requireAccess(user: User, place: Place): void {
  requireRole(user, user.permission.role, place, user.permission.action);
}

/** Whether the user is an admin of every pool, and so may access the server's own data. */
export function ownsServer(user: User): boolean {
  return includesRight(user.rights, { role: "admin", pool: null, patterns: [] });
}

/** Lists the pools in the whole of which the user has the role, where null is every pool. */
export function listPools(user: User, role = user.permission.role): string[] | null {
  const whole = user.rights.filter((right) => includesRole(right.role, role) && right.patterns.length === 0);
  return whole.some(({ pool }) => pool === null) ? null : [...new Set(whole.flatMap(({ pool }) => pool ?? []))];
}

/** `canAccess` as a condition on a row's columns. `workspace` is null in a row that is of no workspace. */
export function isAccessible(user: User, pool: Sql, workspace: Sql): Sql {
  const pools = listPools(user);
  if (pools === null) return sql`true`;
  const conditions = user.rights
    .filter(({ role, patterns }) => includesRole(role, user.permission.role) && patterns.length > 0)
    .map((right) =>
      allOf(
        right.pool !== null && sql`${pool} = ${right.pool}`,
        sql`${workspace} like all(${right.patterns.map(toLikePattern)}::text[])`,
      ),
    );
  return sql`(${conditions.reduce<Sql>((any, next) => sql`${any} or ${next}`, sql`${pool} = any(${pools})`)})`;
}

/** The subject of a refusal's sentence. */
export function describeHolder({ token, name }: User): string {
  return token.person ? name : "this token";
}

/** As in "the role viewer on pool ci, and operator on workspaces staging-*". */
export function describeRights({ rights }: User): string {
  if (rights.length === 0) return "no rights";
  const all = new Set(rights.map((right) => `${right.role} on ${describeReach(right)}`));
  return truncate(`the role ${[...all].join(", and ")}`, MAX_DESCRIPTION_LENGTH);
}

function toLikePattern(pattern: string): string {
  return pattern.replaceAll("_", "\\_").replaceAll("*", "%");
}
