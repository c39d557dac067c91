import { create } from "@bufbuild/protobuf";
import { describePolicyResult } from "../../../../model/policies.js";
import {
  PlanStatus,
  PolicyOutcome,
  type PolicyResult,
  PolicyResultSchema,
} from "../../../../proto/gen/muster/v1/terraform_service_pb.js";
import type { PlanRow } from "../store/plan-store.js";
import type { CoveringPolicy } from "../store/policy-store.js";

const OUTCOMES = { passed: PolicyOutcome.PASSED, failed: PolicyOutcome.FAILED, error: PolicyOutcome.ERROR };

/**
 * Lists a plan's results, without their messages. A plan that can still be applied, or is a pull request's latest, has
 * one for each policy that covers it now. Any other keeps those that it had.
 */
export function listPolicyResults(plan: PlanRow): PolicyResult[] {
  if (plan.state !== "succeeded") return [];
  const isCurrent = plan.proposed ? !plan.superseded : plan.staleness === null;
  const isOpen = isCurrent && plan.applyId === null && plan.discardedBy === null;
  const due = plan.jsonFileId === null ? [] : plan.policies.filter(({ predatesPlan }) => isOpen || predatesPlan);
  const past = isOpen ? [] : plan.policyChecks.filter(({ policy }) => !due.some(({ name }) => name === policy));
  return [
    ...due.map((policy) => ({ policy: policy.name, advisory: policy.advisory, outcome: findOutcome(plan, policy) })),
    ...past.map(({ policy, advisory, outcome }) => ({ policy, advisory, outcome: OUTCOMES[outcome] })),
  ]
    .sort((a, b) => (a.policy < b.policy ? -1 : 1))
    .map((result) => create(PolicyResultSchema, result));
}

/** Lists the mandatory policies that the plan has not passed, as they are now. */
export function listUnmetPolicies(plan: PlanRow): CoveringPolicy[] {
  return plan.policies.filter((policy) => !policy.advisory && findOutcome(plan, policy) !== PolicyOutcome.PASSED);
}

/** Returns the status of a plan that only a policy keeps from being ready, if one does. */
export function findPolicyStatus(plan: PlanRow): { status: PlanStatus; reason: string } | undefined {
  const unmet = listUnmetPolicies(plan).map((policy) => ({ ...policy, outcome: findOutcome(plan, policy) }));
  const pending = unmet.find(({ outcome }) => outcome === PolicyOutcome.PENDING);
  if (pending) return { status: PlanStatus.CHECKING, reason: `policy ${pending.name} has yet to check it` };
  const reason = unmet.map((policy) => `policy ${policy.name} ${describePolicyResult(policy)}`);
  return unmet.length > 0 ? { status: PlanStatus.BLOCKED, reason: reason.join(", and ") } : undefined;
}

function findOutcome({ policyChecks }: PlanRow, { revision }: CoveringPolicy): PolicyOutcome {
  const check = policyChecks.find((check) => check.revision === revision);
  return check ? OUTCOMES[check.outcome] : PolicyOutcome.PENDING;
}
