import { isDeepStrictEqual } from "node:util";
import { auditServer } from "../../../base/audit/audit.js";
import type { Transaction } from "../../../platform/db/database.js";
import type { RepoContext } from "../common/consumer.js";
import { type Forge, isAnswer, type Pull } from "../forges/forge.js";
import { refreshComment, setStatus } from "../reports/outbox.js";
import * as store from "../store/head-store.js";
import { type Head, type HeadChange, type HeadPosition, hasEnded, toPullRef } from "../store/head-store.js";
import type { Sync } from "../store/repo-store.js";
import { commitChanges, listFollowers, toChange } from "./changes.js";
import { type CommentReader, describeGoAhead } from "./go-ahead.js";

export interface PullSources {
  forge: Forge;
  comments: CommentReader;
}

/** What a sync has to store about one pull request. */
interface Finding {
  change?: HeadChange;
  storeMore?(tx: Transaction): Promise<void> | void;
}

const GO_AHEAD_CONTEXT = "muster/go-ahead";

export function toPullPosition(pull: Pull, state: Head["state"]): HeadPosition & { pull: store.PullFacts } {
  const { number, title, author, url, isFork, commit, branch } = pull;
  return { ref: toPullRef(number), commit, branch, state, pull: { number, title, author, url, isFork } };
}

/** Records the pull requests that have changed. One that the forge fails at does not hold up the others. */
export async function syncPulls(context: RepoContext, sync: Sync, sources: PullSources, heads: Head[], open: Pull[]) {
  const known = new Map(heads.flatMap((head) => (head.pull ? [[head.pull.number, head]] : [])));
  const listed = new Map(open.map((pull) => [pull.number, pull]));
  const missing = [...known].filter(([number, head]) => !listed.has(number) && !hasEnded(head));
  const findings: Finding[] = [];
  const failures: unknown[] = [];
  for (const number of [...listed.keys(), ...missing.map(([each]) => each)]) {
    try {
      // A list can skip an open pull request, if another is closed while its pages are read.
      const pull = listed.get(number) ?? (await sources.forge.findPull(number));
      const head = known.get(number);
      if (pull?.state === "open") findings.push(await examineOpenPull(context, sync, sources, pull, head));
      else if (head) findings.push(await examineEnding(context, sync, head, pull?.state ?? "closed"));
      if (pull?.state !== "open") sources.comments.forget(number);
    } catch (error) {
      failures.unshift(error);
      if (!isAnswer(error)) break;
    }
  }
  if (findings.some(({ change, storeMore }) => change || storeMore)) {
    const changes = findings.flatMap(({ change }) => change ?? []);
    await commitChanges(context, sync, changes, async (tx) => {
      for (const { storeMore } of findings) await storeMore?.(tx);
    });
  }
  if (failures.length > 0) throw failures[0];
}

async function examineEnding(context: RepoContext, sync: Sync, head: Head, state: Head["state"]): Promise<Finding> {
  return { change: toChange({ ...head, state }, head, await listFollowers(context, sync, [head])) };
}

async function examineOpenPull(
  context: RepoContext,
  sync: Sync,
  { forge, comments }: PullSources,
  pull: Pull,
  known: Head | undefined,
): Promise<Finding> {
  const position = toPullPosition(pull, "open");
  const isSame = known && !hasEnded(known) && known.commit === pull.commit && known.branch === pull.branch;
  const allowedBy = known?.allowedCommit === pull.commit ? known.allowedBy : null;
  const unchanged: Finding = isDeepStrictEqual(known?.pull, position.pull)
    ? {}
    : { storeMore: (tx) => store.storePullFacts(tx, sync.id, position.pull) };
  if (isSame && (known.state === "open" || (known.state === "ignored" && !allowedBy))) return unchanged;

  // Whoever followed the branch that it was for until now has its earlier work to end.
  const listAllFollowers = () => listFollowers(context, sync, known ? [position, known] : [position]);
  if (!isSame || known.state === "ignored") {
    const followers = await listAllFollowers();
    if (followers.length === 0)
      return isSame ? unchanged : { change: toChange(toPullPosition(pull, "ignored"), known, []) };
    if (!pull.isFork && (await forge.canWrite(pull.author))) return { change: toChange(position, known, followers) };
  }
  const commenter = allowedBy ? undefined : await comments.findGoAhead(pull);
  const maintainer = allowedBy ?? commenter;
  if (isSame && !maintainer) return unchanged;
  return {
    change: toChange({ ...position, state: maintainer ? "open" : "waiting" }, known, await listAllFollowers()),
    async storeMore(tx) {
      if (commenter) {
        await store.storeGoAhead(tx, sync.id, position.ref, pull.commit, commenter);
        auditServer(tx, describeGoAhead(sync, pull, commenter));
      }
      setStatus(tx, sync.id, pull.commit, {
        context: GO_AHEAD_CONTEXT,
        state: maintainer ? "success" : "pending",
        description: maintainer ? `Allowed by ${maintainer}` : "Waits for a maintainer's go-ahead",
        path: `repos/${sync.name}`,
      });
      refreshComment(tx, sync.id, position.ref);
    },
  };
}
