// Tells the consumers of the heads that have changed.
import { refusalOf } from "../../../../model/refusal.js";
import { shortenCommit } from "../../../../model/repos.js";
import { printable } from "../../../../model/text.js";
import { lockToken } from "../../../base/access/store.js";
import type { Transaction } from "../../../platform/db/database.js";
import type { HeadConsumer, RepoContext } from "../common/consumer.js";
import { computeBackoffMs, describeFailure } from "../common/failures.js";
import type { Remote } from "../common/remote.js";
import { readSource } from "../common/revision.js";
import type { WantedCommit } from "../mirror/remote-git.js";
import { refreshComment, setStatus } from "../reports/outbox.js";
import * as store from "../store/head-store.js";
import { type Delivery, hasEnded, toBranchRef } from "../store/head-store.js";
import { type RepoRow, selectRepo } from "../store/repo-store.js";

const DELIVERIES_PER_PASS = 50;
const TRIES_BEFORE_STATUS = 3;
// A commit that is past a limit stays so, and the next one is tried at once.
const REFUSED_WAIT_MS = 86_400_000;

export async function deliverHeads(context: RepoContext, repoId: string, remote: Remote, stopping: AbortSignal) {
  const { db } = context;
  const consumers = await context.loadHeadConsumers();
  const due = await store.selectDueDeliveries(db, repoId, DELIVERIES_PER_PASS);
  // It is read after them, so that its default branch is no older than they are.
  const repo = await selectRepo(db, repoId);
  if (!repo) return;
  // One fetch serves them all. If it fails, as when one commit has gone, each then makes its own.
  const fresh = due.filter(({ state, tries }) => state === "open" && tries === 0);
  if (fresh.length > 1) await remote.mirror.fetch(fresh.flatMap(listWantedCommits)).catch(() => {});
  for (const delivery of due) {
    const consumer = consumers.find(({ name }) => name === delivery.consumer);
    try {
      if (!consumer) throw new Error(`this server knows nothing of ${delivery.consumer}; upgrade it`);
      await deliver(context, repo, remote, consumer, delivery);
    } catch (error) {
      if (stopping.aborted) return;
      await recordFailure(context, repo, delivery, error);
    }
  }
}

/** A commit that gets no other status would look as if nothing had been asked of it. */
async function recordFailure({ db, log }: RepoContext, repo: RepoRow, delivery: Delivery, error: unknown) {
  const { pull, branch, commit, state, tries } = delivery;
  const subject = pull ? `pull request ${pull.number}` : `branch ${printable(branch)}`;
  const problem = `cannot act on ${subject} at ${shortenCommit(commit)}: ${describeFailure(error)}`;
  if (problem !== delivery.problem) log.warn(`repository ${repo.name}: ${problem}`);
  const isAboutCommit = refusalOf(error) === "invalid";
  const count = isAboutCommit ? Math.max(tries + 1, TRIES_BEFORE_STATUS) : tries + 1;
  await db.transaction(async (tx) => {
    const waitMs = isAboutCommit ? REFUSED_WAIT_MS : computeBackoffMs(tries);
    await store.postponeDelivery(tx, { ...delivery, problem, tries: count }, waitMs);
    if (count < TRIES_BEFORE_STATUS || state !== "open") return;
    // The forge may be public, and any other failure is about the server's insides.
    setOwnStatus(tx, repo, delivery, "error", isAboutCommit ? describeFailure(error) : "Muster cannot act on it yet");
  });
}

function setOwnStatus(tx: Transaction, repo: RepoRow, head: Delivery, state: "error" | "success", description: string) {
  const status = { context: `muster/server/${head.consumer}`, state, description, path: `repos/${repo.name}` };
  setStatus(tx, repo.id, head.commit, status);
}

async function deliver(context: RepoContext, repo: RepoRow, remote: Remote, consumer: HeadConsumer, head: Delivery) {
  await consumer.supersede(context, repo, head);
  const mayRun = head.state === "open" && (await consumer.follows(context.db, repo, head));
  const work = mayRun ? await prepare(context, repo, remote, consumer, head) : undefined;
  await context.db.transaction(async (tx) => {
    await lockToken(tx, repo.id, "share");
    if (!(await store.takeDelivery(tx, head))) return;
    await work?.(tx);
    if (head.tries >= TRIES_BEFORE_STATUS && head.state === "open")
      setOwnStatus(tx, repo, head, "success", "Muster has acted on it");
    if (!hasEnded(head)) refreshComment(tx, repo.id, head.ref);
    tx.afterCommit(() => context.notifier.sendLocally("repos"));
  });
}

async function prepare(
  context: RepoContext,
  repo: RepoRow,
  remote: Remote,
  consumer: HeadConsumer,
  head: Delivery,
): Promise<(tx: Transaction) => Promise<void>> {
  await remote.mirror.fetch(listWantedCommits(head));
  const source = await readSource(context.db, repo, remote, head);
  const { pull, branchCommit, previousCommit } = head;
  async function listChangedPaths() {
    if (pull) return branchCommit ? source.files.listChangesAgainst(branchCommit) : undefined;
    return previousCommit ? source.files.listChangesSince(previousCommit) : undefined;
  }
  return consumer.prepare(context, { ...source, repo, head, listChangedPaths });
}

function listWantedCommits({ ref, commit, pull, branch, branchCommit }: Delivery): WantedCommit[] {
  return [{ ref, commit }, ...(pull && branchCommit ? [{ ref: toBranchRef(branch), commit: branchCommit }] : [])];
}
