import type { Queries } from "../../platform/db/database.js";
import type { SchedulerAgent } from "../state/placement.js";
import { selectHoldings, selectServedUserIds } from "../state/share-store.js";
import { type OwnedJob, Shares } from "./fair-share.js";
import { Fleet } from "./fit.js";
import { groupBy } from "./group-by.js";
import type { QueuedJob } from "./place.js";
import type { QueueHead } from "./store.js";

/** What was read under the scheduler's lock. */
export interface Snapshot {
  agents: SchedulerAgent[];
  /** The first job of each queue, leaving out those of users who have as many jobs as their pool allows. */
  heads: QueuedJob[];
  shares: Shares;
}

/** Adds what users hold. That takes a read of their running jobs, so it is left out where it could change nothing. */
export async function completeSnapshot(db: Queries, agents: SchedulerAgent[], heads: QueueHead[]): Promise<Snapshot> {
  const limited = heads.flatMap(({ pool, maxPerUser }) => (maxPerUser ? [[pool, maxPerUser] as const] : []));
  const maxPerUser = new Map(limited);
  const weighed = groupBy(heads, ({ pool }) => pool).filter(
    (ofPool) => maxPerUser.has(ofPool[0].pool) || isContended(ofPool, agents),
  );
  const shares = await readShares(db, weighed.flat(), maxPerUser);
  return { agents, heads: heads.filter((head) => shares.countRoom(head) > 0), shares };
}

/** Reads what the users of these jobs hold in the jobs' pools. */
export async function readShares(db: Queries, waiting: OwnedJob[], maxPerUser: Map<string, number>): Promise<Shares> {
  const shares = new Shares(maxPerUser);
  const readPool = async (jobs: [OwnedJob, ...OwnedJob[]]) => {
    const [{ pool }] = jobs;
    const userIds = [...new Set(jobs.flatMap(({ demand }) => demand.userId ?? []))];
    const [holdings, served] = await Promise.all([
      selectHoldings(db, pool, userIds),
      selectServedUserIds(db, pool, userIds),
    ]);
    for (const holding of holdings) shares.hold({ pool, demand: holding.demand }, holding, holding.count);
    for (const userId of served) shares.markServed({ pool, demand: { userId } });
  };
  await Promise.all(groupBy(waiting, ({ pool }) => pool).map(readPool));
  return shares;
}

/** Whether the pool has room, and two users wait with jobs that its agents suit. */
function isContended(heads: [QueuedJob, ...QueuedJob[]], agents: SchedulerAgent[]): boolean {
  const [{ pool, demand }] = heads;
  if (heads.every((head) => head.demand.userId === demand.userId)) return false;
  const ofPool = agents.filter((agent) => agent.pool === pool);
  if (ofPool.every(({ jobs, concurrency, prefetch }) => jobs.length >= concurrency + prefetch)) return false;
  const fleet = new Fleet(ofPool);
  const first = heads.find((head) => fleet.couldTake(head));
  return (
    first !== undefined && heads.some((head) => head.demand.userId !== first.demand.userId && fleet.couldTake(head))
  );
}
