import type { Command } from "commander";
import { addConnectionOptions, addRemoteCommand } from "../flags/remote.js";
import { acceptShortIds } from "../flags/short-ids.js";
import { integer, listed, nonEmpty } from "../flags/values.js";
import { addPlanFlags, addSelectedJobFlags, PLAN_JOB_FLAGS, workspaceFlag } from "../terraform/flags.js";
import { addPolicyCommands } from "./tf-policy.js";
import { addVariableSetCommands } from "./tf-varset.js";
import { addWorkspaceCommands } from "./tf-workspace.js";

// These modules are loaded on demand, so that they slow down the start of no other command.
const loadRuns = () => import("../terraform/runs.js");
const loadHistory = () => import("../terraform/history.js");
const loadState = () => import("../terraform/state.js");

const FROM_REPO = [
  "--from-repo",
  "plan the branch that the workspace follows, as it is now, and send nothing",
] as const;
const NOT_FOR_DESTROY = ["destroy", "refresh-only", "replace"];

export function addTerraformCommands(program: Command): void {
  const tf = program.command("tf").description("Plan and apply Terraform and OpenTofu on agents.");
  acceptShortIds(tf, "job");
  addWorkspaceCommands(tf);
  addPolicyCommands(tf);
  addVariableSetCommands(tf);

  addPlanningCommand(
    tf,
    "plan [dir]",
    "Send a configuration, plan it on an agent, and follow that. Ctrl-C cancels, twice forces.",
  )
    .option(...FROM_REPO)
    .option("--detailed-exitcode", "exit with 2 if there are changes")
    .action(async (folder, options, command) => (await loadRuns()).plan(folder, options, command));

  addPlanningCommand(tf, "apply [dir]", "Apply a saved plan, or else plan, ask and apply.")
    .option(...FROM_REPO)
    .option("--plan <id>", "apply exactly this plan, without asking", nonEmpty)
    .option("--auto-approve", "apply the new plan without asking")
    .option("--override-policy <reason>", "as an admin of the pool, apply although a policy blocks the plan", nonEmpty)
    .action(async (folder, options, command) => (await loadRuns()).apply(folder, options, command));

  addPlanningCommand(
    tf,
    "destroy [dir]",
    "Plan to destroy all that is in the state, ask, and apply that.",
    NOT_FOR_DESTROY,
  )
    .option("--auto-approve", "apply the plan without asking")
    .action(async (folder, options, command) =>
      (await loadRuns()).apply(folder, { ...options, destroy: true }, command),
    );

  addPagingFlags(
    addRemoteCommand(tf, "plans", "List the plans of all workspaces, newest first.")
      .option("--pending", "only those with changes that can still be applied")
      .addOption(workspaceFlag("only those of this workspace")),
  ).action(async (options, command) => (await loadHistory()).listPlans(options, command));

  addRemoteCommand(tf, "show <id>", "Show a plan, by the ID of its job or of its apply.")
    .option("--engine-json", "print what the engine's show -json did, sensitive values included")
    .action(async (id, options, command) => (await loadHistory()).show(id, options, command));

  addRemoteCommand(tf, "discard <id>", "Make sure that a plan is never applied, and delete its files.").action(
    async (id, options, command) => (await loadHistory()).discard(id, options, command),
  );

  addWorkspaceCommand(
    tf,
    "output [name]",
    "Show the state's outputs. A sensitive one shows only to an operator, by name or with --json.",
  )
    .option("--raw", "print a string, number or bool as it is, with no quotes or line end")
    .action(async (name, options, command) => (await import("../terraform/outputs.js")).output(name, options, command));

  addPagingFlags(
    addWorkspaceCommand(tf, "history", "List plans with their applies, and the versions of the state, newest first."),
  ).action(async (options, command) => (await loadHistory()).history(options, command));

  addWorkspaceCommand(tf, "lock", "Lock a workspace, so that nothing is applied in it and nobody writes its state.")
    .option("--reason <text>", "what to tell whoever finds it locked", nonEmpty)
    .action(async (options, command) => (await import("../terraform/workspaces.js")).lock(options, command));

  addWorkspaceCommand(tf, "unlock", "Free a workspace that is held, or locked by a person or an engine.")
    .option("--lock <id>", "only if this is still its lock, as tf workspace show names it")
    .option("-y, --yes", "do not ask before freeing one that is held")
    .action(async (options, command) => (await import("../terraform/workspaces.js")).unlock(options, command));

  addStateCommands(tf.command("state").description("Read and replace the state that Muster holds."));

  addConnectionOptions(tf.command("import-workspaces"))
    .description("Copy workspaces, with their variables and state, from HCP Terraform or OTF. Safe to repeat.")
    .requiredOption("--from <host>", "such as app.terraform.io; its token is the one that terraform has", nonEmpty)
    .requiredOption("--organization <name>", "the organization there", nonEmpty)
    .option("--pool <pool>", "the pool here (default: the organization's name)", nonEmpty)
    .option("-w, --workspace <name>", "only this one; may be repeated", listed(nonEmpty))
    .action(async (options, command) =>
      (await import("../terraform/import/import.js")).importWorkspaces(options, command),
    );
}

function addStateCommands(parent: Command): void {
  addConnectionOptions(parent.command("pull").description("Write a workspace's state to stdout."))
    .addOption(workspaceFlag())
    .option("--version <n>", "this version, and not the current one", integer(1, 2 ** 31 - 1))
    .action(async (options, command) => (await loadState()).pull(options, command));

  addWorkspaceCommand(parent, "push [file]", "Make a file, or stdin, the workspace's state.")
    .option("--force", "even if its lineage is another, or its serial is not higher")
    .action(async (file, options, command) => (await loadState()).push(file, options, command));

  addPagingFlags(addWorkspaceCommand(parent, "list", "List the versions of a workspace's state, newest first.")).action(
    async (options, command) => (await loadHistory()).listStates(options, command),
  );
}

function addWorkspaceCommand(parent: Command, usage: string, description: string): Command {
  return addRemoteCommand(parent, usage, description).addOption(workspaceFlag());
}

function addPlanningCommand(parent: Command, usage: string, description: string, except?: string[]): Command {
  const command = addWorkspaceCommand(parent, usage, description)
    .option("-d, --detach", "print the job's ID, and do not follow it")
    .option("--dry-run", "list the files that would be sent, and submit nothing");
  return addSelectedJobFlags(addPlanFlags(command, except), PLAN_JOB_FLAGS, "Its job:");
}

function addPagingFlags(command: Command): Command {
  return command.option("--limit <n>", "how many to show", integer(1, 1_000_000_000), 50).option("--all", "show all");
}
