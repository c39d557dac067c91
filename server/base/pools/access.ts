import { refusal } from "../../../model/refusal.js";
import { quoted } from "../../../model/text.js";
import type { Queries } from "../../platform/db/database.js";
import { requirePoolAccess, type User } from "../access/callers.js";
import { lockPoolsAgainstDeletion } from "./store.js";

export const DEFAULT_POOL = "default";

/** The pool of whatever names none. */
export function getDefaultPool({ token }: User): string {
  const [only, another] = token.pools ?? [];
  return only !== undefined && another === undefined ? only : DEFAULT_POOL;
}

/**
 * Checks that the pools exist and that the user can access them. In a transaction, they cannot be deleted until it
 * ends.
 */
export async function requirePools(db: Queries, user: User, names: string[]): Promise<void> {
  const wanted = [...new Set(names)];
  for (const name of wanted) requirePoolAccess(user, name);
  const found = new Set(await lockPoolsAgainstDeletion(db, wanted));
  const missing = wanted.find((name) => !found.has(name));
  if (missing !== undefined) throw noSuchPool(missing);
}

/** The pools that a list is to cover: the one asked for, or all that the user can access, where null is every pool. */
export async function resolvePoolFilter(db: Queries, user: User, asked: string): Promise<string[] | null> {
  if (!asked) return user.token.pools;
  await requirePools(db, user, [asked]);
  return [asked];
}

export function noSuchPool(name: string): Error {
  return refusal("not_found", `there is no pool ${quoted(name)}; see "muster pool list", or "muster pool create"`);
}
