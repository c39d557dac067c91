import type { Transaction } from "../../platform/db/database.js";
import type { Context } from "../state/context.js";
import { lockPreemptibleJobs } from "../state/job-store.js";
import { storeReserved } from "../state/share-store.js";
import { takeBackJobs } from "../state/transitions.js";
import { chooseAllocations, SCHEDULE_LOCK, storeAllocations } from "./allocate.js";
import { giveTurns } from "./group-turns.js";
import { hasTooManyUnfitQueues, parkUnfitJobs } from "./parking.js";
import { findOutrankedPrefetches } from "./prefetch.js";
import { timeOutQueuedJobs } from "./queue-timeout.js";
import { isPartial, MAX_JOBS_PER_SAMPLE, mayUseSample, SAMPLE_SIZE } from "./sample.js";
import { settleBatches } from "./settle-batches.js";
import { settleNeeds } from "./settle-needs.js";
import { completeSnapshot, type Snapshot } from "./snapshot.js";
import type { StalledPools } from "./stalled-pools.js";
import { lockQueueFronts, selectOpenAgents, selectQueueHeads, selectUnsettled, type Unsettled } from "./store.js";

const MAX_JOBS_PER_PASS = 500;

type PendingWork = Unsettled & { parking: boolean };
type QuickPass = { isComplete: true; canDoMore: boolean } | { isComplete: false; pending: PendingWork };

/**
 * Makes one scheduling pass. It acts on the jobs that have ended since the last, allocates the jobs that fit now, and
 * returns whether another pass could do more.
 */
export async function scheduleOnce(context: Context, stalledPools?: StalledPools): Promise<boolean> {
  const underLock = <T>(work: (tx: Transaction) => Promise<T>) => context.db.transaction(work, { lock: SCHEDULE_LOCK });
  const first = await underLock((tx) => tryQuickPass(context, tx));
  if (first.isComplete) return first.canDoMore;
  const hasSettled = await settlePending(context, first.pending);
  const canPlaceMore = await underLock(async (tx) => {
    const exceptPools = await stalledPools?.listStalled(tx);
    const [agents, heads] = await Promise.all([selectOpenAgents(tx, { exceptPools }), selectQueueHeads(tx)]);
    const snapshot = await completeSnapshot(tx, agents, heads);
    stalledPools?.remember(snapshot);
    return allocate(context, tx, snapshot, MAX_JOBS_PER_PASS);
  });
  return canPlaceMore || hasSettled;
}

/** Makes the whole pass in one transaction if nothing is pending and no pool is larger than the sample. */
async function tryQuickPass(context: Context, tx: Transaction): Promise<QuickPass> {
  const [unsettled, agents, heads] = await Promise.all([
    selectUnsettled(tx),
    selectOpenAgents(tx, { sampleSize: SAMPLE_SIZE }),
    selectQueueHeads(tx),
  ]);
  const pending = { ...unsettled, parking: hasTooManyUnfitQueues(heads, agents) };
  // Pending work comes first, so that a job which it unblocks does not lose its place to a younger one.
  if (Object.values(pending).includes(true)) return { isComplete: false, pending };
  const snapshot = await completeSnapshot(tx, agents, heads);
  if (!isPartial(agents)) {
    return { isComplete: true, canDoMore: await allocate(context, tx, snapshot, MAX_JOBS_PER_PASS) };
  }
  if (mayUseSample(snapshot.heads, agents)) await allocate(context, tx, snapshot, MAX_JOBS_PER_SAMPLE);
  return { isComplete: false, pending };
}

/** The order matters, because each step can make work for the later ones. */
async function settlePending(context: Context, { needs, batches, timeouts, groups, parking }: PendingWork) {
  if (needs) await settleNeeds(context);
  if (needs || batches) await settleBatches(context);
  if (timeouts) await timeOutQueuedJobs(context);
  const hasSettled = needs || batches || timeouts || groups;
  if (hasSettled) await giveTurns(context);
  const hasParked = parking ? await parkUnfitJobs(context) : false;
  return hasParked || hasSettled;
}

/** Allocates up to `limit` jobs, and returns whether another pass could place more. */
async function allocate(context: Context, tx: Transaction, snapshot: Snapshot, limit: number) {
  const { agents, heads } = snapshot;
  const outranked = findOutrankedPrefetches(agents, heads);
  for (const { agentId, priority } of outranked) {
    await takeBackJobs(context, tx, await lockPreemptibleJobs(tx, agentId, priority), "a more urgent job has come");
  }
  if (outranked.length > 0) return true;

  const { allocations, keepingTurn, isComplete } = await chooseAllocations(context, snapshot, limit, (fronts) =>
    lockQueueFronts(tx, fronts),
  );
  storeAllocations(context, tx, allocations);
  storeReserved(tx, keepingTurn);
  return allocations.length > 0 && !isComplete;
}
