// A `cloud` block takes the same lock as an apply and the `http` backend.
import { randomUUID } from "node:crypto";
import { refusal } from "../../../../model/refusal.js";
import type { User } from "../../../base/access/callers.js";
import type { Transaction } from "../../../platform/db/database.js";
import { explainLock, readClientLock } from "../../terraform/describe/lock.js";
import { refuseUnreviewedEngine } from "../../terraform/state/states.js";
import { clearLock, storeLock, type WorkspaceRow } from "../../terraform/store/workspace-store.js";
import { auditUnlock } from "../../terraform/workspaces/locks.js";
import { findWorkspace } from "../../terraform/workspaces/workspaces.js";
import { type Answer, type Call, getUser } from "../protocol/call.js";
import { toErrorAnswer } from "../protocol/documents.js";
import { findRouteWorkspace } from "../workspaces/resource.js";
import { showWorkspace } from "../workspaces/workspaces.js";

/** From this status alone, the engines conclude that the workspace is locked, or for an unlock that it is not. */
const CONFLICT = 409;

export function lockWorkspace(call: Call): Promise<Answer> {
  return changeLock(call, async (tx, user, workspace) => {
    // The engine is stopped here, before it has changed anything that it could then not record.
    await refuseUnreviewedEngine(tx, user, workspace);
    if (workspace.heldBecause) throw refusal("wrong_state", explainLock(workspace) ?? "");
    if (workspace.lockedAt) return explainLock(workspace);
    const { name, token } = user;
    const info = JSON.stringify({ ID: randomUUID(), Who: name, Created: new Date(), TokenID: token.id });
    storeLock(tx, workspace.name, name, { info });
    return undefined;
  });
}

export function unlockWorkspace(call: Call, isForced: boolean): Promise<Answer> {
  return changeLock(call, async (tx, user, workspace) => {
    // An engine repeats an unlock whose answer was lost.
    if (!workspace.lockedAt) return isForced ? `workspace ${workspace.name} is not locked` : undefined;
    // A hold is lifted only by someone who has been shown its cause.
    const mayUnlock = isForced ? workspace.lockJobId === null : findOwnLockId(user, workspace) !== undefined;
    if (!mayUnlock) throw refusal("wrong_state", explainLock(workspace) ?? "");
    clearLock(tx, workspace.name);
    if (isForced) auditUnlock(tx, user, workspace);
    return undefined;
  });
}

export function findOwnLockId({ token }: User, workspace: WorkspaceRow): string | undefined {
  const lock = readClientLock(workspace);
  return lock?.TokenID === token.id ? lock.ID : undefined;
}

/** `change` returns a description of the conflict, if there is one. */
async function changeLock(
  call: Call,
  change: (tx: Transaction, user: User, workspace: WorkspaceRow) => Promise<string | undefined>,
): Promise<Answer> {
  const user = getUser(call);
  const { name } = await findRouteWorkspace(call);
  const conflict = await call.context.db.transaction(async (tx) =>
    change(tx, user, await findWorkspace(tx, user, name, "lock")),
  );
  return conflict ? toErrorAnswer(CONFLICT, conflict) : showWorkspace(call);
}
