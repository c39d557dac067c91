import { isDeepStrictEqual } from "node:util";
import type { RepoContext } from "../common/consumer.js";
import { type Forge, isAnswer, type Pull } from "../forges/forge.js";
import { refreshComment } from "../reports/outbox.js";
import {
  type Head,
  type HeadChange,
  type HeadPosition,
  hasEnded,
  type PullFacts,
  storePullFacts,
  toPullRef,
} from "../store/head-store.js";
import type { Sync } from "../store/repo-store.js";
import { commitChanges, listFollowers, toChange } from "./changes.js";
import { updateGoAheadStatuses } from "./go-ahead-status.js";

export function toPullPosition(pull: Pull, state: Head["state"]): HeadPosition & { pull: PullFacts } {
  const { number, title, author, url, isFork, commit, branch } = pull;
  return { ref: toPullRef(number), commit, branch, state, pull: { number, title, author, url, isFork } };
}

/** Records the pull requests that have changed. One that the forge fails at does not hold up the others. */
export async function syncPulls(context: RepoContext, sync: Sync, forge: Forge, heads: Head[], open: Pull[]) {
  const known = new Map(heads.flatMap((head) => (head.pull ? [[head.pull.number, head]] : [])));
  const listed = new Map(open.map((pull) => [pull.number, pull]));
  const missing = [...known].filter(([number, head]) => !listed.has(number) && !hasEnded(head));
  const changes: HeadChange[] = [];
  const failures: unknown[] = [];
  for (const number of [...listed.keys(), ...missing.map(([each]) => each)]) {
    try {
      // A list can skip an open pull request, if another is closed while its pages are read.
      const pull = listed.get(number) ?? (await forge.findPull(number));
      const change = await examinePull(context, sync, forge, pull, known.get(number));
      if (change) changes.push(change);
    } catch (error) {
      failures.unshift(error);
      if (!isAnswer(error)) break;
    }
  }
  const renamed = open
    .map((pull) => toPullPosition(pull, "open").pull)
    .filter((facts) => known.has(facts.number) && !isDeepStrictEqual(known.get(facts.number)?.pull, facts));
  if (changes.length > 0 || renamed.length > 0) {
    await commitChanges(context, sync, changes, async (tx) => {
      for (const facts of renamed) storePullFacts(tx, sync.id, facts);
      for (const { ref, state } of changes) if (state === "waiting") refreshComment(tx, sync.id, ref);
      await updateGoAheadStatuses(tx, sync, heads, changes);
    });
  }
  if (failures.length > 0) throw failures[0];
}

async function examinePull(
  context: RepoContext,
  sync: Sync,
  forge: Forge,
  pull: Pull | undefined,
  known: Head | undefined,
): Promise<HeadChange | undefined> {
  if (pull?.state !== "open")
    return (
      known &&
      toChange({ ...known, state: pull?.state ?? "closed" }, known, await listFollowers(context, sync, [known]))
    );
  // Another branch may have other workspaces and secrets, so a go-ahead holds for one branch only.
  const hasSameBranch = known?.branch === pull.branch;
  const isAllowed = hasSameBranch && known.allowedCommit === pull.commit;
  const isSame = hasSameBranch && !hasEnded(known) && known.commit === pull.commit;
  if (isSame && (known.state === "open" || !isAllowed)) return undefined;

  // Whoever followed the branch that it was for until now has its earlier work to end.
  const position = toPullPosition(pull, "ignored");
  const followers = await listFollowers(context, sync, known ? [position, known] : [position]);
  if (followers.length === 0 && isSame && known.state === "ignored") return undefined;
  if (followers.length > 0)
    position.state = isAllowed || (!pull.isFork && (await forge.canWrite(pull.author))) ? "open" : "waiting";
  const change = toChange(position, known, followers);
  if (hasSameBranch) return change;
  // The forge's times have whole seconds, and a comment of the very second in which the branch changed may be the older.
  return { ...change, commentsSince: new Date(Date.parse(pull.updatedAt) + (known ? 1000 : 0)) };
}
