import { join, relative } from "node:path";
import { Constraint } from "../../engines/constraint.js";
import type { Program } from "../../engines/engines.js";
import type { Site } from "../kind.js";
import { underAlias } from "./alias.js";
import { askedOf } from "./job.js";
import { CONFIG, DATA_DIR, PLAN, PLAN_JSON, STATE } from "./layout.js";
import { shell } from "./shell.js";

const UNATTENDED = ["-input=false", "-no-color"];
// From these on, an apply must be given its ephemeral variables again. Before, it refuses any variable.
const VARIABLES_AT_APPLY = { terraform: new Constraint(">= 1.10"), tofu: new Constraint(">= 1.11") };
// Terraform's init does not heed SIGINT in a download, and has changed nothing that is worth the long grace.
const KILLED_SOON_AFTER_SIGINT = `trap 'command -p sleep 2; kill -KILL 0' INT; "$@" & wait $!`;

export function planSteps(site: Site, engine: Program, root: string): string[][] {
  const { destroy, targets, replace } = askedOf(site.spec).options;
  const plan = relative(root, PLAN);
  const variables = variableFlags(site, root);
  const choices = [...(destroy ? ["-destroy"] : []), ...flags("target", targets), ...flags("replace", replace)];
  const show = ["show", "-json", ...(readsVariablesEarly(engine) ? variables : []), plan];
  return [
    underAlias(site, root, initCommand(site, engine, root)),
    underAlias(site, root, [engine.path, "plan", ...UNATTENDED, `-out=${plan}`, ...variables, ...choices]),
    underAlias(site, root, [engine.path, ...show], { output: relative(root, PLAN_JSON) }),
  ];
}

export function applySteps(site: Site, engine: Program, root: string, needsAlias: boolean): string[][] {
  const variables = VARIABLES_AT_APPLY[engine.name].allows(engine.version) ? variableFlags(site, root) : [];
  return [
    [...initCommand(site, engine, root), "-lockfile=readonly"],
    [engine.path, "apply", ...UNATTENDED, ...variables, relative(root, PLAN)],
  ].map((argv) => underAlias(site, root, argv, { needed: needsAlias }));
}

export function engineEnvironment({ spec }: Site): Record<string, string> {
  const { engine, options } = askedOf(spec);
  return {
    // Unlike -var, these rank below every file, and need not be declared.
    ...Object.fromEntries(Object.entries(engine.variables).map(([name, value]) => [`TF_VAR_${name}`, value])),
    TF_IN_AUTOMATION: "1",
    TF_INPUT: "0",
    CHECKPOINT_DISABLE: "1",
    TF_DATA_DIR: DATA_DIR,
    // Any other workspace's state would go to another file.
    ...(!options.ownBackend && { TF_WORKSPACE: "default" }),
  };
}

function initCommand(site: Site, engine: Program, root: string): string[] {
  const { engine: settings, options } = askedOf(site.spec);
  // No backend but the local one takes both, so an override file cannot put another in its place.
  const local = { path: relative(root, STATE), workspace_dir: relative(root, `${STATE}.d`) };
  const backend = flags("backend-config", pairs(options.ownBackend ? settings.backendConfig : local));
  const variables = readsVariablesEarly(engine) ? variableFlags(site, root) : [];
  return shell(KILLED_SOON_AFTER_SIGINT, [engine.path, "init", ...UNATTENDED, ...backend, ...variables]);
}

/** They may name a module's source or a backend's settings there. */
function readsVariablesEarly({ name, version }: Program): boolean {
  return name === "tofu" && new Constraint(">= 1.8").allows(version);
}

/** A later one outranks an earlier one. */
function variableFlags({ spec }: Site, root: string): string[] {
  const { varFiles, variables } = askedOf(spec).options;
  const files = varFiles.map((file) => relative(root, join(CONFIG, file)));
  return [...flags("var-file", files), ...flags("var", pairs(variables))];
}

function pairs(values: Record<string, string>): string[] {
  return Object.entries(values).map((entry) => entry.join("="));
}

function flags(name: string, values: string[]): string[] {
  return values.map((value) => `-${name}=${value}`);
}
