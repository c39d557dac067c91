import { type Command, Option } from "commander";
import { addRemoteCommand } from "../flags/remote.js";
import { integer, listed, nonEmpty, oneOf } from "../flags/values.js";
import { addUnsetVariableFlags, addVariableFlags, repeatable, repeatablePair } from "../terraform/flags.js";

const SETTINGS_GROUP = "Settings:";
const UNSET_FLAGS = {
  "--unset-backend-config <name>": "forget a backend setting",
  "--unshare-state-with <workspace>": "stop sharing the state with a workspace",
  "--unwatch <glob>": "stop watching a glob",
  "--untag <tag>": "remove a tag",
  "--unset-after <workspace>": "stop planning after a workspace",
};

const loadActions = () => import("../terraform/workspaces.js");

export function addWorkspaceCommands(tf: Command): void {
  const workspace = tf.command("workspace").description("Manage workspaces, which hold state and settings.");

  addSettingFlags(addRemoteCommand(workspace, "create <name>", "Create a workspace.")).action(
    async (name, options, command) => (await loadActions()).createWorkspace(name, options, command),
  );

  const set = addSettingFlags(
    addRemoteCommand(workspace, "set <name>", "Change the settings that are named, and keep the rest."),
  )
    .optionsGroup("Unsetting:")
    .option("--no-require-approval", "let whoever planned apply; needs an admin")
    .option("--no-state-only", "run plans and applies on agents again")
    .option("--no-auto-apply", "let those plans wait for someone to apply them")
    .option("--no-repo", "stop following a repository")
    .option("--no-drift", "delete its drift schedule")
    .action(async (name, options, command) => (await loadActions()).setWorkspace(name, options, command));
  addUnsetVariableFlags(set, UNSET_FLAGS);

  addRemoteCommand(workspace, "show [name]", "Show a workspace, with the address of its http backend.").action(
    async (name, options, command) => (await loadActions()).showWorkspace(name, options, command),
  );

  addRemoteCommand(workspace, "access [name]", "List who can reach a workspace, and with which role.").action(
    async (name, options, command) => (await loadActions()).showWorkspaceAccess(name, options, command),
  );

  addRemoteCommand(workspace, "list", "List workspaces.")
    .option("--deleted", "list those that can be undeleted")
    .action(async (options, command) => (await loadActions()).listWorkspaces(options, command));

  addRemoteCommand(
    workspace,
    "delete <name>",
    "Delete a workspace and its plans. Its state can be undeleted for 30 days.",
  )
    .option("--force", "even if its state has resources or is encrypted; they are forgotten and not destroyed")
    .option("-y, --yes", "do not ask before deleting a state")
    .action(async (name, options, command) => (await loadActions()).deleteWorkspace(name, options, command));

  addRemoteCommand(workspace, "undelete <name>", "Bring back a deleted workspace, with its settings and state.")
    .option("--as <name>", "under another name, if its own is taken", nonEmpty)
    .option("--pool <pool>", "in another pool, if its own has been deleted", nonEmpty)
    .option("--id <id>", "which one, if several of that name were deleted", integer(1, 2 ** 31 - 1))
    .action(async (name, options, command) => (await loadActions()).undeleteWorkspace(name, options, command));
}

function addSettingFlags(command: Command): Command {
  const flags = [
    new Option("--engine <engine>", "tofu, terraform, or any that the agent has (at first: any)").argParser(
      oneOf(["tofu", "terraform", "any"]),
    ),
    new Option("--engine-version <version>", 'a version, a constraint such as "~> 1.9", or any').argParser(nonEmpty),
    new Option("--tf-workspace <name>", "the engine's own named workspace (at first: default)").argParser(nonEmpty),
    repeatablePair("--backend-config <name=value>", "set an argument of the configuration's own backend"),
    new Option(
      "--share-state-with <workspace>",
      "let that workspace's jobs read this state; may be repeated",
    ).argParser(listed(nonEmpty)),
    new Option("--require-approval", "refuse an apply by whoever planned"),
    new Option("--tag <key[=value]>", "add a tag, by which a cloud block can select it; may be repeated").argParser(
      listed(nonEmpty),
    ),
    new Option("--after <workspace>", "plan after each successful apply of that workspace; may be repeated").argParser(
      listed(nonEmpty),
    ),
    new Option("--repo <name>", "plan the pushes and pull requests of this connected repository").argParser(nonEmpty),
    new Option("--branch <branch>", "the branch to follow (at first: the repository's default)").argParser(nonEmpty),
    new Option("--dir <path>", "the same as --working-directory").argParser(nonEmpty).conflicts("workingDirectory"),
    repeatable("--watch <glob>", "also plan when these files change, named from the repository's root", nonEmpty),
    new Option("--auto-apply", "apply the plans that the server sets off, other than drift plans"),
    new Option("--drift <cron>", "plan the last applied configuration at these times, such as @daily").argParser(
      nonEmpty,
    ),
    new Option("--state-only", "only store the state, while the engine runs on the user's machine"),
    new Option(
      "--working-directory <path>",
      "the root module's path in its repository, all of which a cloud block then sends (at first: .)",
    ).argParser(nonEmpty),
  ];
  for (const flag of flags) command.addOption(flag.helpGroup(SETTINGS_GROUP));
  return addVariableFlags(command, SETTINGS_GROUP, ["pool"]);
}
