// A status belongs to a commit, which several pull requests may share. So it is derived from all of them: it is not left
// pending once none waits, and a stranger cannot make another's commit pending by proposing it too.
import type { Transaction } from "../../../platform/db/database.js";
import { formatGoAhead } from "../reports/comment.js";
import { setStatus } from "../reports/outbox.js";
import { type Head, type HeadChange, selectHeadsAt } from "../store/head-store.js";
import type { RepoRow } from "../store/repo-store.js";

/** Runs once the changes are stored. `before` has the heads as they were. */
export async function updateGoAheadStatuses(tx: Transaction, repo: RepoRow, before: Head[], changes: HeadChange[]) {
  const waited = new Set(
    [...before, ...changes].filter(({ state }) => state === "waiting").map(({ commit }) => commit),
  );
  const touched = new Set(changes.flatMap(({ commit, previousCommit }) => [commit, previousCommit ?? commit]));
  const commits = [...touched].filter((commit) => waited.has(commit));
  if (commits.length === 0) return;
  const heads = await selectHeadsAt(tx, repo.id, commits);
  for (const commit of commits) {
    const verdict = judge(
      commit,
      heads.filter((head) => head.commit === commit),
    );
    setStatus(tx, repo.id, commit, { ...verdict, context: "muster/go-ahead", path: `repos/${repo.name}` });
  }
}

function judge(commit: string, heads: Head[]): { state: "pending" | "success"; description: string } {
  const open = heads.filter(({ state }) => state === "open");
  const waiting = heads.filter(({ state }) => state === "waiting");
  const allowed = open.find(({ pull }) => pull);
  if (allowed) {
    const maintainer = allowed.allowedCommit === allowed.commit && allowed.allowedBy;
    const description = maintainer ? `Allowed by ${maintainer}` : `Runs for pull request ${allowed.pull?.number}`;
    return { state: "success", description };
  }
  // Any pull request that is not a fork's has a branch at its commit.
  if (waiting.some(({ pull }) => !pull?.isFork || open.length === 0))
    return { state: "pending", description: `Waits for a maintainer to comment: ${formatGoAhead(commit)}` };
  return { state: "success", description: waiting.length > 0 ? "It is on a branch" : "No pull request waits for it" };
}
