// Tells the consumers of the heads that have changed.
import { shortenCommit } from "../../../../model/repos.js";
import { printable } from "../../../../model/text.js";
import { lockToken } from "../../../base/access/store.js";
import type { Transaction } from "../../../platform/db/database.js";
import type { HeadConsumer, RepoContext } from "../common/consumer.js";
import { computeBackoffMs, describeFailure } from "../common/failures.js";
import type { Remote } from "../common/remote.js";
import { readSource } from "../common/revision.js";
import type { WantedCommit } from "../mirror/remote-git.js";
import { refreshComment } from "../reports/outbox.js";
import * as store from "../store/head-store.js";
import { type Delivery, hasEnded, toBranchRef } from "../store/head-store.js";
import type { RepoRow } from "../store/repo-store.js";

const DELIVERIES_PER_PASS = 50;

export async function deliverHeads(context: RepoContext, repo: RepoRow, remote: Remote, stopping: AbortSignal) {
  const { db, log } = context;
  const consumers = await context.loadHeadConsumers();
  const due = await store.selectDueDeliveries(db, repo.id, DELIVERIES_PER_PASS);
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
      const subject = delivery.pull ? `pull request ${delivery.pull.number}` : `branch ${printable(delivery.branch)}`;
      const problem = `cannot act on ${subject} at ${shortenCommit(delivery.commit)}: ${describeFailure(error)}`;
      if (problem !== delivery.problem) log.warn(`repository ${repo.name}: ${problem}`);
      await store.postponeDelivery(db, delivery, problem, computeBackoffMs(delivery.tries));
    }
  }
}

async function deliver(context: RepoContext, repo: RepoRow, remote: Remote, consumer: HeadConsumer, head: Delivery) {
  await consumer.supersede(context, repo, head);
  const mayRun = head.state === "open" && (await consumer.follows(context.db, repo, head));
  const work = mayRun ? await prepare(context, repo, remote, consumer, head) : undefined;
  await context.db.transaction(async (tx) => {
    await lockToken(tx, repo.id, "share");
    if (!(await store.takeDelivery(tx, head))) return;
    await work?.(tx);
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
