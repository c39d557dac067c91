// A job that is still blocked when one of its needs is retried, as one with `when: always` may be, must wait for the
// retry and get its artifacts. So its need is moved on to the retry.
import { toWhenName } from "../../../../model/needs.js";
import { joinSubfolder, splitSubfolder } from "../../../../model/subfolders.js";
import type { User } from "../../../base/access/callers.js";
import { type Transaction, tryLock } from "../../../platform/db/database.js";
import { NEEDS_LOCK } from "../../scheduler/settle-needs.js";
import { clearApprovalsDue } from "../../state/approval-store.js";
import type { Context } from "../../state/context.js";
import { lockJobs } from "../../state/job-store.js";
import { addInheritedNeeds } from "../../state/member-retry-store.js";
import { deleteNeeds, insertNeeds } from "../../state/need-store.js";
import { selectOutdatedNeeds } from "../../state/retry-store.js";
import { findSpec, updateSpecWhileBlocked } from "../../state/specs.js";
import { listNeededIds } from "../resolve-needs.js";
import { findLatest } from "./latest.js";

/** The scheduler takes the lock on needs before any row, so a transaction that has locked rows must not wait for it. */
export class NeedsLockBusyError extends Error {}

/** Takes the retries that the transaction has stored. */
export async function moveBlockedWaiters(context: Context, tx: Transaction, user: User, retryIds: string[]) {
  const seen = await selectOutdatedNeeds(tx, retryIds);
  if (seen.length === 0) return;
  // With these locks, neither the scheduler nor an approval can unblock a waiter, so the needs are read again.
  const hasLock = await tryLock(tx, NEEDS_LOCK);
  if (!hasLock) throw new NeedsLockBusyError();
  const waiterIds = seen.map(({ waiterId }) => waiterId);
  await lockJobs(tx, waiterIds);
  const neededIds = seen.map(({ neededId }) => neededId);
  const latest = await findLatest(tx, user, neededIds);
  const isRetried = ({ neededId }: { neededId: string }) => (latest.get(neededId)?.id ?? neededId) !== neededId;
  clearApprovalsDue(tx, [...new Set(seen.filter(isRetried).map(({ waiterId }) => waiterId))]);
  const outdated = (await selectOutdatedNeeds(tx, retryIds)).filter(isRetried);

  for (const waiterId of new Set(outdated.map((need) => need.waiterId))) {
    const oldIds = outdated.filter((need) => need.waiterId === waiterId).map(({ neededId }) => neededId);
    const newIds = new Set(oldIds.flatMap((id) => latest.get(id)?.id ?? []));
    const spec = await findSpec(context, tx, waiterId);
    // The spec may name another run of the same batch than the outdated need does.
    const named = await findLatest(tx, user, listNeededIds(spec.needs));
    const moves = new Map([...named].filter(([, { id }]) => newIds.has(id)));
    const needs = spec.needs.map((need) => {
      const { source, folder } = splitSubfolder(need);
      return joinSubfolder({ source: moves.get(source)?.id ?? source, folder });
    });
    updateSpecWhileBlocked(tx, { id: waiterId, spec: { ...spec, needs } });
    const waiter = { waiterId, waiterPool: spec.pool, waiterWhen: toWhenName(spec.when) };
    const edges = await addInheritedNeeds(
      tx,
      [...newIds].map((neededId) => ({ ...waiter, neededId })),
    );
    deleteNeeds(tx, waiterId, [...oldIds, ...moves.keys(), ...edges.map(({ neededId }) => neededId)]);
    insertNeeds(tx, edges);
  }
}
