import { type Cell, RowsField } from "../../../components/rows-field.js";
import { defineList } from "./edits.js";
import { ensureEngine, fromRecord, type Section, type SectionProps, toRecord } from "./section.js";

export const NAME_AND_VALUE: Cell[] = [{ label: "Name" }, { label: "Value", isMultiline: true }];

const SYNTAX: Cell = {
  label: "Syntax",
  options: [
    ["text", "Text"],
    ["hcl", "HCL"],
  ],
};

const variables = defineList({
  field: "variables",
  noun: "the variable",
  get: ({ engine }) =>
    fromRecord(engine?.variables).map((row) => [...row, engine?.hclVariables.includes(row[0]) ? "hcl" : "text"]),
  set(settings, rows) {
    const engine = ensureEngine(settings);
    const expressions = rows.filter(([, , syntax]) => syntax === "hcl").map(([name]) => name);
    engine.variables = toRecord(rows);
    engine.hclVariables = [
      ...new Set([...engine.hclVariables.filter((name) => expressions.includes(name)), ...expressions]),
    ];
  },
});

const environment = defineList({
  field: "env",
  noun: "the environment variable",
  get: ({ env }) => fromRecord(env),
  set: (settings, rows) => Object.assign(settings, { env: toRecord(rows) }),
});

export const VARIABLES: Section = { title: "Variables", Fields, settings: [variables, environment] };

function Fields({ initial }: SectionProps) {
  return (
    <>
      <RowsField
        legend="Terraform variables"
        name={variables.field}
        noun="variable"
        hint="Text is read as by -var, and HCL as an expression. The workspace's operators can read these values."
        cells={[...NAME_AND_VALUE, SYNTAX]}
        initial={variables.get(initial)}
      />
      <RowsField
        legend="Environment"
        name={environment.field}
        noun="environment variable"
        cells={NAME_AND_VALUE}
        initial={environment.get(initial)}
      />
    </>
  );
}
