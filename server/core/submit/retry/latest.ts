import { isBatchId } from "../../../../model/ids.js";
import type { User } from "../../../base/access/callers.js";
import { canSee } from "../../../base/access/rights.js";
import type { Queries } from "../../../platform/db/database.js";
import { type NodeRow, selectNodes } from "../../state/node-store.js";
import { selectLatestIds, selectLeftOutMembers } from "../../state/retry-store.js";

/** The latest retry of a job, a member or a batch, or that itself if it has none. */
export interface Latest extends NodeRow {
  /** Set for a batch that inherits members which have not succeeded, so that its own result is not that of them all. */
  leftOut?: { live: number; ended: number; batchIds: string[] };
}

/** The result leaves out whatever has been deleted, or that the user may not see. */
export async function findLatest(db: Queries, user: User, ids: string[]): Promise<Map<string, Latest>> {
  if (ids.length === 0) return new Map();
  const latestIds = await selectLatestIds(db, [...new Set(ids)]);
  const distinct = [...new Set(latestIds.values())];
  const [nodes, partial] = await Promise.all([
    selectNodes(db, distinct),
    selectLeftOutMembers(db, distinct.filter(isBatchId)),
  ]);
  const byId = new Map<string, Latest>(nodes.filter((node) => canSee(user, node)).map((node) => [node.id, node]));
  for (const leftOut of partial) {
    const batch = byId.get(leftOut.id);
    if (batch) batch.leftOut = leftOut;
  }
  const found = new Map<string, Latest>();
  for (const [id, latestId] of latestIds) {
    const latest = byId.get(latestId);
    if (latest) found.set(id, latest);
  }
  return found;
}

export function isLive({ endedAt, leftOut }: Latest): boolean {
  return endedAt === null || Boolean(leftOut?.live);
}

export function hasSucceeded({ state, leftOut }: Latest): boolean {
  return state === "succeeded" && !leftOut;
}
