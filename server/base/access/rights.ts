// A user has different roles in different places, so every question here names a place.
import { refusal } from "../../../model/refusal.js";
import { describeReach, findRole, includesRight, includesRole, type Place } from "../../../model/rights.js";
import type { RoleName } from "../../../model/roles.js";
import { quoted, truncate } from "../../../model/text.js";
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
  const holder = describeHolder(user);
  if (!held) {
    const needed = `${action} needs the role ${role} in pool ${quoted(place.pool)}`;
    throw refusal("forbidden", `${needed}, and ${holder} has ${describeRights(user)}`);
  }
  const where = place.workspace ? `on workspace ${place.workspace}` : `in pool ${place.pool}`;
  throw refusal("forbidden", `${action} needs the role ${role}, and ${holder} has the role ${held} ${where}`);
}

/** Whether the user may know that what is in the place exists. */
export function canSee(user: User, place: Place): boolean {
  return hasRole(user, "viewer", place);
}

/** Whether the user has the role in the place that the permissions table asks of the current call. */
export function canAccess(user: User, place: Place): boolean {
  return hasRole(user, user.permission.role, toJudgedPlace(user, place));
}

export function requireAccess(user: User, place: Place): void {
  requireRole(user, user.permission.role, toJudgedPlace(user, place), user.permission.action);
}

/** Checks the access to something that a call names. What the user may not see gets the error of what does not exist. */
export function requireFound<Found>(
  user: User,
  found: Found | undefined,
  locate: (found: Found) => Place | Place[],
  createNotFoundError: () => Error,
): Found {
  const places = found === undefined ? [] : [locate(found)].flat();
  if (found === undefined || !places.every((place) => canSee(user, place))) throw createNotFoundError();
  for (const place of places) requireAccess(user, place);
  return found;
}

/** The places of a pipeline or a schedule, which has a workspace only if all of its jobs are of that one. */
export function listPlaces({ pools, workspace }: { pools: string[]; workspace: string | null }): Place[] {
  return pools.map((pool) => ({ pool, workspace }));
}

/** Whether the user is an admin of every pool, and so may access the server's own data. */
export function ownsServer(user: User): boolean {
  return includesRight(user.rights, { role: "admin", pool: null, patterns: [] });
}

/** Lists the pools in the whole of which the user has the role, where null is every pool. */
export function listWholePools(user: User, role = user.permission.role): string[] | null {
  const whole = user.rights.filter((right) => includesRole(right.role, role) && right.patterns.length === 0);
  return whole.some(({ pool }) => pool === null) ? null : [...new Set(whole.flatMap(({ pool }) => pool ?? []))];
}

/** `canAccess` as a condition on a row's columns. `workspace` is null in a row that is of no workspace. */
export function isAccessible(user: User, pool: Sql, workspace: Sql): Sql {
  const pools = listWholePools(user);
  if (pools === null) return sql`true`;
  return anyOf(pools.length > 0 && sql`${pool} = any(${pools})`, ...listWorkspaceConditions(user, pool, workspace));
}

/** The same for the columns of a pipeline or a schedule. One that has a workspace has a single pool. */
export function areAccessible(user: User, poolArray: Sql, workspace: Sql): Sql {
  const pools = listWholePools(user);
  if (pools === null) return sql`true`;
  return anyOf(
    sql`${poolArray} <@ ${pools}::text[]`,
    ...listWorkspaceConditions(user, sql`${poolArray}[1]`, workspace),
  );
}

/** The subject of a refusal's sentence. */
export function describeHolder({ token, name }: User): string {
  return token.person ? name : "this token";
}

/** As in "the role viewer on pool ci, and operator on workspaces staging-*". */
export function describeRights({ rights }: User): string {
  const all = new Set(rights.map((right) => `${right.role} on ${describeReach(right)}`));
  return all.size > 0 ? truncate(`the role ${[...all].join(", and ")}`, MAX_DESCRIPTION_LENGTH) : "no rights";
}

function toJudgedPlace({ permission }: User, place: Place): Place {
  return permission.needsWholePool ? { pool: place.pool } : place;
}

function listWorkspaceConditions({ rights, permission }: User, pool: Sql, workspace: Sql): Sql[] {
  if (permission.needsWholePool) return [];
  return rights
    .filter(({ role, patterns }) => includesRole(role, permission.role) && patterns.length > 0)
    .map((right) =>
      allOf(
        // This lets PostgreSQL use an index of only the rows that have a workspace.
        sql`${workspace} is not null`,
        sql`${workspace} like all(${right.patterns.map(toLikePattern)}::text[])`,
        right.pool !== null && sql`${pool} = ${right.pool}`,
      ),
    );
}

function anyOf(...conditions: (Sql | false)[]): Sql {
  return sql`(${conditions.reduce<Sql>((any, next) => (next ? sql`${any} or ${next}` : any), sql`false`)})`;
}

function toLikePattern(pattern: string): string {
  return pattern.replaceAll("_", "\\_").replaceAll("*", "%");
}
