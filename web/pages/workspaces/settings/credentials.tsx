import { create } from "@bufbuild/protobuf";
import { findAudienceProblem, findSecretNameProblem, findVariableProblem } from "../../../../model/secrets.js";
import { SecretUseSchema } from "../../../../proto/gen/muster/v1/job_pb.js";
import { type Cell, RowsField } from "../../../components/rows-field.js";
import { hasRole } from "../../../data/rights.js";
import { defineList } from "./edits.js";
import { fromRecord, type Section, type SectionProps, toRecord } from "./section.js";

const DELIVERY: Cell = {
  label: "Form",
  options: [
    ["value", "As a value"],
    ["file", "As a file"],
  ],
};

const secrets = defineList({
  field: "secrets",
  noun: "the secret in",
  get: (settings) => settings.secrets.map(({ variable, name, asFile }) => [variable, name, asFile ? "file" : "value"]),
  set(settings, rows) {
    settings.secrets = rows.map(([variable, name = "", form]) => {
      const earlier = settings.secrets.find((use) => use.variable === variable) ?? create(SecretUseSchema);
      return { ...earlier, variable, name: name.trim(), asFile: form === "file" };
    });
  },
  findProblem: ([variable, name = ""]) => findVariableProblem(variable) ?? findSecretNameProblem(name.trim()),
});

const identities = defineList({
  field: "identities",
  noun: "the identity in",
  get: (settings) => fromRecord(settings.identities),
  set: (settings, rows) => Object.assign(settings, { identities: toRecord(rows) }),
  findProblem: ([variable, audience = ""]) => findVariableProblem(variable) ?? findAudienceProblem(audience),
});

export const CREDENTIALS: Section = { title: "Credentials", Fields, settings: [secrets, identities] };

function Fields({ name, initial }: SectionProps) {
  const mayGive = name === undefined || hasRole("operator", { pool: initial.pool });
  const limit = mayGive ? "" : " Only an operator of the whole pool can add one.";
  return (
    <>
      <RowsField
        legend="Secrets"
        name={secrets.field}
        noun="secret"
        hint={`A variable, and the secret of the pool that it gets.${limit}`}
        cells={[{ label: "Variable" }, { label: "Name", placeholder: "Secret's name", isFixed: !mayGive }, DELIVERY]}
        initial={secrets.get(initial)}
        mayAdd={mayGive}
      />
      <RowsField
        legend="Identities"
        name={identities.field}
        noun="identity"
        hint={`A variable, and the audience of the OIDC token whose path it gets, such as sts.amazonaws.com.${limit}`}
        cells={[{ label: "Variable" }, { label: "Audience", isFixed: !mayGive }]}
        initial={identities.get(initial)}
        mayAdd={mayGive}
      />
    </>
  );
}
