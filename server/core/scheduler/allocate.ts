import type { Transaction } from "../../platform/db/database.js";
import type { Context } from "../state/context.js";
import type { JobMove } from "../state/move.js";
import { clearReserved, storeServedUsers } from "../state/share-store.js";
import { moveJobs } from "../state/transitions.js";
import { findCut, planFronts, type QueueFront } from "./fronts.js";
import { type QueuedJob, toQueueKey } from "./place.js";
import { isClaimable, placeAll } from "./prefetch.js";
import { Reservations } from "./reservations.js";
import type { Snapshot } from "./snapshot.js";
import type { LockedQueuedJob } from "./store.js";

/** Whoever allocates holds this lock, and counts capacity afresh under it, so no two replicas can overfill an agent. */
export const SCHEDULE_LOCK = "schedule";

type Allocation = JobMove & { job: LockedQueuedJob; userId: string };

interface Choice {
  allocations: Allocation[];
  /** The jobs that go on waiting, and from now on keep their turn. */
  keepingTurn: QueuedJob[];
  /** Whether another pass would find nothing more to place. */
  isComplete: boolean;
}

/**
 * Chooses up to `limit` jobs and their agents, in the order in which they are due. Every allocation is decided here.
 * `lockFronts` gets the jobs of the queues that have a chance.
 */
export async function chooseAllocations(
  { kinds }: Pick<Context, "kinds">,
  snapshot: Snapshot,
  limit: number,
  lockFronts: (fronts: QueueFront[]) => Promise<LockedQueuedJob[]>,
): Promise<Choice> {
  const { agents, heads, shares } = snapshot;
  // A trial placement of only the first job of each queue finds the few queues that are worth reading.
  const trial = new Reservations();
  const promising = new Set(placeAll(heads, agents, shares, trial).map(({ job }) => job));
  if (promising.size === 0) return { allocations: [], keepingTurn: [...trial.keepingTurn], isComplete: true };

  const fronts = planFronts([...promising], snapshot, limit);
  const headsByQueue = new Map([...promising].map((head) => [toQueueKey(head), head]));
  const read = (await lockFronts(fronts)).flatMap((row) => {
    const { seq, name, groupName, reservedAt } = row;
    const head = headsByQueue.get(toQueueKey(row));
    return head ? { ...head, seq, name, groupName, reservedAt, count: 1, row } : [];
  });
  // The heads of the other queues take part too, so that they keep their reservations.
  const waiting: (QueuedJob & { row?: LockedQueuedJob })[] = [...read, ...heads.filter((head) => !promising.has(head))];
  const reservations = new Reservations();
  const placements = placeAll(waiting, agents, shares, reservations);

  const cut = findCut(placements, fronts, limit);
  const allocations = placements
    .slice(0, cut)
    .flatMap(({ job: { row, demand }, agent, isPrefetched }): Allocation | [] => {
      if (!row) return [];
      const { id, name } = agent;
      const claim = isPrefetched && isClaimable(row, kinds) ? "offered" : undefined;
      const cause = `allocated to agent ${name}`;
      return { job: row, to: "allocated", cause, agentId: id, agentName: name, claim, userId: demand.userId ?? "" };
    });
  const isComplete = cut === undefined && allocations.length === placements.length;
  return { allocations, keepingTurn: isComplete ? [...reservations.keepingTurn] : [], isComplete };
}

export function storeAllocations(context: Context, tx: Transaction, allocations: Allocation[]): void {
  moveJobs(context, tx, allocations);
  clearReserved(
    tx,
    allocations.filter(({ job }) => job.reservedAt).map(({ job }) => job.id),
  );
  storeServedUsers(
    tx,
    allocations.map(({ job, userId }) => ({ pool: job.pool, userId })),
  );
}
