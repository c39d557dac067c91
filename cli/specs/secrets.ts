import { create } from "@bufbuild/protobuf";
import { audienceProblem, secretNameProblem, variableProblem } from "../../model/secrets.js";
import { type SecretUse, SecretUseSchema } from "../../proto/gen/muster/v1/job_pb.js";
import { type Kind, text } from "./kinds.js";
import { type JobInMaking, option } from "./option.js";

export const SECRET: Kind<SecretUse> = {
  ...text("[var=]name"),
  parse(given) {
    if (given.includes("=")) return useOf(pairOf(given, "[VAR=]NAME"), false);
    // A shell would drop such a variable without a word.
    if (!secretNameProblem(given) && !/^[A-Za-z_]\w*$/.test(given))
      throw new Error(`expected a variable for it, as in VAR=${given}`);
    return useOf([given, given], false);
  },
};

export const SECRET_FILE: Kind<SecretUse> = {
  ...text("var=name"),
  parse: (given) => useOf(pairOf(given, "VAR=NAME, where VAR gets the file's path"), true),
};

export const IDENTITY: Kind<Record<string, string>> = {
  ...text("var=audience"),
  parse(given) {
    const [variable, audience] = pairOf(given, "VAR=AUDIENCE, as in AWS_WEB_IDENTITY_TOKEN_FILE=sts.amazonaws.com");
    refuse(variableProblem(variable) ?? audienceProblem(audience));
    return { [variable]: audience };
  },
};

export const SECRET_OPTIONS = [
  option({
    name: "secret",
    plural: "secrets",
    many: "map",
    help: "set a variable to a secret of the pool",
    kind: SECRET,
    set: addSecret,
  }),
  option({
    name: "secret-file",
    plural: "secret-files",
    many: "map",
    help: "set a variable to the path of a private file with a secret",
    kind: SECRET_FILE,
    set: addSecret,
  }),
  option({
    name: "identity",
    plural: "identities",
    many: "map",
    help: "set a variable to the path of a short-lived OIDC token",
    kind: IDENTITY,
    set: ({ spec }, identity) => Object.assign(spec.identities, identity),
  }),
];

/** As with any variable, the last value counts. */
function addSecret({ spec }: JobInMaking, use: SecretUse): void {
  spec.secrets = [
    ...spec.secrets.filter(({ variable, asFile }) => variable !== use.variable || asFile !== use.asFile),
    use,
  ];
}

function useOf([variable, name]: [string, string], asFile: boolean): SecretUse {
  refuse(secretNameProblem(name) ?? variableProblem(variable));
  return create(SecretUseSchema, { variable, name, asFile });
}

function pairOf(given: string, expected: string): [string, string] {
  const [, variable, value] = /^([^=]+)=(.+)$/s.exec(given) ?? [];
  if (variable === undefined || value === undefined) throw new Error(`expected ${expected}`);
  return [variable, value];
}

function refuse(problem: string | undefined): void {
  if (problem) throw new Error(problem);
}
