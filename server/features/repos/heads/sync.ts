// A sync reads where every branch and pull request is now, and records how that differs from the last time. An event
// only makes one start early, so it does not matter whether events come twice, out of order or not at all.
import type { RepoContext } from "../common/consumer.js";
import { describeFailure } from "../common/failures.js";
import type { Remote } from "../common/remote.js";
import { RateLimitError } from "../forges/forge.js";
import { selectHeads } from "../store/head-store.js";
import { endSync, type Sync, storePause } from "../store/repo-store.js";
import { syncBranches } from "./branches.js";
import { syncPulls } from "./pulls.js";

const RETRY_MS = { min: 2000, max: 300_000 };

/** Returns the open pull requests, if the forge has listed them. */
export async function syncRepo(context: RepoContext, sync: Sync, remote: Remote, stopping: AbortSignal) {
  const pulls = remote.forge.listOpenPulls();
  const listed = pulls.catch(() => undefined);
  try {
    const heads = await selectHeads(context.db, sync.id);
    // Branches are stored first, since a pull request is compared with its own, and since they need no API.
    const updated = await syncBranches(context, sync, remote.mirror, heads);
    await syncPulls(context, updated, remote.forge, heads, await pulls);
    if (sync.syncProblem) context.log.info(`repository ${sync.name} can be read again`);
    await endSync(context.db, sync, "", sync.pollIntervalMs);
  } catch (error) {
    if (!stopping.aborted) await recordFailure(context, sync, error);
  }
  return listed;
}

async function recordFailure({ db, log }: RepoContext, sync: Sync, error: unknown): Promise<void> {
  if (error instanceof RateLimitError) await storePause(db, sync, error.until);
  const problem = `cannot read ${sync.url}: ${describeFailure(error)}`;
  if (problem !== sync.syncProblem) log.warn(`repository ${sync.name}: ${problem}`);
  const failingMs = sync.beganAt.getTime() - (sync.failingSince ?? sync.beganAt).getTime();
  await endSync(db, sync, problem, Math.min(Math.max(failingMs, RETRY_MS.min), RETRY_MS.max, sync.pollIntervalMs));
}
