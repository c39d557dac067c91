import type { Command } from "commander";
import { addConnectionOptions, addRemoteCommand } from "../flags/remote.js";
import { listed, nonEmpty } from "../flags/values.js";

const loadPolicies = () => import("../terraform/policies.js");

export function addPolicyCommands(tf: Command): void {
  const policy = tf.command("policy").description("Manage the Rego policies that plans must pass.");

  addRemoteCommand(
    policy,
    "set <name> <dir>",
    "Create or replace a policy, from a folder of .rego files and their data.",
  )
    .requiredOption(
      "-w, --workspace <pattern>",
      "check the plans of these workspaces, with * for any text; may be repeated",
      listed(nonEmpty),
    )
    .option("--pool <pool>", "only in this pool (default: every pool, for an admin of all)", nonEmpty)
    .option("--advisory", "show its results, and block nothing")
    .action(async (name, folder, options, command) => (await loadPolicies()).set(name, folder, options, command));

  addRemoteCommand(policy, "list", "List policies.").action(async (options, command) =>
    (await loadPolicies()).list(options, command),
  );

  addConnectionOptions(policy.command("delete <name>"))
    .description("Delete a policy, which frees the plans that it blocks.")
    .action(async (name, _options, command) => (await loadPolicies()).remove(name, command));
}
