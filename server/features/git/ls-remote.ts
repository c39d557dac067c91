import { execa } from "execa";
import { getErrorMessage } from "../../../model/errors.js";
import { createUnreadableError, explainGitFailure } from "../../../model/git/failures.js";
import { buildLsRemoteArgs, chooseCommit } from "../../../model/git/refs.js";
import { isHttpUrl } from "../../../model/git/source.js";
import { refusal, refusalOf } from "../../../model/refusal.js";
import { formatDuration, KiB, MiB } from "../../../model/units.js";
import type { GitSource } from "../../../proto/gen/muster/v1/job_pb.js";
import { killGroup } from "../../platform/process-group.js";
import { explainLookupFailure } from "./failures.js";
import { type GitAccess, withGitAccess } from "./server-access.js";
import { takeTurn } from "./turns.js";

// This includes the wait for a turn, and leaves a client time to hear the cause before its own limit.
const LIMIT_MS = 20_000;
// Git keeps a host's whole answer in memory, however long that is.
const GIT_WITH_MEMORY_LIMIT = `ulimit -d ${(256 * MiB) / KiB} 2>/dev/null; exec git "$@"`;
const COMMAND_NOT_FOUND = 127;

/** Asks the repository which commit the ref has now. Every failure is a refusal that names its cause. */
export async function findCommit(
  source: GitSource,
  secretValue: Uint8Array | undefined,
  userId: string,
): Promise<string> {
  if (!isHttpUrl(source.url) && !secretValue)
    throw createUnreadableError(source, "it has no ssh key; name a secret with one in --git-secret");
  const deadline = performance.now() + LIMIT_MS;
  try {
    const listing = await takeTurn(userId, () => {
      if (performance.now() >= deadline)
        throw createUnreadableError(source, "too many lookups wait for slow repositories; try again");
      return withGitAccess(source, secretValue, (access) => listRefs(source, access, deadline));
    });
    return chooseCommit(listing, source);
  } catch (error) {
    throw refusalOf(error) ? error : refusal("invalid", getErrorMessage(error), "git");
  }
}

async function listRefs(source: GitSource, { options, env }: GitAccess, deadline: number): Promise<string> {
  const git = execa("/bin/sh", ["-c", GIT_WITH_MEMORY_LIMIT, "sh", ...options, ...buildLsRemoteArgs(source)], {
    cwd: "/",
    env,
    extendEnv: false,
    stdin: "ignore",
    maxBuffer: MiB,
    // The helper that holds the connection would outlive git, so the two get a process group, which is killed whole.
    detached: true,
    reject: false,
  });
  const timer = setTimeout(() => killGroup(git.pid), deadline - performance.now());
  const { failed, exitCode, signal, stdout, stderr } = await git.finally(() => clearTimeout(timer));
  if (!failed) return stdout;
  if (exitCode === COMMAND_NOT_FOUND) throw createUnreadableError(source, "git is not installed on the server");
  if (signal === "SIGKILL") throw createUnreadableError(source, `it did not answer in ${formatDuration(LIMIT_MS)}`);
  if (stderr.includes("Host key verification failed")) {
    const remedy = `add the host's lines from ssh-keyscan to secret ${source.secret}`;
    throw createUnreadableError(source, `the host's key is unknown, or has changed; ${remedy}`);
  }
  const { isDenied, cause } = explainGitFailure(stderr, source.secret);
  // The agents would log in with the same secret, so nobody else need try.
  if (isDenied && source.secret) throw new Error(`cannot read ${source.url}: ${cause}`);
  throw createUnreadableError(source, isDenied ? cause : explainLookupFailure(stderr));
}
