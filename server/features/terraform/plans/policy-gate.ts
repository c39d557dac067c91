// What a mandatory policy asks of an apply. An admin of the workspace's whole pool may go past it, since
// they can reach the pool's credentials and machines in any case.
import { refusal } from "../../../../model/refusal.js";
import type { Terraform } from "../../../../proto/gen/muster/v1/job_pb.js";
import type { User } from "../../../base/access/callers.js";
import { hasRole } from "../../../base/access/rights.js";
import { audit } from "../../../base/audit/audit.js";
import type { Transaction } from "../../../platform/db/database.js";
import { listUnmetPolicies } from "../describe/policies.js";
import type { PlanRow } from "../store/plan-store.js";
import { type PolicyOverride, storePolicyOverride } from "../store/policy-store.js";

/** Refuses the apply of a blocked plan, unless an admin gives a reason. `why` says what blocks it. */
export function requireOverride(user: User, plan: PlanRow, why: string, { overridePolicy }: Terraform): PolicyOverride {
  const { id, workspacePool: pool } = plan;
  const reason = overridePolicy.trim();
  if (!reason) {
    const override = `an admin can run: muster tf apply --plan ${id} --override-policy REASON`;
    throw refusal("wrong_state", `plan ${id} cannot be applied: ${why}; see "muster tf show ${id}", or ${override}`);
  }
  if (!hasRole(user, "admin", { pool }))
    throw refusal("forbidden", `only an admin of pool ${pool} can override a policy`);
  return { by: user.name, reason, revisions: listUnmetPolicies(plan).map(({ revision }) => revision) };
}

/** Call it for every apply, since an override is not to outlast the apply that it was given for. */
export function recordOverride(tx: Transaction, user: User, plan: PlanRow, override: PolicyOverride | undefined): void {
  if (override || plan.policyOverride) storePolicyOverride(tx, plan.id, override);
  if (!override) return;
  const policies = listUnmetPolicies(plan).map(({ name }) => name);
  const detail = `${override.reason} (${policies.join(", ")}, in workspace ${plan.workspace})`;
  audit(tx, user, { action: "policy.override", subject: plan.id, pool: plan.workspacePool, detail });
}

export function hasMandatoryPolicy({ policies }: PlanRow): boolean {
  return policies.some(({ advisory }) => !advisory);
}

/** Explains why an apply that was admitted must not start after all. `verifiesPlan` is from its spec. */
export function explainLatePolicy(plan: PlanRow, verifiesPlan: boolean): string | undefined {
  const unmet = listUnmetPolicies(plan).find(({ revision }) => !plan.policyOverride?.revisions.includes(revision));
  const late = verifiesPlan ? unmet : plan.policies.find(({ advisory }) => !advisory);
  return late && `policy ${late.name} has been set since plan ${plan.id} was approved; see: muster tf show ${plan.id}`;
}
