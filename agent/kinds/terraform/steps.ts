import { join, relative } from "node:path";
import type { EngineProgram } from "../../engines/engines.js";
import type { JobContext } from "../common/kind.js";
import { buildVerifyStep } from "./apply/checked-plan.js";
import { wrapInAlias } from "./common/alias.js";
import { getTerraformSpec } from "./common/job.js";
import { PLAN, PLAN_JSON } from "./common/layout.js";
import { buildShellCommand } from "./common/shell.js";
import type { BundleManifest } from "./plan/bundle.js";
import type { BackendArguments } from "./values/backend-arguments.js";
import type { VariableArguments } from "./values/variables.js";

/** The engine, root module and arguments that all of a job's steps share. */
export interface EngineInvocation {
  engine: EngineProgram;
  root: string;
  variables: VariableArguments;
  backend: BackendArguments;
}

const UNATTENDED = ["-input=false", "-no-color"];
// Terraform's init ignores SIGINT during a download, and has no work to save, so it is killed before the grace period
// ends.
const KILLED_SOON_AFTER_SIGINT = `trap 'command -p sleep 2; kill -KILL 0' INT; "$@" & wait $!`;

export function buildPlanSteps(context: JobContext, invocation: EngineInvocation): string[][] {
  const { engine, root } = invocation;
  const { destroy, refreshOnly, skipRefresh, targets, replace } = getTerraformSpec(context.spec).options;
  const plan = relative(root, PLAN);
  const variables = invocation.variables.listArguments("plan");
  const choices = [
    ...(destroy ? ["-destroy"] : []),
    ...(refreshOnly ? ["-refresh-only"] : []),
    ...(skipRefresh ? ["-refresh=false"] : []),
    ...repeatFlag("target", targets),
    ...repeatFlag("replace", replace),
  ];
  return [
    wrapInAlias(context, buildInitCommand(invocation)),
    wrapInAlias(context, [engine.path, "plan", ...UNATTENDED, `-out=${plan}`, ...variables, ...choices], {
      kind: "chosen",
    }),
    wrapInAlias(context, buildShowCommand(invocation), { output: relative(root, PLAN_JSON) }),
  ];
}

export function buildApplySteps(
  context: JobContext,
  invocation: EngineInvocation,
  manifest: BundleManifest,
  shownMarker: string | undefined,
): string[][] {
  const { engine, root } = invocation;
  const variables = invocation.variables.listArguments("apply");
  const alias = { kind: manifest.usesWorkspacePath ? "workspace" : "plan", needed: manifest.holdsAlias } as const;
  // The path is absolute, since the plan's bundle may have made the root module a link.
  const show = wrapInAlias(context, buildShowCommand(invocation), {
    ...alias,
    output: join(context.folder, PLAN_JSON),
  });
  return [
    wrapInAlias(context, [...buildInitCommand(invocation), "-lockfile=readonly"], alias),
    ...(shownMarker ? [show, buildVerifyStep(context, shownMarker)] : []),
    wrapInAlias(context, [engine.path, "apply", ...UNATTENDED, ...variables, relative(root, PLAN)], alias),
  ];
}

function buildShowCommand({ engine, root, variables }: EngineInvocation): string[] {
  return [engine.path, "show", "-json", ...variables.listArguments("show"), relative(root, PLAN)];
}

function buildInitCommand({ engine, variables, backend }: EngineInvocation): string[] {
  const given = [...backend.arguments, ...variables.listArguments("init")];
  return buildShellCommand(KILLED_SOON_AFTER_SIGINT, [engine.path, "init", ...UNATTENDED, ...given]);
}

function repeatFlag(name: string, values: string[]): string[] {
  return values.map((value) => `-${name}=${value}`);
}
