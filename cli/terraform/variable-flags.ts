// Applies the flags that workspaces and variable sets share.
import { create } from "@bufbuild/protobuf";
import type { Command } from "commander";
import type { Pair } from "../../model/readers/values.js";
import { quoted } from "../../model/text.js";
import type { JobSpec } from "../../proto/gen/muster/v1/job_pb.js";
import { type VariableValues, VariableValuesSchema } from "../../proto/gen/muster/v1/variable_set_service_pb.js";
import { isConnectionOption } from "../flags/remote.js";
import { UsageError } from "../terminal/failure.js";

export interface VariableFlags {
  var?: Pair[];
  hclVar?: Pair[];
  unsetVar?: string[];
  unsetEnv?: string[];
  unsetSecret?: string[];
  unsetIdentity?: string[];
}

/** The subcommand of `tf` whose settings are being changed. */
type Holder = "workspace" | "varset";

const NOUNS: Record<Holder, string> = { workspace: "workspace", varset: "variable set" };

export function requireSomethingToSet(holder: Holder, command: Command): void {
  const settingFlags = command.options.filter((flag) => !isConnectionOption(flag) && flag.long !== "--json");
  if (settingFlags.every((flag) => command.getOptionValue(flag.attributeName()) === undefined))
    throw new UsageError(`there is nothing to set; see: muster tf ${holder} set --help`);
}

/** `spec` carries the values of the flags that are shared with `run`. */
export function applyVariableFlags(holder: Holder, before: VariableValues, flags: VariableFlags, spec: JobSpec) {
  const byVariable = (uses: JobSpec["secrets"]) => Object.fromEntries(uses.map((use) => [use.variable, use]));
  const [texts, expressions] = [Object.fromEntries(flags.var ?? []), Object.fromEntries(flags.hclVar ?? [])];
  const twice = Object.keys(texts).find((name) => Object.hasOwn(expressions, name));
  if (twice !== undefined) throw new UsageError(`both --var and --hcl-var set ${quoted(twice)}; leave one out`);
  const earlier = before.hclVariables.filter((name) => !Object.hasOwn(texts, name) && !flags.unsetVar?.includes(name));
  return create(VariableValuesSchema, {
    variables: mergeMap(holder, "variable", before.variables, flags.unsetVar, { ...texts, ...expressions }),
    hclVariables: [...new Set([...earlier, ...Object.keys(expressions)])],
    env: mergeMap(holder, "environment variable", before.env, flags.unsetEnv, spec.env),
    secrets: Object.values(
      mergeMap(holder, "secret in variable", byVariable(before.secrets), flags.unsetSecret, byVariable(spec.secrets)),
    ),
    identities: mergeMap(holder, "identity", before.identities, flags.unsetIdentity, spec.identities),
  });
}

export function mergeMap<T>(
  holder: Holder,
  what: string,
  before: Record<string, T>,
  unset: string[] | undefined,
  added: Record<string, T>,
): Record<string, T> {
  const kept = mergeList(holder, what, Object.keys(before), unset);
  return { ...Object.fromEntries(Object.entries(before).filter(([name]) => kept.includes(name))), ...added };
}

export function mergeList(holder: Holder, what: string, before: string[], unset: string[] = [], added: string[] = []) {
  const missing = unset.find((name) => !before.includes(name));
  if (missing !== undefined)
    throw new UsageError(`the ${NOUNS[holder]} has no ${what} ${quoted(missing)}; see: muster tf ${holder} show`);
  return [...new Set([...before.filter((name) => !unset.includes(name)), ...added])];
}
