import { create } from "@bufbuild/protobuf";
import { type WorkspaceLock, WorkspaceLockSchema } from "../../../../proto/gen/muster/v1/terraform_service_pb.js";
import { toTimestamp } from "../../../platform/db/timestamps.js";
import type { WorkspaceRow } from "../store/workspace-store.js";

export function describeLock(row: WorkspaceRow): WorkspaceLock | undefined {
  const reason = explainLock(row);
  if (!reason) return undefined;
  const { lockJobId, heldBecause, lockedAt } = row;
  return create(WorkspaceLockSchema, {
    // The ID includes the time, because one apply can hold a workspace twice and a client of the http backend may reuse
    // its lock ID.
    id: `${lockJobId ?? "lock"}_${lockedAt?.getTime()}`,
    reason,
    jobId: lockJobId ?? "",
    held: heldBecause !== null,
    since: toTimestamp(lockedAt),
  });
}

/** What is recorded of a lock that a person, or an engine on their machine, has taken, in the `http` backend's format. */
export interface ClientLock {
  ID: string;
  /** A `cloud` block sends no ID with its later requests, so its lock is known by the token that took it. */
  TokenID?: string;
  /** Set by `muster tf lock`, with its reason. */
  ByHand?: boolean;
  Info?: string;
}

export function readClientLock({ lockInfo }: WorkspaceRow): ClientLock | undefined {
  return lockInfo === null ? undefined : (JSON.parse(lockInfo) as ClientLock);
}

export function explainLock(row: WorkspaceRow): string | undefined {
  const { name, lockJobId, lockedBy, heldBecause } = row;
  const unlock = `muster tf unlock --workspace ${name}`;
  if (heldBecause && !lockJobId) return `workspace ${name} is held: ${heldBecause}`;
  if (heldBecause) {
    return `workspace ${name} is held: apply ${lockJobId} ${heldBecause}; wait for its agent, or check what it changed and run: ${unlock}`;
  }
  if (lockJobId) return `workspace ${name} is locked by apply ${lockJobId}`;
  const lock = readClientLock(row);
  if (lock?.ByHand) {
    const reason = lock.Info ? `, for ${JSON.stringify(lock.Info)}` : "";
    return `workspace ${name} is locked by ${lockedBy}${reason}; ask them, or run: ${unlock}`;
  }
  const route = lock?.TokenID ? "a cloud block" : "the http backend";
  return lockedBy ? `workspace ${name} is locked by ${lockedBy}, through ${route}; wait, or run: ${unlock}` : undefined;
}
