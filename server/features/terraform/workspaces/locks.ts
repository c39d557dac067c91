// The lock that a person takes and frees by hand. It is the same one that applies and engines take.
import { randomUUID } from "node:crypto";
import { refusal } from "../../../../model/refusal.js";
import { quoted } from "../../../../model/text.js";
import type {
  LockWorkspaceRequest,
  UnlockWorkspaceRequest,
} from "../../../../proto/gen/muster/v1/terraform_service_pb.js";
import type { User } from "../../../base/access/callers.js";
import { audit } from "../../../base/audit/audit.js";
import type { Context } from "../../../core/state/context.js";
import type { Transaction } from "../../../platform/db/database.js";
import { describeLock, explainLock } from "../describe/lock.js";
import { closeWorkspaceQueueIfBusy } from "../store/queue-store.js";
import { clearLock, storeLock, type WorkspaceRow } from "../store/workspace-store.js";
import { findWorkspace } from "./workspaces.js";

export function lockWorkspace({ db }: Context, user: User, { name, reason }: LockWorkspaceRequest) {
  return db.transaction(async (tx) => {
    const row = await findWorkspace(tx, user, name, "lock");
    const taken = explainLock(row);
    if (taken) throw refusal("wrong_state", taken);
    // An engine that finds the workspace locked prints the fields that it knows.
    const info = { ID: randomUUID(), Who: user.name, Created: new Date(), Info: reason.trim(), ByHand: true };
    storeLock(tx, name, user.name, { info: JSON.stringify(info) });
    closeWorkspaceQueueIfBusy(tx, name);
    audit(tx, user, { action: "workspace.lock", subject: name, pool: row.pool, detail: info.Info });
    return describeLock(await findWorkspace(tx, user, name));
  });
}

export function unlockWorkspace({ db, log }: Context, user: User, { name, lockId }: UnlockWorkspaceRequest) {
  return db.transaction(async (tx) => {
    const row = await findWorkspace(tx, user, name, "lock");
    const lock = describeLock(row);
    if (lock && lockId && lock.id !== lockId)
      throw refusal("wrong_state", `the lock ${quoted(lockId)} has gone, and nothing was unlocked; now ${lock.reason}`);
    if (row.lockJobId && !row.heldBecause)
      throw refusal(
        "wrong_state",
        `${explainLock(row)}, which is running; wait, or run: muster job cancel ${row.lockJobId}`,
      );
    clearLock(tx, name);
    if (row.lockedAt) {
      auditUnlock(tx, user, row);
      tx.afterCommit(() => log.warn(`workspace ${name} was unlocked by ${user.name}`));
    }
    return lock;
  });
}

export function auditUnlock(tx: Transaction, user: User, { name, pool, lockJobId, lockedBy }: WorkspaceRow): void {
  const detail = lockJobId ? `it was held by apply ${lockJobId}` : `it was locked by ${lockedBy}`;
  audit(tx, user, { action: "workspace.unlock", subject: name, pool, detail });
}
