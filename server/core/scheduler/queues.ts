import type { Queries } from "../../platform/db/database.js";
import { selectHoldings, selectServedUsers } from "../state/share-store.js";
import { Shares, toUserKey } from "./fair-share.js";
import type { QueuedJob } from "./place.js";
import { type QueueScope, selectQueueHeads } from "./store.js";

export interface Queues {
  /** The first job of each queue, leaving out those of users who have as many jobs as their pool allows. */
  heads: QueuedJob[];
  shares: Shares;
}

export async function readQueues(db: Queries, scope?: QueueScope): Promise<Queues & { queueCount: number }> {
  const all = await selectQueueHeads(db, scope);
  const shares = new Shares(
    new Map(all.flatMap(({ pool, maxPerUser }) => (maxPerUser ? [[pool, maxPerUser] as const] : []))),
  );
  // Holdings change nothing in a pool with no limit and one waiting user, which is spared reading them.
  const poolOfEachUser = [...new Map(all.map((head) => [toUserKey(head), head.pool])).values()];
  const contended = poolOfEachUser.filter((pool, index) => poolOfEachUser.indexOf(pool) < index);
  const pools = [...new Set([...contended, ...shares.maxPerUser.keys()])];
  if (pools.length > 0) {
    const [holdings, served] = await Promise.all([selectHoldings(db, pools), selectServedUsers(db, pools)]);
    for (const holding of holdings) shares.hold(holding, holding, holding.count);
    for (const { pool, userId, servedAt } of served) shares.markServed({ pool, demand: { userId } }, servedAt);
  }
  return { heads: all.filter((head) => shares.countRoom(head) > 0), shares, queueCount: all.length };
}
