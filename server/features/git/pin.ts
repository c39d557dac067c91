import { formatGitSource, isCommitHash } from "../../../model/git/source.js";
import { refusal } from "../../../model/refusal.js";
import type { GitSource, JobSpec } from "../../../proto/gen/muster/v1/job_pb.js";
import { getUserId, type User } from "../../base/access/callers.js";
import { requireRole } from "../../base/access/rights.js";
import { DEFAULT_POOL, getDefaultPool, requireExistingPools } from "../../base/pools/access.js";
import { openSecrets } from "../../base/secrets/uses.js";
import type { Tick } from "../../core/state/context.js";
import type { PlatformContext } from "../../platform/context.js";
import { findCommit } from "./ls-remote.js";

type GitSpec = JobSpec & { git: GitSource };

const MAX_REFS = 20;

/** Fixes the commit of each spec that names a repository. A ref is looked up once, so all its jobs get one commit. */
export async function pinCommits(
  context: PlatformContext,
  submitter: User | Tick,
  specs: JobSpec[],
): Promise<JobSpec[]> {
  const user = submitter.kind === "user" ? submitter : undefined;
  const defaultPool = user ? getDefaultPool(user) : DEFAULT_POOL;
  const unpinned = specs.filter(isUnpinned).map((spec) => ({ ...spec, pool: spec.pool || defaultPool }));
  if (unpinned.length === 0) return specs;
  if (user) {
    // These checks come before the server opens a secret or a connection for this user.
    const pools = [...new Set(unpinned.map(({ pool }) => pool))];
    for (const pool of pools) requireRole(user, "operator", { pool }, "running a command");
    await requireExistingPools(context.db, pools);
  }

  const bySource = new Map<string, GitSpec>();
  for (const spec of unpinned) {
    const key = formatGitSource(spec.git);
    if (!bySource.get(key)?.git.secret) bySource.set(key, spec);
  }
  const refCount = [...bySource.values()].filter(({ git }) => !isCommitHash(git.ref)).length;
  if (refCount > MAX_REFS)
    throw refusal("invalid", `the jobs name ${refCount} git refs, and the limit is ${MAX_REFS}; split them`);
  const userId = submitter.kind === "user" ? getUserId(submitter) : submitter.tokenId;
  const lookups = [...bySource].map(async ([key, spec]) => [key, await resolveRef(context, spec, userId)] as const);
  const commits = new Map(await Promise.all(lookups));
  return specs.map((spec) =>
    isUnpinned(spec) ? { ...spec, git: { ...spec.git, commit: commits.get(formatGitSource(spec.git)) ?? "" } } : spec,
  );
}

function isUnpinned(spec: JobSpec): spec is GitSpec {
  return spec.git?.commit === "";
}

async function resolveRef(context: PlatformContext, spec: GitSpec, userId: string): Promise<string> {
  const { git } = spec;
  if (isCommitHash(git.ref)) return git.ref.toLowerCase();
  const login = { ...spec, secrets: [] };
  const { values, problem } = (await openSecrets(context, context.db, [login]))(login);
  if (problem !== undefined) throw refusal("invalid", problem);
  return findCommit(git, git.secret ? values[git.secret] : undefined, userId);
}
