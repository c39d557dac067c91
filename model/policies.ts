import type { Policy } from "../proto/gen/muster/v1/policy_service_pb.js";
import { PolicyOutcome, type PolicyResult } from "../proto/gen/muster/v1/terraform_service_pb.js";

type Verdict = Pick<PolicyResult, "advisory" | "outcome">;

/** The rules, and the data that they can read. */
export const POLICY_FILE = /\.(rego|json|yaml|yml)$/;

const OUTCOMES: Record<PolicyOutcome, string> = {
  [PolicyOutcome.UNSPECIFIED]: "unknown",
  [PolicyOutcome.PENDING]: "pending",
  [PolicyOutcome.PASSED]: "passed",
  [PolicyOutcome.FAILED]: "failed",
  [PolicyOutcome.ERROR]: "could not run",
};

export function isBlocking({ advisory, outcome }: Verdict): boolean {
  return !advisory && outcome !== PolicyOutcome.PASSED;
}

export function isPending({ outcome }: Verdict): boolean {
  return outcome === PolicyOutcome.PENDING;
}

export function describePolicyResult({ advisory, outcome }: Verdict): string {
  return OUTCOMES[outcome] + (advisory ? " (advisory)" : "");
}

/** Lists a result's messages as its reader may see them, each with a word for its kind. */
export function listPolicyMessages({ outcome, messages, omittedMessages }: PolicyResult) {
  const failure = outcome === PolicyOutcome.ERROR ? "error" : "deny";
  const listed = messages.map(({ warning, text, detail }) => ({
    kind: warning ? "warn" : failure,
    text: detail || text,
  }));
  return omittedMessages > 0 ? [...listed, { kind: "and", text: `${omittedMessages} more` }] : listed;
}

/** Writes results as lines of plain text, which may still hold control characters. */
export function formatPolicyResults(results: PolicyResult[]): string[] {
  return results.flatMap((result) => [
    `policy ${result.policy}: ${describePolicyResult(result)}`,
    ...listPolicyMessages(result).flatMap(({ kind, text }) =>
      text.split("\n").map((line, index) => `  ${(index === 0 ? kind : "").padEnd(kind.length)}  ${line}`),
    ),
  ]);
}

export function describePolicyReach({ pool, workspaces }: Pick<Policy, "pool" | "workspaces">): string {
  return `${workspaces.join(", ")} in ${pool ? `pool ${pool}` : "every pool"}`;
}
