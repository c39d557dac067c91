import { truncate } from "../../model/text.js";
import { type ListedVariable, listInheritedVariables, listVariables } from "../../model/variable-sets.js";
import type { Workspace } from "../../proto/gen/muster/v1/terraform_service_pb.js";
import { VariableSetSchema } from "../../proto/gen/muster/v1/variable_set_service_pb.js";
import { formatAgo, formatTimestamp } from "./cells.js";
import { type Columns, formatTable, type ResourceView } from "./print.js";

const MAX_VALUE_LENGTH = 200;
const MAX_LIST_LENGTH = 40;

const VARIABLE_COLUMNS: Columns<ListedVariable> = {
  NAME: ({ name }) => name,
  KIND: ({ kind }) => kind,
  VALUE: ({ value }) => truncate(value, MAX_VALUE_LENGTH),
};

export const VARIABLE_SET: ResourceView<typeof VariableSetSchema> = {
  schema: VariableSetSchema,
  none: "there are no variable sets; make one with: muster tf varset create NAME --workspace PATTERN --var NAME=VALUE",
  columns: {
    NAME: (set) => set.name,
    POOL: (set) => set.pool,
    VARIABLES: ({ values }) => listVariables(values).length,
    WORKSPACES: ({ workspacePatterns }) => truncate(workspacePatterns.join(", "), MAX_LIST_LENGTH),
    "USED BY": ({ usedBy }) => usedBy.length,
    CHANGED: ({ updatedAt }) => formatAgo(updatedAt),
  },
  fields: {
    Name: (set) => set.name,
    Pool: (set) => set.pool,
    Description: (set) => set.description,
    Workspaces: ({ workspacePatterns }) => workspacePatterns.join(", "),
    "Used by": ({ usedBy }) => usedBy.join(", ") || "no workspace",
    Changed: ({ updatedAt, updatedBy }) => `${formatTimestamp(updatedAt)} by ${updatedBy}`,
  },
  sections: ({ values }) => ({ Variables: formatTable(VARIABLE_COLUMNS, listVariables(values)) }),
};

export function formatInheritedVariables(workspace: Workspace): string[] {
  const variables = listInheritedVariables(workspace);
  return formatTable<(typeof variables)[number]>(
    {
      SET: ({ set }) => set,
      ...VARIABLE_COLUMNS,
      VALUE: (variable) =>
        variable.isOverridden
          ? { text: "(the workspace overrides it)", colour: "dim" }
          : truncate(variable.value, MAX_VALUE_LENGTH),
    },
    variables,
  );
}
