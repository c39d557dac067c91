import { describePolicyResult, isBlocking, isPending, listPolicyMessages } from "../../model/policies.js";
import { type Policy, PolicySchema } from "../../proto/gen/muster/v1/policy_service_pb.js";
import { PolicyOutcome, type PolicyResult } from "../../proto/gen/muster/v1/terraform_service_pb.js";
import { formatAgo } from "./cells.js";
import { type Cell, type Columns, formatTable, type ResourceView } from "./print.js";

const COLUMNS: Columns<Policy> = {
  NAME: (policy) => policy.name,
  LEVEL: (policy) => (policy.advisory ? "advisory" : "mandatory"),
  POOL: (policy) => policy.pool || "(all)",
  WORKSPACES: (policy) => policy.workspaces.join(", "),
  FILES: (policy) => policy.files.length,
  SET: (policy) => formatAgo(policy.updatedAt),
  BY: (policy) => policy.updatedBy,
};

export const POLICY: ResourceView<typeof PolicySchema> = {
  schema: PolicySchema,
  none: "there are no policies; add one with: muster tf policy set NAME DIR --workspace '*'",
  columns: COLUMNS,
  fields: COLUMNS,
};

/** Makes a table with a row for each line of each message. */
export function tabulatePolicyResults(results: PolicyResult[]): string[] {
  const rows = results.flatMap((result) => {
    const [first, ...rest] = listPolicyMessages(result).flatMap(({ kind, text }) => `${kind}: ${text}`.split("\n"));
    return [[result.policy, outcomeCell(result), first], ...rest.map((line) => ["", "", line])];
  });
  return formatTable<Cell[]>({ POLICY: (row) => row[0], RESULT: (row) => row[1], MESSAGE: (row) => row[2] }, rows);
}

function outcomeCell(result: PolicyResult): Cell {
  const text = describePolicyResult(result);
  if (isPending(result)) return { text, colour: "cyan" };
  if (result.outcome === PolicyOutcome.PASSED) return { text, colour: "green" };
  return { text, colour: isBlocking(result) ? "red" : "yellow" };
}
