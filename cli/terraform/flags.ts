import { create } from "@bufbuild/protobuf";
import { Command, Option } from "commander";
import { type Pair, parsePair } from "../../model/readers/values.js";
import { type JobSpec, JobSpecSchema } from "../../proto/gen/muster/v1/job_pb.js";
import { readFlag } from "../flags/settings.js";
import { distinctPairs, listed, nonEmpty, type Parser } from "../flags/values.js";
import { addJobFlags, buildJobFromFlags } from "../specs/flags.js";
import { UsageError } from "../terminal/failure.js";

export interface PlanFlags {
  var?: Pair[];
  varFile?: string[];
  destroy?: boolean;
  refreshOnly?: boolean;
  skipRefresh?: boolean;
  target?: string[];
  replace?: string[];
  include?: string[];
  acceptNewPath?: boolean;
}

/** The flags of `run` that a plan takes too. */
export const PLAN_JOB_FLAGS = ["name", "timeout", "queue-timeout", "priority", "require", "resource"];

export function repeatablePair(flags: string, help: string): Option {
  return new Option(flags, `${help}; may be repeated`).argParser(distinctPairs((text) => [parsePair(text)]));
}

/** Values are not split at commas, which occur in addresses and file names. */
export function repeatable<T>(flags: string, help: string, parse: Parser<T>): Option {
  const collect = (text: string, before: T[] = []) => [...before, parse(text)];
  return new Option(flags, `${help}; may be repeated`).argParser(collect);
}

function buildPlanFlags(): Option[] {
  return [
    repeatablePair("--var <name=value>", "set a variable as the engine's -var does, over any from a file"),
    repeatable("--var-file <file>", "set the variables of a .tfvars or .json file, or - for stdin", nonEmpty),
    new Option("--destroy", "plan to destroy all that is in the state"),
    new Option("--refresh-only", "plan only to record in the state what has changed outside the engine"),
    new Option("--skip-refresh", "plan from the state alone, as the engine's -refresh=false does"),
    repeatable("--target <address>", "plan only this resource or module, and what it depends on", nonEmpty),
    repeatable("--replace <address>", "plan to replace this resource", nonEmpty),
    repeatable("--include <path>", "also send this file or folder, which is ignored or has a computed path", nonEmpty),
    new Option("--accept-new-path", "plan to change what holds the absolute path that the configuration had elsewhere"),
  ];
}

/** Returns the first plan flag that was given, so that a command that makes no plan can refuse it. */
export function findGivenPlanFlag(command: Command): string | undefined {
  return buildPlanFlags().find((flag) => command.getOptionValue(flag.attributeName()) !== undefined)?.long;
}

export function addPlanFlags(command: Command, except: string[] = []): Command {
  for (const flag of buildPlanFlags()) if (!except.includes(flag.name())) command.addOption(flag.helpGroup("Plan:"));
  return command;
}

/** Adds the flags by which a workspace or a variable set is given variables, and the named flags of `run`. */
export function addVariableFlags(command: Command, heading: string, jobFlags: string[]): Command {
  const flags = [
    repeatablePair("--var <name=value>", "set a Terraform variable, as the engine's -var does"),
    repeatablePair("--hcl-var <name=expression>", "set a variable to an HCL expression, whatever its declared type"),
  ];
  for (const flag of flags) command.addOption(flag.helpGroup(heading));
  return addSelectedJobFlags(command, [...jobFlags, "env", "env-file", "secret", "secret-file", "identity"], heading);
}

/** Adds the flags that take those variables away again, and others like them. */
export function addUnsetVariableFlags(command: Command, others: Record<string, string> = {}): void {
  const all = {
    "--unset-var <name>": "forget a variable",
    "--unset-env <name>": "forget an environment variable",
    "--unset-secret <variable>": "forget the secret, or secret file, of a variable",
    "--unset-identity <variable>": "forget an identity",
    ...others,
  };
  for (const [flags, help] of Object.entries(all)) command.option(flags, `${help}; may be repeated`, listed(nonEmpty));
}

/** Adds the named flags of `run` to another command. `specFromFlags` reads them. */
export function addSelectedJobFlags(command: Command, names: string[], heading: string): Command {
  for (const flag of addJobFlags(new Command()).options)
    if (names.includes(flag.name())) command.addOption(flag.helpGroup(heading));
  return command;
}

export async function specFromFlags(command: Command): Promise<JobSpec> {
  return create(JobSpecSchema, (await buildJobFromFlags(command, [])).spec);
}

export function workspaceFlag(help = "the workspace [MUSTER_WORKSPACE]"): Option {
  return new Option("-w, --workspace <name>", help).argParser(nonEmpty);
}

export function readWorkspaceName(command: Command): string {
  const name = readFlag(command, "workspace") ?? process.env.MUSTER_WORKSPACE;
  if (!name) throw new UsageError("no workspace is named; add --workspace NAME, or set MUSTER_WORKSPACE");
  return name;
}
