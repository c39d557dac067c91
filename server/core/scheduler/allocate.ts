import type { Transaction } from "../../platform/db/database.js";
import type { Context } from "../state/context.js";
import type { JobMove } from "../state/move.js";
import type { SchedulerAgent } from "../state/placement.js";
import { storeServedUsers } from "../state/share-store.js";
import { moveJobs } from "../state/transitions.js";
import { toUserKey } from "./fair-share.js";
import { Fleet } from "./fit.js";
import { type QueuedJob, toQueueKey } from "./place.js";
import { countPrefetchRoom, isClaimable, placeAll } from "./prefetch.js";
import type { Queues } from "./queues.js";
import type { LockedQueuedJob } from "./store.js";

/** Whoever allocates holds this lock, and counts capacity afresh under it, so no two replicas can overfill an agent. */
export const SCHEDULE_LOCK = "schedule";

/** What was read under the lock. */
export interface Snapshot extends Queues {
  agents: SchedulerAgent[];
}

type Allocation = JobMove & { userId: string };

/** A queue's "front" is as many of its first jobs as could be placed. */
export type QueueFront = QueuedJob & { length: number };

/**
 * Chooses up to `limit` jobs and their agents, in the order in which they are due. Every allocation is decided here.
 * `lockFronts` gets the jobs of the queues that have a chance.
 */
export async function chooseAllocations(
  context: Context,
  { agents, heads, shares }: Snapshot,
  limit: number,
  lockFronts: (fronts: QueueFront[]) => Promise<LockedQueuedJob[]>,
): Promise<Allocation[]> {
  // A trial placement of only the first job of each queue finds the few queues that are worth reading.
  const promising = new Set(placeAll(heads, agents, shares).map(({ job }) => job));
  if (promising.size === 0) return [];
  const fleet = new Fleet(agents);
  const poolByUser = new Map([...promising].map((head) => [toUserKey(head), head.pool]));
  const fronts = [...promising].map((head) => {
    const { resources, exclusive, together } = head.demand;
    // One more job is read than fits, so that the first one left waiting reserves the room that it needs.
    const room = fleet.countRoom(head) + (resources || exclusive ? 1 : 0) + countPrefetchRoom(head, agents);
    const wanted = Math.min(room, limit, shares.countRoom(head));
    // Users share the room, so reading enough of each to fill all of it would mostly be wasted.
    const users = [...poolByUser.values()].filter((pool) => pool === head.pool).length;
    const length = together ?? Math.min(wanted, Math.ceil(wanted / users) + 1);
    return { ...head, length, isCutShort: length < wanted && !together };
  });
  const headsByQueue = new Map(fronts.map((head) => [toQueueKey(head), head]));
  const read = (await lockFronts(fronts)).flatMap((row) => {
    const head = headsByQueue.get(toQueueKey(row));
    return head ? { ...head, seq: row.seq, name: row.name, groupName: row.groupName, count: 1, row } : [];
  });
  // The heads of the other queues take part too, so that they keep their reservations.
  const waiting: (QueuedJob & { row?: LockedQueuedJob })[] = [...read, ...heads.filter((head) => !promising.has(head))];
  const placements = placeAll(waiting, agents, shares);
  // Placements are dropped from where an unread job may come first: past the limit, or past the end of a front that was cut
  // short. An all-or-nothing batch is kept whole.
  const lastRead = new Set(
    fronts
      .filter(({ isCutShort }) => isCutShort)
      .map((front) => read.filter((job) => toQueueKey(job) === toQueueKey(front))[front.length - 1]?.seq),
  );
  const count = Math.min(limit, placements.findIndex(({ job }) => lastRead.has(job.seq)) + 1 || limit);
  const last = placements[count - 1]?.job;
  const certain = placements.filter(
    ({ job }, index) => index < count || (last?.demand.together && job.batchId === last.batchId),
  );
  return certain.flatMap(({ job: { row, demand }, agent: { id, name }, isPrefetched }): Allocation | [] => {
    if (!row) return [];
    const claim = isPrefetched && isClaimable(row, context.kinds) ? "offered" : undefined;
    const cause = `allocated to agent ${name}`;
    return { job: row, to: "allocated", cause, agentId: id, agentName: name, claim, userId: demand.userId ?? "" };
  });
}

export function storeAllocations(context: Context, tx: Transaction, allocations: Allocation[]): void {
  moveJobs(context, tx, allocations);
  storeServedUsers(
    tx,
    allocations.map(({ job, userId }) => ({ pool: job.pool, userId })),
  );
}
