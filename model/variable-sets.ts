// How variable sets combine with a workspace's own settings. The server, the CLI and the dashboard all go by this.
import { create } from "@bufbuild/protobuf";
import { EngineSettingsSchema } from "../proto/gen/muster/v1/job_pb.js";
import {
  type Workspace,
  type WorkspaceSettings,
  WorkspaceSettingsSchema,
} from "../proto/gen/muster/v1/terraform_service_pb.js";
import {
  type VariableSet,
  type VariableValues,
  VariableValuesSchema,
} from "../proto/gen/muster/v1/variable_set_service_pb.js";
import { matchesPattern } from "./rights.js";

/** One variable of a set, for display. A secret's value is its name, and an identity's is its audience. */
export interface ListedVariable {
  name: string;
  kind: "variable" | "HCL variable" | "environment" | "secret" | "secret file" | "identity";
  value: string;
  /** Its name in the environment, by which two variables are the same however each is given. */
  key: string;
}

const PREFIX = "TF_VAR_";

export function coversWorkspace(patterns: string[], workspace: string): boolean {
  return patterns.some((pattern) => matchesPattern(pattern, workspace));
}

export function listVariables(values = create(VariableValuesSchema)): ListedVariable[] {
  const { variables, hclVariables, env, secrets, identities } = values;
  const inEnvironment = (kind: ListedVariable["kind"], name: string, value: string) => ({
    name,
    kind,
    value,
    key: name,
  });
  const all: ListedVariable[] = [
    ...Object.entries(variables).map(
      ([name, value]): ListedVariable => ({
        name,
        kind: hclVariables.includes(name) ? "HCL variable" : "variable",
        value,
        key: PREFIX + name,
      }),
    ),
    ...Object.entries(env).map(([name, value]) => inEnvironment("environment", name, value)),
    ...secrets.map(({ variable, name, asFile }) => inEnvironment(asFile ? "secret file" : "secret", variable, name)),
    ...Object.entries(identities).map(([name, audience]) => inEnvironment("identity", name, audience)),
  ];
  return all.sort((a, b) => a.name.localeCompare(b.name, "en"));
}

/** Lists what a workspace's sets offer it, and which of that it overrides. */
export function listInheritedVariables({ settings, variableSets }: Workspace) {
  const own = listKeys(settings && pickValues(settings));
  return variableSets.flatMap(({ name: set, values }) =>
    listVariables(values).map((variable) => ({ ...variable, set, isOverridden: own.has(variable.key) })),
  );
}

/** Returns the settings that a workspace's plans get: its own, and each variable of its sets that it does not set. */
export function inheritVariables(settings: WorkspaceSettings, sets: VariableSet[]): WorkspaceSettings {
  return sets.reduce((merged, { values }) => (values ? addMissing(merged, values) : merged), settings);
}

/** The same for a workspace that `GetWorkspace` has returned. */
export function getPlanSettings({ settings, variableSets }: Workspace): WorkspaceSettings | undefined {
  return settings && inheritVariables(settings, variableSets);
}

/** Explains why one workspace cannot have all these sets, if it cannot. */
export function findSetConflict(workspace: string, sets: VariableSet[]): string | undefined {
  const givers = new Map<string, string>();
  for (const set of sets) {
    for (const { key, name } of listVariables(set.values)) {
      const other = givers.get(key) ?? set.name;
      if (other !== set.name) {
        const remedy = "take it out of one, or narrow the patterns of one";
        return `variable sets ${other} and ${set.name} would both give workspace ${workspace} the variable ${name}; ${remedy}`;
      }
      givers.set(key, set.name);
    }
  }
  return undefined;
}

/** With `pickValues`, this lets whatever checks or edits a workspace's variables do the same for a set's. */
export function toSettings(values = create(VariableValuesSchema)): WorkspaceSettings {
  const { variables, hclVariables, env, secrets, identities } = values;
  return create(WorkspaceSettingsSchema, { env, secrets, identities, engine: { variables, hclVariables } });
}

export function pickValues({ engine, env, secrets, identities }: WorkspaceSettings): VariableValues {
  const { variables, hclVariables } = engine ?? {};
  return create(VariableValuesSchema, { variables, hclVariables, env, secrets, identities });
}

function listKeys(values: VariableValues | undefined): Set<string> {
  return new Set(listVariables(values).map(({ key }) => key));
}

function addMissing(settings: WorkspaceSettings, values: VariableValues): WorkspaceSettings {
  const taken = listKeys(pickValues(settings));
  const pickFree = (map: Record<string, string>, prefix = "") =>
    Object.fromEntries(Object.entries(map).filter(([name]) => !taken.has(prefix + name)));
  const engine = settings.engine ?? create(EngineSettingsSchema);
  return {
    ...settings,
    engine: {
      ...engine,
      variables: { ...engine.variables, ...pickFree(values.variables, PREFIX) },
      hclVariables: [...engine.hclVariables, ...values.hclVariables.filter((name) => !taken.has(PREFIX + name))],
    },
    env: { ...settings.env, ...pickFree(values.env) },
    secrets: [...settings.secrets, ...values.secrets.filter(({ variable }) => !taken.has(variable))],
    identities: { ...settings.identities, ...pickFree(values.identities) },
  };
}
