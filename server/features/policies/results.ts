import { create } from "@bufbuild/protobuf";
import { isPending } from "../../../model/policies.js";
import { type Plan, type PolicyResult, PolicyResultSchema } from "../../../proto/gen/muster/v1/terraform_service_pb.js";
import type { User } from "../../base/access/callers.js";
import { hasRole } from "../../base/access/rights.js";
import { type Cipher, createCipherSource } from "../../base/secrets/cipher.js";
import type { Context } from "../../core/state/context.js";
import { isOwnPlan } from "../terraform/describe/plan.js";
import { listPolicyResults } from "../terraform/describe/policies.js";
import { findPlan, getPlan, getPlanPlace } from "../terraform/plans/plans.js";
import type { PlanRow } from "../terraform/store/plan-store.js";
import { selectMessages } from "./store.js";

export interface Report {
  messages: { warning: boolean; text: string; detail?: string }[];
  omittedMessages: number;
}

export function sealReport(cipher: Cipher, planId: string, policy: string, report: Report): Buffer {
  return cipher.seal(Buffer.from(JSON.stringify(report)), buildLabel(planId, policy));
}

/** Adds to a plan the messages of the results that it has. */
export async function getPlanWithMessages(context: Context, user: User, id: string): Promise<Plan> {
  const plan = await getPlan(context, user, id);
  if (plan.policies.length === 0) return plan;
  const row = await findPlan(context.db, user, id);
  return { ...plan, policies: await addMessages(context, row, plan.policies, user) };
}

/** Without a reader, the messages are those that anyone who can see the plan may read. */
export async function readPolicyResults(context: Context, plan: PlanRow, reader?: User): Promise<PolicyResult[]> {
  const results = listPolicyResults(plan);
  return results.length > 0 ? addMessages(context, plan, results, reader) : [];
}

async function addMessages(context: Context, plan: PlanRow, results: PolicyResult[], reader: User | undefined) {
  const stored = await selectMessages(context.db, plan.id);
  const getCipher = createCipherSource(context, context.db);
  // These are the people who may read the plan's JSON.
  const seesDetails = reader && hasRole(reader, isOwnPlan(reader, plan) ? "planner" : "operator", getPlanPlace(plan));
  return Promise.all(
    results.map(async (result) => {
      const { policy, advisory, outcome } = result;
      const row = stored.find((check) => check.policy === policy);
      if (!row || isPending(result)) return result;
      const opened = (await getCipher()).open(row.messages, buildLabel(plan.id, policy));
      const report: Report = JSON.parse(opened.toString());
      const messages = report.messages.map(({ warning, text, detail }) => ({
        warning,
        text,
        detail: seesDetails ? detail : "",
      }));
      return create(PolicyResultSchema, {
        policy,
        advisory,
        outcome,
        messages,
        omittedMessages: report.omittedMessages,
      });
    }),
  );
}

function buildLabel(planId: string, policy: string): string {
  return `the messages of policy ${policy} on ${planId}`;
}
