import { listInheritedVariables } from "../../../model/variable-sets.js";
import type { Workspace } from "../../../proto/gen/muster/v1/terraform_service_pb.js";
import { Card } from "../../components/page.js";
import { VariableTable } from "../../components/variable-table.js";
import { hasRole } from "../../data/rights.js";

/** Shown only for a workspace that a variable set matches. */
export function InheritedVariables({ workspace }: { workspace: Workspace }) {
  const variables = listInheritedVariables(workspace);
  if (variables.length === 0) return null;
  const pool = workspace.settings?.pool ?? "";
  return (
    <Card title="From variable sets" flush>
      <VariableTable
        variables={variables}
        hasValues={hasRole("operator", { pool, workspace: workspace.name })}
        renderSet={(name) => (hasRole("viewer", { pool }) ? <a href={`variable-sets/${name}`}>{name}</a> : name)}
      />
    </Card>
  );
}
