import type { ComponentChildren } from "preact";
import { printable, truncate } from "../../model/text.js";
import type { ListedVariable } from "../../model/variable-sets.js";
import { NameCell, Table } from "./table.js";

const MAX_VALUE_LENGTH = 200;
const HIDDEN_KINDS: ListedVariable["kind"][] = ["variable", "HCL variable", "environment"];

type Variable = ListedVariable & { set?: string; isOverridden?: boolean };

interface VariableTableProps {
  variables: Variable[];
  /** Whether the server has sent the values, as it does to operators. */
  hasValues: boolean;
  renderSet?: (name: string) => ComponentChildren;
  empty?: ComponentChildren;
}

export function VariableTable({ variables, hasValues, renderSet, empty }: VariableTableProps) {
  const renderValue = ({ kind, value, isOverridden }: Variable) => {
    if (isOverridden) return <span class="muted">The workspace overrides it</span>;
    if (!hasValues && HIDDEN_KINDS.includes(kind)) return <span class="muted">For operators</span>;
    return <code>{printable(truncate(value, MAX_VALUE_LENGTH))}</code>;
  };
  return (
    <Table
      rows={variables}
      getKey={({ set, kind, name }) => `${set} ${kind} ${name}`}
      empty={empty}
      columns={[
        { title: "Variable", kind: "main", cell: ({ name, kind }) => <NameCell name={name}>{kind}</NameCell> },
        { title: "Value", kind: "text", cell: renderValue },
        renderSet !== undefined && { title: "Set", cell: ({ set = "" }) => renderSet(set) },
      ]}
    />
  );
}
