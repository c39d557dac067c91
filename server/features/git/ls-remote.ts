import { getErrorMessage } from "../../../model/errors.js";
import { createUnreadableError, explainGitFailure } from "../../../model/git/failures.js";
import { buildLsRemoteArgs, chooseCommit } from "../../../model/git/refs.js";
import { isHttpUrl } from "../../../model/git/source.js";
import { refusal, refusalOf } from "../../../model/refusal.js";
import { formatDuration, MiB } from "../../../model/units.js";
import type { GitSource } from "../../../proto/gen/muster/v1/job_pb.js";
import { explainLookupFailure } from "./failures.js";
import { runLimitedGit } from "./run.js";
import { type GitAccess, withGitAccess } from "./server-access.js";
import { takeTurn } from "./turns.js";

// This includes the wait for a turn, and leaves a client time to hear the cause before its own limit.
const LIMIT_MS = 20_000;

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

async function listRefs(source: GitSource, access: GitAccess, deadline: number): Promise<string> {
  const limits = { ms: deadline - performance.now(), outputBytes: MiB, memoryBytes: 256 * MiB };
  const { failure, stdout, stderr } = await runLimitedGit(access, buildLsRemoteArgs(source), limits);
  if (!failure) return stdout;
  if (failure === "missing") throw createUnreadableError(source, "git is not installed on the server");
  if (failure === "late") throw createUnreadableError(source, `it did not answer in ${formatDuration(LIMIT_MS)}`);
  if (stderr.includes("Host key verification failed")) {
    const remedy = `add the host's lines from ssh-keyscan to secret ${source.secret}`;
    throw createUnreadableError(source, `the host's key is unknown, or has changed; ${remedy}`);
  }
  const { isDenied, cause } = explainGitFailure(stderr, source.secret);
  // The agents would log in with the same secret, so nobody else need try.
  if (isDenied && source.secret) throw new Error(`cannot read ${source.url}: ${cause}`);
  throw createUnreadableError(source, isDenied ? cause : explainLookupFailure(stderr));
}
