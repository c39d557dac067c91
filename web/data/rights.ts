// These decide only what a page offers. The server checks every call itself.
import { findRole, includesRight, includesRole, type Place, type Right } from "../../model/rights.js";
import type { RoleName } from "../../model/roles.js";
import { getCurrentUser } from "./session.js";

export function hasRole(role: RoleName, place: Place): boolean {
  return includesRole(findRole(getRights(), place), role);
}

/** For a schedule or a pipeline, which may span several pools. */
export function hasRoleThroughout(role: RoleName, { pools, workspace }: { pools: string[]; workspace: string }) {
  return pools.every((pool) => hasRole(role, { pool, workspace }));
}

export function hasRoleAnywhere(role: RoleName): boolean {
  return getRights().some((right) => includesRole(right.role, role));
}

/** A right on workspaces does not count. The empty name stands for any pool, as it does in a filter. */
export function hasRoleInPool(role: RoleName, pool = ""): boolean {
  return pool ? hasRole(role, { pool }) : listPoolRights(role).length > 0;
}

export function ownsServer(): boolean {
  return includesRight(getRights(), { role: "admin", pool: null, patterns: [] });
}

/** Lists the rights that give the role in the whole of a pool, or of every pool. */
export function listPoolRights(role: RoleName): Right[] {
  return getRights().filter((right) => includesRole(right.role, role) && right.patterns.length === 0);
}

function getRights(): Right[] {
  return getCurrentUser()?.rights ?? [];
}
