// A trigger's owner is whoever made the link. It works only while they could make that link again.
import { refusalOf } from "../../../model/refusal.js";
import { JobService } from "../../../proto/gen/muster/v1/job_service_pb.js";
import { toUser, type User } from "../../base/access/callers.js";
import { authorize } from "../../base/access/permissions.js";
import { canSee, hasRole } from "../../base/access/rights.js";
import type { TokenRow } from "../../base/access/store.js";
import { getWorkspacePlace, type WorkspaceRow } from "../terraform/store/workspace-store.js";
import type { TriggerRow } from "./store.js";

/** Returns undefined if the token is no longer valid, or has lost the rights. */
export function toOwner(token: TokenRow | undefined, trigger: TriggerRow, workspace: WorkspaceRow): User | undefined {
  try {
    const user = token && authorize(toUser(token), JobService.method.submitJobs);
    const mayLink = user && hasRole(user, "operator", getWorkspacePlace(workspace)) && canSeeUpstream(user, trigger);
    return mayLink ? user : undefined;
  } catch (error) {
    if (refusalOf(error)) return undefined;
    throw error;
  }
}

export function canSeeUpstream(user: User, { upstream, upstreamPool }: TriggerRow): boolean {
  return canSee(user, { pool: upstreamPool, workspace: upstream });
}
