import type { Command } from "commander";
import { addRemoteCommand } from "../flags/remote.js";
import { listed, nonEmpty } from "../flags/values.js";
import { addUnsetVariableFlags, addVariableFlags } from "../terraform/flags.js";

const loadActions = () => import("../terraform/variable-sets.js");

export function addVariableSetCommands(tf: Command): void {
  const varset = tf.command("varset").description("Manage variable sets, which the workspaces of a pool share.");

  addSetFlags(addRemoteCommand(varset, "create <name>", "Create a variable set."), ["pool"]).action(
    async (name, options, command) => (await loadActions()).createVariableSet(name, options, command),
  );

  const set = addSetFlags(addRemoteCommand(varset, "set <name>", "Change what is named, and keep the rest."), [])
    .optionsGroup("Unsetting:")
    .option("--unset-workspace <pattern>", "remove a pattern; may be repeated", listed(nonEmpty))
    .action(async (name, options, command) => (await loadActions()).setVariableSet(name, options, command));
  addUnsetVariableFlags(set);

  addRemoteCommand(varset, "show <name>", "Show a variable set, and the workspaces that use it.").action(
    async (name, options, command) => (await loadActions()).showVariableSet(name, options, command),
  );

  addRemoteCommand(varset, "list", "List variable sets.")
    .option("--pool <pool>", "only those of this pool", nonEmpty)
    .action(async (options, command) => (await loadActions()).listVariableSets(options, command));

  addRemoteCommand(varset, "delete <name>", "Delete a variable set.")
    .option("--force", "even if workspaces use it")
    .action(async (name, options, command) => (await loadActions()).deleteVariableSet(name, options, command));
}

function addSetFlags(command: Command, jobFlags: string[]): Command {
  command
    .optionsGroup("Settings:")
    .option(
      "-w, --workspace <pattern>",
      "also give it to the pool's workspaces that match, where * is any text; may be repeated",
      listed(nonEmpty),
    )
    .option("--description <text>", "what it is for");
  return addVariableFlags(command, "Settings:", jobFlags);
}
