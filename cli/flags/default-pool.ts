export const DEFAULT_POOL_HELP = "default: MUSTER_POOL, or the token's only pool, or default";

/** The pool for whatever names none. If it is empty, the server chooses. */
export function readDefaultPool(): string {
  return process.env.MUSTER_POOL?.trim() ?? "";
}
