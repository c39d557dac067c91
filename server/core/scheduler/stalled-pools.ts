// When a sample of a large pool has no room for some job, a pass reads the whole pool. If no agent has room for the job,
// every later pass would do so again, in vain.
//
// So the leader remembers such a pool as stalled, with the heads of its queues. While those stay the same, the answer can
// change only on an agent that has gained room, and whatever gives it room sends the notification `room:AGENT`. A pass
// then reads just those agents. A notification may be lost, so the whole pool is still read now and then.
import type { Queries } from "../../platform/db/database.js";
import { ALL_TOPICS, type Notifier } from "../../platform/db/notifier.js";
import type { SchedulerAgent } from "../state/placement.js";
import { Fleet } from "./fit.js";
import type { QueuedJob } from "./place.js";
import { findOutrankedPrefetches, placeAll } from "./prefetch.js";
import { listLargePools } from "./sample.js";
import { completeSnapshot, type Snapshot } from "./snapshot.js";
import { selectOpenAgentsById, selectQueueHeads } from "./store.js";

const REMEMBER_MS = 10_000;
const MAX_CHANGED_AGENTS = 500;

export class StalledPools {
  readonly #stalls = new Map<string, { heads: string; until: number }>();
  /** The agents that may have gained room since the latest pass looked. */
  readonly #changed = new Set<string>();
  /** Counts the times that changes may have been missed. */
  #lapses = 0;
  #lapsesBeforePass = 0;

  constructor(private readonly notifier: Notifier) {
    notifier.onRoom((agentId) => {
      this.#changed.add(agentId);
      if (this.#changed.size > MAX_CHANGED_AGENTS) this.#forget();
    });
    notifier.on(ALL_TOPICS, () => this.#forget());
  }

  #forget(): void {
    this.#stalls.clear();
    this.#changed.clear();
    this.#lapses++;
  }

  /** Lists the pools that are still stalled, whose agents this pass need not read. */
  async listStalled(tx: Queries): Promise<string[]> {
    // The stalls are taken out together with the changes that could end them, so that a failure here forgets both.
    const ids = [...this.#changed];
    const stalls = [...this.#stalls].filter(([, { until }]) => until > performance.now());
    this.#changed.clear();
    this.#stalls.clear();
    this.#lapsesBeforePass = this.#lapses;
    if (stalls.length === 0) return [];
    const [changed, allHeads] = await Promise.all([selectOpenAgentsById(tx, ids), selectQueueHeads(tx)]);
    // A user who is no longer at the pool's limit gets heads again, which ends the stall.
    const { heads } = await completeSnapshot(tx, [], allHeads);
    for (const [pool, stall] of stalls) {
      const mayPlace = heads.some((head) => head.pool === pool && hasRoom(head, changed));
      if (this.#isUpToDate && stall.heads === serializeHeads(heads, pool) && !mayPlace) this.#stalls.set(pool, stall);
    }
    return [...this.#stalls.keys()];
  }

  /** Remembers the large pools in which nothing can be placed. The snapshot must have whole pools. */
  remember({ agents, heads, shares }: Snapshot): void {
    const pools = new Set(this.#isUpToDate ? listLargePools(agents) : []);
    if (pools.size === 0 || findOutrankedPrefetches(agents, heads).length > 0) return;
    for (const { job } of placeAll(heads, agents, shares)) pools.delete(job.pool);
    const until = performance.now() + REMEMBER_MS;
    for (const pool of pools) this.#stalls.set(pool, { heads: serializeHeads(heads, pool), until });
  }

  /** Whether every change since this pass began is known. */
  get #isUpToDate(): boolean {
    return this.notifier.isListening && this.#lapses === this.#lapsesBeforePass;
  }
}

/** An all-or-nothing batch may need no more than a place for one of its members. */
function hasRoom(head: QueuedJob, agents: SchedulerAgent[]): boolean {
  return new Fleet(agents).countRoom(head) > 0 || placeAll([head], agents).length > 0;
}

function serializeHeads(heads: QueuedJob[], pool: string): string {
  return heads.flatMap((head) => (head.pool === pool ? [head.queue, head.seq, head.count] : [])).join();
}
