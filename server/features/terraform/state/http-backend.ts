// The operations behind Terraform's `http` backend protocol: read, write, lock and unlock a workspace's state.

import { refusal } from "../../../../model/refusal.js";
import type { JobCaller, User } from "../../../base/access/callers.js";
import { createCallerCipherSource } from "../../../base/secrets/cipher.js";
import type { Context } from "../../../core/state/context.js";
import { explainLock, readClientLock } from "../describe/lock.js";
import { readSealedFile, writeStream } from "../sealed/files.js";
import { readSettingsOutline } from "../sealed/messages.js";
import { selectTerraformRun } from "../store/plan-store.js";
import { recordRemoteStateRead } from "../store/staleness-store.js";
import { selectState } from "../store/state-store.js";
import { clearLock, selectWorkspace, storeLock, type WorkspaceRow } from "../store/workspace-store.js";
import { auditUnlock } from "../workspaces/locks.js";
import { findWorkspace } from "../workspaces/workspaces.js";
import { pushState, refuseUnreviewedEngine } from "./states.js";

const MAX_LOCK_INFO_LENGTH = 10_000;

/** Returns the workspace's current state as a stream, or undefined if it has none yet. */
export async function pullState(context: Context, caller: User | JobCaller, name: string) {
  const { db } = context;
  const workspace =
    caller.kind === "user" ? await findWorkspace(db, caller, name) : await findSharedWorkspace(context, caller, name);
  if (caller.kind === "job") await recordRemoteStateRead(db, caller.jobId, name, workspace.stateVersion);
  const state = await selectState(db, name, workspace.stateVersion);
  // The key is checked now, because a replica that lacks it cannot report an error after the response's headers are
  // sent.
  if (state) await createCallerCipherSource(context, caller)();
  return state && { size: state.size, content: readSealedFile(context, state.fileId, 0) };
}

export async function postState(
  context: Context,
  user: User,
  name: string,
  content: AsyncIterable<Buffer>,
  lockId?: string,
) {
  await refuseUnreviewedEngine(context.db, user, await findWorkspace(context.db, user, name));
  const file = await writeStream(context, user, content);
  await pushState(context, user, { workspace: name, backend: "http", lockId }, file);
}

/**
 * Takes the workspace's lock. If someone else has it, returns their lock in the JSON format that the engine displays.
 */
export function lockState({ db }: Context, user: User, name: string, info: string): Promise<string | undefined> {
  const id = parseLockId(info);
  if (!id) throw refusal("invalid", "a lock needs a JSON body with an ID");
  return db.transaction(async (tx) => {
    const workspace = await findWorkspace(tx, user, name, "lock");
    // An apply is refused here, before it has changed anything that it could then not record.
    if ((JSON.parse(info) as { Operation?: unknown }).Operation !== "OperationTypePlan")
      await refuseUnreviewedEngine(tx, user, workspace);
    if (workspace.lockedAt) return readClientLock(workspace)?.ID === id ? undefined : formatLockInfo(workspace);
    storeLock(tx, name, user.name, { info });
    return undefined;
  });
}

/**
 * Releases the lock, or returns it as `lockState` does if it is someone else's. `terraform force-unlock` may send no
 * body; that releases any backend client's lock, but never an apply's.
 */
export function unlockState({ db }: Context, user: User, name: string, info: string): Promise<string | undefined> {
  return db.transaction(async (tx) => {
    const workspace = await findWorkspace(tx, user, name, "lock");
    if (!workspace.lockedAt) return undefined;
    if (workspace.lockJobId !== null || (info !== "" && parseLockId(info) !== readClientLock(workspace)?.ID))
      return formatLockInfo(workspace);
    clearLock(tx, name);
    // Every engine run ends by releasing its own lock, so only forced unlocks are audited.
    if (info === "" || workspace.lockedBy !== user.name) auditUnlock(tx, user, workspace);
    return undefined;
  });
}

export async function findSharedWorkspace({ db }: Context, job: JobCaller, name: string): Promise<WorkspaceRow> {
  const [run, workspace] = await Promise.all([selectTerraformRun(db, job.jobId), selectWorkspace(db, name)]);
  if (run && workspace && [name, ...readSettingsOutline(workspace.settings).shareStateWith].includes(run.workspace))
    return workspace;
  throw refusal("forbidden", "no workspace of that name shares its state with this job's; see --share-state-with");
}

function formatLockInfo(workspace: WorkspaceRow): string {
  const { lockInfo, lockJobId, lockedBy, lockedAt } = workspace;
  const own = {
    ID: lockJobId,
    Operation: "OperationTypeApply",
    Info: explainLock(workspace),
    Who: lockedBy,
    Created: lockedAt,
  };
  return lockInfo ?? JSON.stringify(own);
}

function parseLockId(info: string): string | undefined {
  try {
    const { ID } = JSON.parse(info) as { ID: unknown };
    return typeof ID === "string" && ID && info.length <= MAX_LOCK_INFO_LENGTH ? ID : undefined;
  } catch {
    return undefined;
  }
}
