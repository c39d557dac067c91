import type { SecretUse } from "../../proto/gen/muster/v1/job_pb.js";
import { createSecretUse, parseSecretUse } from "../readers/job-values.js";
import { parsePair } from "../readers/values.js";
import { findAudienceProblem, findVariableProblem } from "../secrets.js";
import { type JobDraft, option } from "./option.js";
import { text, type ValueType } from "./value-types.js";

export const SECRET: ValueType<SecretUse> = {
  ...text("[var=]name"),
  parse: parseSecretUse,
  listPairs: ({ variable, name }) => [[variable, name]],
};

export const SECRET_FILE: ValueType<SecretUse> = {
  ...text("var=name"),
  parse: (given) => createSecretUse(...parsePair(given, "VAR=NAME, where VAR gets the file's path"), true),
  listPairs: SECRET.listPairs,
};

export const IDENTITY: ValueType<Record<string, string>> = {
  ...text("var=audience"),
  parse(given) {
    const [variable, audience] = parsePair(given, "VAR=AUDIENCE, as in AWS_WEB_IDENTITY_TOKEN_FILE=sts.amazonaws.com");
    const problem = findVariableProblem(variable) ?? findAudienceProblem(audience);
    if (problem) throw new Error(problem);
    return { [variable]: audience };
  },
  listPairs: Object.entries,
};

export const SECRET_OPTIONS = [
  option({
    name: "secret",
    plural: "secrets",
    many: "map",
    help: "set a variable to a secret of the pool",
    type: SECRET,
    field: "secrets",
    set: addSecret,
  }),
  option({
    name: "secret-file",
    plural: "secret-files",
    many: "map",
    help: "set a variable to the path of a private file with a secret",
    type: SECRET_FILE,
    field: "secrets",
    set: addSecret,
  }),
  option({
    name: "identity",
    plural: "identities",
    many: "map",
    help: "set a variable to the path of a short-lived OIDC token",
    type: IDENTITY,
    field: "identities",
    set: ({ spec }, identity) => Object.assign(spec.identities, identity),
  }),
];

/** A job's own secret replaces the one that `defaults` give for the same variable. */
function addSecret({ spec }: JobDraft, use: SecretUse): void {
  spec.secrets = [
    ...spec.secrets.filter(({ variable, asFile }) => variable !== use.variable || asFile !== use.asFile),
    use,
  ];
}
