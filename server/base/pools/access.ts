import { refusal } from "../../../model/refusal.js";
import type { Place } from "../../../model/rights.js";
import { quoted } from "../../../model/text.js";
import type { Queries } from "../../platform/db/database.js";
import { allOf, type Sql, sql } from "../../platform/db/sql.js";
import type { User } from "../access/callers.js";
import { canAccess, isAccessible, listWholePools, requireAccess } from "../access/rights.js";
import { hasWorkspaceWhere, lockPoolsAgainstDeletion } from "./store.js";

export const DEFAULT_POOL = "default";

/** What a list that has both pools' and workspaces' things is to cover. */
export interface PlaceFilter {
  /** For whatever is of no workspace. Null is every pool. */
  pools: string[] | null;
  includes(place: Place): boolean;
  /** `includes` as a condition on a row's columns. */
  toSql(pool: Sql, workspace: Sql): Sql;
}

/** The pool of whatever names none: the only one that the user can submit to, if there is just one. */
export function getDefaultPool(user: User): string {
  const pools = listWholePools(user, "planner");
  const [only, another] = (pools?.length === 0 ? user.token.pools : pools) ?? [];
  return only !== undefined && another === undefined ? only : DEFAULT_POOL;
}

/**
 * Checks that the pools exist and that the user can access the whole of each. In a transaction, they cannot be deleted
 * until it ends.
 */
export async function requirePools(db: Queries, user: User, names: string[]): Promise<void> {
  for (const pool of new Set(names)) requireAccess(user, { pool });
  await requireExistingPools(db, names);
}

/** Check the user's access first, so that the names of other pools do not leak. */
export async function requireExistingPools(db: Queries, names: string[]): Promise<void> {
  const wanted = [...new Set(names)];
  const found = new Set(await lockPoolsAgainstDeletion(db, wanted));
  const missing = wanted.find((name) => !found.has(name));
  if (missing !== undefined) throw noSuchPool(missing);
}

/** Checks that the user can access the pool, or at least one of its workspaces. */
export async function requirePartOfPool(db: Queries, user: User, pool: string): Promise<void> {
  if (canAccess(user, { pool })) return;
  const hasWorkspace = await hasWorkspaceWhere(db, pool, isAccessible(user, sql`pool`, sql`name`));
  if (!hasWorkspace) requireAccess(user, { pool });
}

/** The pools that a list is to cover: the one asked for, or all that the user can access, where null is every pool. */
export async function resolvePoolFilter(db: Queries, user: User, asked: string): Promise<string[] | null> {
  if (!asked) return listWholePools(user);
  await requirePools(db, user, [asked]);
  return [asked];
}

/** Covers all that the user can access, or only as much of it as is in the pool asked for. */
export async function resolvePlaceFilter(db: Queries, user: User, asked: string): Promise<PlaceFilter> {
  if (asked) {
    await requirePartOfPool(db, user, asked);
    await requireExistingPools(db, [asked]);
  }
  return {
    pools: asked ? [asked].filter((pool) => canAccess(user, { pool })) : listWholePools(user),
    includes: (place) => (!asked || place.pool === asked) && canAccess(user, place),
    toSql: (pool, workspace) => allOf(asked !== "" && sql`${pool} = ${asked}`, isAccessible(user, pool, workspace)),
  };
}

export function noSuchPool(name: string): Error {
  return refusal("not_found", `there is no pool ${quoted(name)}; see "muster pool list", or "muster pool create"`);
}
