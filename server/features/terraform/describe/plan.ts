import { create } from "@bufbuild/protobuf";
import { isFinal } from "../../../../model/states.js";
import { type Plan, PlanSchema, PlanStatus } from "../../../../proto/gen/muster/v1/terraform_service_pb.js";
import { getUserId, listCreatorIds, type User } from "../../../base/access/callers.js";
import { toTimestamp } from "../../../platform/db/timestamps.js";
import { readSettingsOutline, readSummaryOutline } from "../sealed/messages.js";
import type { PlanRow } from "../store/plan-store.js";
import { findPolicyStatus, listPolicyResults } from "./policies.js";

/** The result has no list of changes, because reading that list needs the secret key. */
export function describePlan(user: User, row: PlanRow): Plan {
  const { id, workspace, destroy, refreshOnly, autoApply, stateVersion, policyOverride: override } = row;
  return create(PlanSchema, {
    id,
    workspace,
    destroy,
    refreshOnly,
    autoApply,
    stateVersion,
    ...getPlanStatus(row),
    summary: row.summary ? readSummaryOutline(row.summary) : undefined,
    plannedBy: row.submittedBy,
    schedule: row.schedule ?? "",
    revision: row.revision ?? undefined,
    afterWorkspace: row.afterWorkspace ?? "",
    afterApplyId: row.afterApplyId ?? "",
    createdAt: toTimestamp(row.createdAt),
    applyId: row.applyId ?? "",
    approvedBy: row.approvedBy ?? "",
    abortedApply: row.abortedApply ?? undefined,
    policies: listPolicyResults(row),
    policyOverride: row.applyId && override ? { by: override.by, reason: override.reason } : undefined,
    own: isOwnPlan(user, row),
    needsOtherApprover: needsOtherApprover(user, row),
  });
}

/** A plan is the user's own whichever of their sessions, logins and tokens made it. */
export function isOwnPlan(user: User, plan: PlanRow): boolean {
  return plan.userId === getUserId(user);
}

/**
 * Whoever creates a token or a trust rule can act as it, so it cannot approve their plans. A retry has the same
 * configuration, so whoever made the original cannot approve that either. Nor can whoever wrote its commit.
 */
export function needsOtherApprover(user: User, plan: PlanRow): boolean {
  const authorIds = [plan.userId, ...plan.earlierUserIds, ...plan.authorIds];
  const isAuthor = listCreatorIds(user).some((id) => authorIds.includes(id));
  return isAuthor && readSettingsOutline(plan.workspaceSettings).requireApproval;
}

export function getPlanStatus(plan: PlanRow): { status: PlanStatus; reason: string } {
  const { applyId, applyState, approvedBy, state } = plan;
  const is = (status: PlanStatus, reason: string) => ({ status, reason });
  if (applyId) {
    const apply = `${applyId}, approved by ${approvedBy}`;
    if (applyState && !isFinal(applyState)) return is(PlanStatus.APPLYING, `it is being applied by ${apply}`);
    if (applyState === "succeeded") return is(PlanStatus.APPLIED, `it was applied by ${apply}`);
    if (applyState === "canceled")
      return is(PlanStatus.APPLY_CANCELED, `its apply ${apply}, was canceled, and may have made some of its changes`);
    const ending = applyState === "lost" ? "has an unknown outcome" : "did not succeed";
    return is(PlanStatus.APPLY_FAILED, `its apply ${apply}, ${ending}: ${plan.applyReason}`);
  }
  if (plan.discardedBy) return is(PlanStatus.DISCARDED, `it was discarded by ${plan.discardedBy}`);
  if (!isFinal(state)) return is(PlanStatus.PLANNING, `its job is ${state}`);
  if (state === "canceled") return is(PlanStatus.CANCELED, `its job did not finish: ${plan.reason}`);
  if (state !== "succeeded") return is(PlanStatus.FAILED, `its job did not succeed: ${plan.reason}`);
  if (!plan.summary) return is(PlanStatus.FAILED, "its job saved no plan");
  if (plan.proposed) return is(PlanStatus.PROPOSED, "it is a pull request's, and the merge will be planned anew");
  const staleness = explainStaleness(plan);
  if (staleness) return is(PlanStatus.STALE, staleness);
  const underPolicy = findPolicyStatus(plan);
  if (underPolicy) return underPolicy;
  if (plan.heldFor)
    return is(PlanStatus.READY, "the server applies it once the workspaces before it have had their runs");
  return is(PlanStatus.READY, plan.autoApplyRefusal ? `the server could not apply it: ${plan.autoApplyRefusal}` : "");
}

export function explainStaleness({ staleness }: PlanRow): string | undefined {
  return staleness ? `it is stale: ${staleness}` : undefined;
}
