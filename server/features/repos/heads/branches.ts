import type { RepoContext } from "../common/consumer.js";
import { type Head, type HeadChange, type HeadPosition, toBranchRef } from "../store/head-store.js";
import { type Sync, stopSkippingMissed } from "../store/repo-store.js";
import { commitChanges, listFollowers, toChange } from "./changes.js";

export function toBranchPosition([branch, commit]: [string, string]): HeadPosition {
  return { ref: toBranchRef(branch), commit, branch, state: "open", pull: null };
}

/** Records the branches that have been created, moved or deleted. */
export async function syncBranches(context: RepoContext, sync: Sync, heads: Head[], branches: Map<string, string>) {
  const known = new Map(
    heads.filter(({ pull, state }) => !pull && state === "open").map((head) => [head.branch, head]),
  );
  const moved = [...branches].filter(([branch, commit]) => known.get(branch)?.commit !== commit).map(toBranchPosition);
  const deleted = [...known.values()]
    .filter(({ branch }) => !branches.has(branch))
    .map((head): HeadPosition => ({ ...head, state: "closed" }));
  const changes: HeadChange[] = [];
  for (const position of [...moved, ...deleted]) {
    const followers = sync.skipsMissed ? [] : await listFollowers(context, sync, [position]);
    changes.push(toChange(position, known.get(position.branch), followers));
  }
  if (changes.length === 0 && !sync.skipsMissed) return;
  await commitChanges(context, sync, changes, async (tx) => stopSkippingMissed(tx, sync.id));
}
