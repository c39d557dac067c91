// A run has one policy check, for all of its policies. The engines wait for it after the plan, print its output, and
// fail unless it has passed.
import { formatPolicyResults, isBlocking, isPending } from "../../../../model/policies.js";
import { printable } from "../../../../model/text.js";
import { PolicyOutcome, type PolicyResult } from "../../../../proto/gen/muster/v1/terraform_service_pb.js";
import { readPolicyResults } from "../../policies/results.js";
import { listPolicyResults } from "../../terraform/describe/policies.js";
import { findPlan } from "../../terraform/plans/plans.js";
import type { PlanRow } from "../../terraform/store/plan-store.js";
import { type Answer, type Call, getUser } from "../protocol/call.js";
import { toAnswer } from "../protocol/documents.js";

const TYPE = "policy-checks";

export function linkToPolicyChecks(plan: PlanRow) {
  return { data: listPolicyResults(plan).length > 0 ? [{ type: TYPE, id: plan.id }] : [] };
}

export async function showPolicyCheck(call: Call): Promise<Answer> {
  const plan = await findCheckedPlan(call);
  const attributes = {
    scope: "workspace",
    status: toStatus(listPolicyResults(plan)),
    // The engines would override with no reason, and under -auto-approve without asking.
    actions: { "is-overridable": false },
    permissions: { "can-override": false },
  };
  return toAnswer({ type: TYPE, id: plan.id, attributes });
}

export async function readPolicyOutput(call: Call): Promise<Answer> {
  const plan = await findCheckedPlan(call);
  const results = await readPolicyResults(call.context, plan, getUser(call));
  const override = `An admin can apply it with: muster tf apply --plan ${plan.id} --override-policy REASON`;
  const lines = [...formatPolicyResults(results), ...(results.some(isBlocking) ? ["", override] : [])];
  const text = Buffer.from(lines.map((line) => `${printable(line)}\n`).join(""));
  return { file: { type: "text/plain", size: text.length, content: [text] } };
}

function findCheckedPlan(call: Call): Promise<PlanRow> {
  return findPlan(call.context.db, getUser(call), call.params.id ?? "");
}

function toStatus(results: PolicyResult[]): string {
  if (results.some(isPending)) return "queued";
  const blocking = results.filter(isBlocking);
  if (blocking.length === 0) return "passed";
  return blocking.some(({ outcome }) => outcome === PolicyOutcome.FAILED) ? "hard_failed" : "errored";
}
