// Who may do what with a repository, and what its own plans and jobs may do.
import { refusal } from "../../../../model/refusal.js";
import type { Place } from "../../../../model/rights.js";
import { quoted } from "../../../../model/text.js";
import { JobService } from "../../../../proto/gen/muster/v1/job_service_pb.js";
import { toUser, type User } from "../../../base/access/callers.js";
import { authorize } from "../../../base/access/permissions.js";
import { canSee, listWholePools, requireAccess, requireRole } from "../../../base/access/rights.js";
import { lockToken } from "../../../base/access/store.js";
import type { Queries, Transaction } from "../../../platform/db/database.js";
import { type RepoRow, selectRepo, selectRepoByName } from "../store/repo-store.js";

/** Finds a repository that the user may see, which takes a role in the whole of any one of its pools. */
export async function findVisibleRepo(db: Queries, user: User, name: string): Promise<RepoRow> {
  const repo = await selectRepoByName(db, name);
  const isVisible = listWholePools(user, "viewer") === null || repo?.pools.some((pool) => canSee(user, { pool }));
  if (repo && isVisible) return repo;
  throw noSuchRepo(name);
}

/** Finds a repository for a call that affects all of its pools, and so needs its role in each. */
export async function findRepo(db: Queries, user: User, name: string): Promise<RepoRow> {
  const repo = await findVisibleRepo(db, user, name);
  const { action, role } = user.permission;
  for (const pool of repo.pools.filter((each) => canSee(user, { pool: each }))) requireAccess(user, { pool });
  const own = listWholePools(user);
  if (own === null || (repo.pools.length > 0 && repo.pools.every((pool) => own.includes(pool)))) return repo;
  throw refusal("forbidden", `${action} needs the role ${role} in each pool of repository ${repo.name}`);
}

/**
 * Checks that the user may let a workspace or a trigger of the pool have the repository's files, which like a secret
 * takes an operator of the whole pool. In a transaction, the repository then stays in that pool until it ends.
 */
export async function requireMayConnect(db: Queries, user: User, name: string, pool: string): Promise<RepoRow> {
  requireRole(user, "operator", { pool }, "using a repository");
  const { id } = await findVisibleRepo(db, user, name);
  return (await lockInPool(db, id, pool)).repo;
}

/**
 * Returns the user as whom a repository submits, cancels and stores inputs. It has only this role, in only this place:
 * a pull request's plan is a planner's of its workspace, and so gets a planner's trust.
 */
export async function actAsRepo(
  db: Queries,
  repoId: string,
  role: "planner" | "operator",
  place: Place,
): Promise<User> {
  const { token } = await lockInPool(db, repoId, place.pool);
  const rights = [{ role, pool: place.pool, patterns: place.workspace ? [place.workspace] : [] }];
  return authorize({ ...toUser(token), rights }, JobService.method.submitJobs);
}

/** Waits for whoever is connecting to the repository or acting as it, and returns it as it then is. */
export async function lockRepoForChange(tx: Transaction, user: User, name: string): Promise<RepoRow> {
  await lockToken(tx, (await findRepo(tx, user, name)).id, "change");
  return findRepo(tx, user, name);
}

async function lockInPool(db: Queries, id: string, pool: string) {
  const token = await lockToken(db, id, "share");
  const repo = await selectRepo(db, id);
  if (!token || !repo) throw refusal("not_found", "the repository has been deleted");
  if (repo.pools.includes(pool)) return { token, repo };
  const remedy = `an admin can add it with: muster repo set ${repo.name} --pool`;
  throw refusal("forbidden", `pool ${pool} may not use repository ${repo.name}; ${remedy}`);
}

function noSuchRepo(name: string): Error {
  return refusal("not_found", `there is no repository ${quoted(name)}; see "muster repo list", or "muster repo add"`);
}
