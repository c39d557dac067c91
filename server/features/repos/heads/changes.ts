import type { Transaction } from "../../../platform/db/database.js";
import type { RepoContext } from "../common/consumer.js";
import type { Head, HeadChange, HeadPosition } from "../store/head-store.js";
import { hasEnded, storeChanges } from "../store/head-store.js";
import { lockIfLatestSync, type RepoRow, type Sync } from "../store/repo-store.js";

export function toChange(position: HeadPosition, known: Head | undefined, consumers: string[]): HeadChange {
  const { ref, commit, branch, state, pull } = position;
  return {
    ref,
    commit,
    branch,
    state,
    pull,
    previousCommit: known && !hasEnded(known) ? known.commit : null,
    consumers,
  };
}

/** Names the consumers that follow any of these positions. */
export async function listFollowers(context: RepoContext, repo: RepoRow, positions: HeadPosition[]): Promise<string[]> {
  const names = new Set<string>();
  for (const consumer of await context.loadHeadConsumers())
    for (const position of positions) if (await consumer.follows(context.db, repo, position)) names.add(consumer.name);
  return [...names];
}

/** Stores what a sync has found, unless a later one has begun. */
export function commitChanges(
  { db, notifier }: RepoContext,
  sync: Sync,
  changes: HeadChange[],
  storeMore: (tx: Transaction) => Promise<void>,
): Promise<void> {
  return db.transaction(async (tx) => {
    if (!(await lockIfLatestSync(tx, sync))) return;
    storeChanges(tx, sync.id, sync.syncNumber, changes);
    await storeMore(tx);
    tx.afterCommit(() => notifier.sendLocally("repos"));
  });
}
