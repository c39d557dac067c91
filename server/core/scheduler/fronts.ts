// A pass places jobs as if it had read every queue whole, but reads only the "fronts" of the few that have a chance.
import { toUserKey } from "./fair-share.js";
import { Fleet } from "./fit.js";
import { groupBy } from "./group-by.js";
import { type Placement, type QueuedJob, toQueueKey } from "./place.js";
import { countPrefetchRoom } from "./prefetch.js";
import type { Snapshot } from "./snapshot.js";

/** The first `length` jobs of a queue. If it is cut short, there may be room for more of them. */
export type QueueFront = QueuedJob & { length: number; isCutShort: boolean };

/** Decides how many jobs to read of each of these queues. */
export function planFronts(heads: QueuedJob[], { agents, shares }: Snapshot, limit: number): QueueFront[] {
  const fleet = new Fleet(agents);
  return groupBy(heads, ({ pool }) => pool).flatMap((ofPool) => {
    const users = new Set(ofPool.map(toUserKey)).size;
    return ofPool.map((head) => {
      const { resources, exclusive, together } = head.demand;
      if (together) return { ...head, length: together, isCutShort: false };
      // One more job is read than fits, so that the first one left waiting reserves the room that it needs.
      const room = fleet.countRoom(head) + (resources || exclusive ? 1 : 0) + countPrefetchRoom(head, agents);
      const wanted = Math.min(room, limit, shares.countRoom(head));
      // Users share the room, so reading enough of each to fill all of it would mostly be wasted.
      const length = Math.min(wanted, Math.ceil(wanted / users) + 1);
      return { ...head, length, isCutShort: length < wanted };
    });
  });
}

/**
 * Finds the placement after which an unread job may have come first, and returns how many there are up to it: the one at
 * the limit, the last of a front that was cut short, or that of a queue which was not read after all. An all-or-nothing
 * batch is kept whole. It returns undefined if no unread job could have changed anything.
 */
export function findCut(placements: Placement<QueuedJob>[], fronts: QueueFront[], limit: number): number | undefined {
  const unplaced = new Map(
    fronts.map((front) => [toQueueKey(front), front.isCutShort ? front.length : Number.POSITIVE_INFINITY]),
  );
  let hasRead = false;
  for (const [index, { job }] of placements.entries()) {
    const left = unplaced.get(toQueueKey(job));
    if (left !== undefined) unplaced.set(toQueueKey(job), left - 1);
    // A cut before any job that was read would leave nothing to allocate, in this pass and the next.
    const isLast = left === undefined ? hasRead : left === 1;
    hasRead ||= left !== undefined;
    if (!isLast && index + 1 < limit) continue;
    return 1 + (job.demand.together ? placements.findLastIndex((other) => other.job.batchId === job.batchId) : index);
  }
  return undefined;
}
