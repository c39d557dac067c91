import type { Labels } from "../../../model/resources.js";
import type { Outcome } from "../../../proto/gen/muster/v1/agent_service_pb.js";
import type { JobKind } from "../../core/state/kinds.js";
import type { Transaction } from "../../platform/db/database.js";
import { explainLock } from "./describe/lock.js";
import { explainStaleness, isOwnPlan } from "./describe/plan.js";
import { admitApply, admitPlan, findBackendConflict, requireTerraformSpec } from "./plans/admit.js";
import { listAddressChanges } from "./plans/plans.js";
import { explainLatePolicy } from "./plans/policy-gate.js";
import { announceApply, announcePlan } from "./store/announce-store.js";
import { adoptPlanIfInSync, recordApplyEnd, retractApplyEnd } from "./store/drift-store.js";
import * as plans from "./store/plan-store.js";
import { closeQueueIfBusy, reopenIdleQueues } from "./store/queue-store.js";
import { selectUses } from "./store/use-store.js";
import { releaseOrHoldApplyLock, selectWorkspace, storeLock, type WorkspaceRow } from "./store/workspace-store.js";
import { openEarlierSecrets } from "./workspaces/earlier-secrets.js";

/** Plugs plans and applies into the core. Both are jobs of this one kind, and an apply is one that has a `planId`. */
export const terraformKind: JobKind = {
  // `admitApply` also requires the operator role.
  role: "planner",
  action: "planning",
  sealed: true,
  claimable: false,

  admit(context, tx, user, candidate) {
    const terraform = requireTerraformSpec(candidate.spec);
    return (terraform.planId ? admitApply : admitPlan)(context, tx, user, candidate, terraform);
  },

  toRequest(spec) {
    const stored = requireTerraformSpec(spec);
    const request = { ...spec, env: {}, secrets: [], identities: {}, group: undefined };
    if (!stored.planId) return request;
    // Whoever retries an apply has not given its override's reason.
    return {
      ...request,
      inputs: [],
      kind: { case: "terraform", value: { ...stored, options: undefined, overridePolicy: "" } },
    };
  },

  async beforeStart(_context, tx, id, spec, agentLabels) {
    const terraform = requireTerraformSpec(spec);
    const workspace = await selectWorkspace(tx, terraform.workspace, "lock");
    if (!workspace) return `workspace ${terraform.workspace} has gone`;
    if (terraform.planId) return startApply(tx, id, workspace, terraform.verifyPlan);
    const conflict = findBackendConflict(workspace, terraform);
    if (conflict) return conflict;
    return startPlan(tx, id, workspace, agentLabels);
  },

  listMasked: (context, tx, spec) => openEarlierSecrets(context, tx, requireTerraformSpec(spec).workspace, spec),

  async beforeRepeatedStart(tx, id) {
    const plan = await plans.selectPlan(tx, id);
    return plan?.applyId === id ? (explainStalePlan(plan) ?? explainLatePolicy(plan, true)) : undefined;
  },

  async undoStart(tx, id) {
    retractApplyEnd(tx, id);
    releaseOrHoldApplyLock(tx, id, undefined);
    return plans.deleteApplyIfExists(tx, id);
  },

  async mayCancel(tx, user, id) {
    const plan = await plans.selectPlan(tx, id);
    return plan?.id === id && isOwnPlan(user, plan);
  },

  // The job may be a plan or an apply, and each of these statements does nothing for the other.
  onEnded(tx, id, ending, outcome) {
    recordApplyEnd(tx, id, ending.state === "succeeded");
    announceApply(tx, id, ending);
    releaseOrHoldApplyLock(tx, id, findHoldReason(outcome));
    plans.releasePlanIfApplyNeverBegan(tx, id);
    adoptPlanIfInSync(tx, id);
    announcePlan(tx, id);
    reopenIdleQueues(tx);
    closeQueueIfBusy(tx, id);
  },

  listUses: selectUses,

  readSealedFacts: listAddressChanges,

  onLateReport(tx, id, ending, outcome) {
    if (ending.state !== "lost") {
      recordApplyEnd(tx, id, ending.state === "succeeded");
      plans.storeLateEnding(tx, id, ending);
      announceApply(tx, id, ending);
    }
    releaseOrHoldApplyLock(tx, id, findHoldReason(outcome));
    plans.releasePlanIfApplyNeverBegan(tx, id);
  },
};

/** Records the start of a plan, or returns why it must not start. */
async function startPlan(tx: Transaction, id: string, workspace: WorkspaceRow, { os, arch }: Labels) {
  if (workspace.heldBecause) return explainLock(workspace);
  // A drift plan that ran during or after a newer apply would report that apply's changes as drift.
  const plan = await plans.selectPlan(tx, id);
  const superseded = (plan?.schedule && explainLock(workspace)) || plan?.supersededBecause;
  if (superseded) return superseded;
  plans.storePlanStart(tx, id, workspace, { ...(os && { os }), ...(arch && { arch }) });
  return undefined;
}

/** Records the start of an apply and takes its workspace's lock, or returns why it must not start. */
async function startApply(
  tx: Transaction,
  id: string,
  workspace: WorkspaceRow,
  verifiesPlan: boolean,
): Promise<string | undefined> {
  const plan = await plans.selectPlan(tx, id);
  if (!plan) return "its plan has passed retention";
  const problem = explainLock(workspace) ?? explainStalePlan(plan) ?? explainLatePolicy(plan, verifiesPlan);
  if (problem) return problem;
  const approvedBy = plan.approvedBy ?? "";
  const { stateVersion } = plan;
  plans.insertApply(tx, { id, workspace: workspace.name, planId: plan.id, approvedBy, stateVersion });
  storeLock(tx, workspace.name, approvedBy, { jobId: id });
  return undefined;
}

function explainStalePlan(plan: plans.PlanRow): string | undefined {
  const staleness = explainStaleness(plan);
  return staleness && `plan ${plan.id} cannot be applied: ${staleness}; plan again`;
}

/**
 * Explains why the stored state may be missing some of the apply's changes. Returns undefined if the state is complete.
 */
function findHoldReason(outcome: Outcome | undefined): string | undefined {
  if (!outcome || outcome.result.case === "lost") return "was lost, and its outcome is unknown";
  return outcome.unsaved ? `ended, but ${outcome.unsaved}` : undefined;
}
