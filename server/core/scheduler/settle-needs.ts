import { isBatchId, isPipelineId } from "../../../model/ids.js";
import { decideByNeeds, type Unmet } from "../../../model/needs.js";
import type { Transaction } from "../../platform/db/database.js";
import { markApprovalsDue } from "../state/approval-store.js";
import { stopBatch, unblockBatch } from "../state/batch-store.js";
import type { Context } from "../state/context.js";
import { lockJobs } from "../state/job-store.js";
import { excuseRetriedMembers } from "../state/member-retry-store.js";
import type { JobMove } from "../state/move.js";
import {
  claimDecidingNeeds,
  type NeedWithOutcome,
  selectDependents,
  settleNeedsOfWaiters,
} from "../state/need-store.js";
import { describeUnmetNeed } from "../state/need-wording.js";
import { storeUnmet } from "../state/node-store.js";
import { JOBS_PER_TRANSACTION, moveJobs } from "../state/transitions.js";
import { endPipelines } from "./end-pipelines.js";

export const NEEDS_LOCK = "needs";

/** What becomes of a blocked job or batch. It is canceled if `unmet` is set, and otherwise unblocked. */
interface Decision {
  cause: string;
  unmet?: Unmet;
}

/** Acts on the jobs and batches that have ended: it unblocks or cancels those that need them, and ends pipelines. */
export function settleNeeds(context: Context): Promise<void> {
  return context.db.transaction(
    async (tx) => {
      const needs = await claimDecidingNeeds(tx, JOBS_PER_TRANSACTION);
      await endPipelines(context, tx, needs.map(({ waiterId }) => waiterId).filter(isPipelineId));
      const ofJobs = needs.filter(({ waiterId }) => !isPipelineId(waiterId));
      const excused = await excuseRetriedMembers(tx, ofJobs);
      const decisions = decideWaiters(ofJobs.filter(({ waiterId }) => !excused.has(waiterId)));
      await addDependents(tx, decisions);
      if (decisions.size > 0) await applyDecisions(context, tx, decisions);
    },
    { lock: NEEDS_LOCK },
  );
}

/** Leaves out the waiters that must wait on. */
function decideWaiters(all: NeedWithOutcome[]): Map<string, Decision> {
  const byWaiter = new Map<string, NeedWithOutcome[]>();
  for (const need of all) byWaiter.set(need.waiterId, [...(byWaiter.get(need.waiterId) ?? []), need]);
  const decisions = new Map<string, Decision>();
  for (const [id, needs] of byWaiter) {
    const [first] = needs;
    if (!first) continue;
    const when = first.waiterWhen;
    const decision = decideByNeeds(
      when,
      needs.map(({ verdict }) => verdict),
    );
    if (decision === "run") {
      const hasSucceeded = when === "success" && needs.every(({ outcome }) => outcome === "succeeded");
      decisions.set(id, { cause: `all that it needs has ${hasSucceeded ? "succeeded" : "ended"}` });
    } else if (decision !== "wait") {
      const need = needs.find(({ verdict }) => verdict === decision) ?? first;
      decisions.set(id, {
        unmet: decision,
        cause: describeUnmetNeed(when, decision, need, need.outcome ?? "canceled"),
      });
    }
  }
  return decisions;
}

/**
 * Cancels the dependents of canceled waiters with them. Otherwise a chain would take one scheduling pass for each link.
 * Failures come first, so that a job which meets both passes the failure on.
 */
async function addDependents(tx: Transaction, decisions: Map<string, Decision>): Promise<void> {
  for (const unmet of ["failure", "cancel"] as const) {
    const ids = [...decisions].filter(([, decision]) => decision.unmet === unmet).map(([id]) => id);
    const room = JOBS_PER_TRANSACTION - decisions.size;
    const dependents = ids.length > 0 && room > 0 ? await selectDependents(tx, ids, room) : [];
    for (const { waiterId, ...needed } of dependents) {
      if (decisions.has(waiterId)) continue;
      decisions.set(waiterId, { unmet, cause: describeUnmetNeed("success", unmet, needed, "canceled") });
    }
  }
}

async function applyDecisions(context: Context, tx: Transaction, decisions: Map<string, Decision>): Promise<void> {
  const ids = [...decisions.keys()].sort();
  const isCanceled = (id: string) => decisions.get(id)?.unmet !== undefined;
  const readyIds = ids.filter((id) => !isCanceled(id));
  const [jobs, unapproved] = await Promise.all([lockJobs(tx, ids), markApprovalsDue(tx, readyIds)]);
  for (const { id } of unapproved) decisions.delete(id);
  const newlyDue = unapproved.filter(({ isNew }) => isNew).map(({ id }) => id);
  context.hooks.onApprovalsDue(tx, newlyDue);
  tx.afterCommit(() => {
    for (const id of newlyDue) context.notifier.send(`job:${id}`);
  });

  const blocked = jobs.flatMap((job) => {
    const decision = decisions.get(job.id);
    return decision && job.state === "blocked" ? { job, ...decision } : [];
  });
  storeUnmet(
    tx,
    blocked.flatMap(({ job, unmet }) => (unmet ? { id: job.id, unmet } : [])),
  );
  moveJobs(
    context,
    tx,
    blocked.map(({ job, cause, unmet }): JobMove => ({ job, to: unmet ? "canceled" : "queued", cause })),
  );
  for (const id of ids.filter(isBatchId)) {
    const decision = decisions.get(id);
    if (decision?.unmet) stopBatch(tx, id, decision);
    else if (decision) unblockBatch(tx, id);
  }
  settleNeedsOfWaiters(tx, ids.filter(isCanceled));
}
