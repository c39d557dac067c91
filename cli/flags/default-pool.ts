export { DEFAULT_POOL_HELP } from "../../model/options/default-pool.js";

/** The pool for whatever names none. If it is empty, the server chooses. */
export function readDefaultPool(): string {
  return process.env.MUSTER_POOL?.trim() ?? "";
}
