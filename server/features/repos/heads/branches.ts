import type { RepoContext } from "../common/consumer.js";
import type { Mirror } from "../mirror/mirror.js";
import { type Head, type HeadChange, type HeadPosition, toBranchRef } from "../store/head-store.js";
import { recordBranchesRead, type Sync } from "../store/repo-store.js";
import { commitChanges, listFollowers, toChange } from "./changes.js";

export function toBranchPosition([branch, commit]: [string, string]): HeadPosition {
  return { ref: toBranchRef(branch), commit, branch, state: "open", pull: null };
}

/** Records the branches that have been created, moved or deleted, and returns the sync with the default one. */
export async function syncBranches(context: RepoContext, begun: Sync, mirror: Mirror, heads: Head[]): Promise<Sync> {
  const branches = await mirror.listBranches();
  const known = new Map(
    heads.filter(({ pull, state }) => !pull && state === "open").map((head) => [head.branch, head]),
  );
  const moved = [...branches].filter(([branch, commit]) => known.get(branch)?.commit !== commit).map(toBranchPosition);
  const deleted = [...known.values()]
    .filter(({ branch }) => !branches.has(branch))
    .map((head): HeadPosition => ({ ...head, state: "closed" }));
  if (moved.length === 0 && deleted.length === 0 && !begun.skipsMissed) return begun;
  // A push to the default branch may be trusted further than others, so it is read afresh for each.
  const sync = { ...begun, defaultBranch: (await mirror.findDefaultBranch()) ?? begun.defaultBranch };
  const changes: HeadChange[] = [];
  for (const position of [...moved, ...deleted]) {
    const followers = sync.skipsMissed ? [] : await listFollowers(context, sync, [position]);
    changes.push(toChange(position, known.get(position.branch), followers));
  }
  await commitChanges(context, sync, changes, async (tx) => recordBranchesRead(tx, sync));
  return sync;
}
