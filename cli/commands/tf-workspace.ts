import { type Command, Option } from "commander";
import { remoteCommand } from "../remote.js";
import { borrowJobFlags, pair, repeatable } from "../terraform/flags.js";
import { listed, nonEmpty, oneOf } from "../values.js";

const SETTINGS = "Settings:";
const UNSETTABLE = {
  "--unset-var <name>": "forget a variable",
  "--unset-env <name>": "forget an environment variable",
  "--unset-secret <variable>": "forget the secret, or secret file, of a variable",
  "--unset-identity <variable>": "forget an identity",
  "--unset-backend-config <name>": "forget a backend setting",
  "--unshare-state-with <workspace>": "stop sharing the state with a workspace",
};

const actions = () => import("../terraform/workspaces.js");

export function addWorkspaceCommands(tf: Command): void {
  const workspace = tf.command("workspace").description("Manage workspaces, which hold state and settings.");

  withSettings(remoteCommand(workspace, "create <name>", "Create a workspace.")).action(
    async (name, options, command) => (await actions()).createWorkspace(name, options, command),
  );

  const set = withSettings(
    remoteCommand(workspace, "set <name>", "Change the settings that are named, and keep the rest."),
  )
    .optionsGroup("Unsetting:")
    .option("--no-require-approval", "let the token that planned apply; needs an admin")
    .action(async (name, options, command) => (await actions()).setWorkspace(name, options, command));
  for (const [flags, help] of Object.entries(UNSETTABLE))
    set.option(flags, `${help}; may be repeated`, listed(nonEmpty));

  remoteCommand(workspace, "show [name]", "Show a workspace, with the address of its http backend.").action(
    async (name, options, command) => (await actions()).showWorkspace(name, options, command),
  );

  remoteCommand(workspace, "list", "List workspaces.").action(async (options, command) =>
    (await actions()).listWorkspaces(options, command),
  );

  remoteCommand(workspace, "delete <name>", "Delete a workspace, with its plans and every version of its state.")
    .option("--force", "even if its state has resources, which are forgotten and not destroyed")
    .option("-y, --yes", "do not ask before deleting a state")
    .action(async (name, options, command) => (await actions()).deleteWorkspace(name, options, command));
}

function withSettings(command: Command): Command {
  const flags = [
    new Option("--engine <engine>", "tofu, terraform, or any that the agent has (at first: any)").argParser(
      oneOf(["tofu", "terraform", "any"]),
    ),
    new Option("--engine-version <version>", 'a version, a constraint such as "~> 1.9", or any').argParser(nonEmpty),
    repeatable("--var <name=value>", "set a Terraform variable, as the engine's -var does", pair),
    repeatable("--backend-config <name=value>", "set an argument of the configuration's own backend", pair),
    new Option(
      "--share-state-with <workspace>",
      "let that workspace's jobs read this state; may be repeated",
    ).argParser(listed(nonEmpty)),
    new Option("--require-approval", "refuse an apply by the token that planned"),
  ];
  for (const flag of flags) command.addOption(flag.helpGroup(SETTINGS));
  return borrowJobFlags(command, ["pool", "env", "env-file", "secret", "secret-file", "identity"], SETTINGS);
}
