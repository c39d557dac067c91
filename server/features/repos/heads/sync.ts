// A sync reads where every branch and pull request is now, and records how that differs from the last time. An event
// only makes one start early, so it does not matter whether events come twice, out of order or not at all.
import type { RepoContext } from "../common/consumer.js";
import { describeFailure } from "../common/failures.js";
import type { Remote } from "../common/remote.js";
import { RateLimitError } from "../forges/forge.js";
import { selectHeads } from "../store/head-store.js";
import { endSync, type Sync, storePause } from "../store/repo-store.js";
import { syncBranches } from "./branches.js";
import { type PullSources, syncPulls } from "./pulls.js";

const RETRY_MS = { min: 2000, max: 300_000 };

export async function syncRepo(context: RepoContext, sync: Sync, sources: Remote & PullSources, stopping: AbortSignal) {
  const { db, log } = context;
  try {
    await readHeads(context, sync, sources);
  } catch (error) {
    if (stopping.aborted) return;
    if (error instanceof RateLimitError) await storePause(db, sync, error.until);
    const problem = `cannot read ${sync.url}: ${describeFailure(error)}`;
    if (problem !== sync.syncProblem) log.warn(`repository ${sync.name}: ${problem}`);
    const failingMs = sync.beganAt.getTime() - (sync.failingSince ?? sync.beganAt).getTime();
    return endSync(db, sync, problem, Math.min(Math.max(failingMs, RETRY_MS.min), RETRY_MS.max, sync.pollIntervalMs));
  }
  if (sync.syncProblem) log.info(`repository ${sync.name} can be read again`);
  await endSync(db, sync, "", sync.pollIntervalMs);
}

/** Branches are stored first, since a pull request is compared with its own, and since they need no API. */
async function readHeads(context: RepoContext, sync: Sync, sources: Remote & PullSources): Promise<void> {
  const pulls = sources.forge.listOpenPulls();
  const settled = pulls.catch(() => {});
  try {
    const [branches, heads] = await Promise.all([sources.mirror.listBranches(), selectHeads(context.db, sync.id)]);
    await syncBranches(context, sync, heads, branches);
    await syncPulls(context, sync, sources, heads, await pulls);
  } finally {
    await settled;
  }
}
