import { Command } from "commander";
import { VERSION } from "../model/version.js";
import { addAgentCommands } from "./commands/agent.js";
import { addAuditCommand } from "./commands/audit.js";
import { addBackupCommands } from "./commands/backup.js";
import { addCompletionCommand } from "./commands/completion.js";
import { addDashboardCommand } from "./commands/dashboard.js";
import { addDevCommand } from "./commands/dev.js";
import { addDownloadCommand } from "./commands/download.js";
import { addJobCommands } from "./commands/job.js";
import { addLoginCommand } from "./commands/login.js";
import { addPoolCommands } from "./commands/pool.js";
import { addRunCommand } from "./commands/run.js";
import { addScheduleCommands } from "./commands/schedule.js";
import { addSecretCommands } from "./commands/secret.js";
import { addServerCommands } from "./commands/server.js";
import { addSubmitCommand } from "./commands/submit.js";
import { addTerraformCommands } from "./commands/tf.js";
import { addTokenCommands } from "./commands/token.js";
import { addWebhookCommands } from "./commands/webhook.js";
import { note } from "./failure.js";
import { addConnectionOptions } from "./remote.js";

/** Given the arguments, it may leave out commands that they cannot reach. */
export function createProgram(args?: string[]): Command {
  const program = new Command("muster")
    .description("Runs commands and Terraform or OpenTofu plans on pools of your own machines.")
    .version(VERSION)
    .enablePositionalOptions()
    .exitOverride()
    .configureOutput({
      outputError: (text) =>
        note(
          text
            .replace(/^error: /, "")
            .trim()
            .replaceAll("\n", " "),
        ),
    });
  addConnectionOptions(program);
  addDevCommand(program);
  addRunCommand(program);
  addSubmitCommand(program);
  addJobCommands(program);
  addScheduleCommands(program);
  addTerraformCommands(program, args);
  addDownloadCommand(program);
  addAgentCommands(program);
  addServerCommands(program);
  addPoolCommands(program);
  addTokenCommands(program);
  addSecretCommands(program);
  addWebhookCommands(program);
  addAuditCommand(program);
  addLoginCommand(program);
  addDashboardCommand(program);
  addBackupCommands(program);
  addCompletionCommand(program, () => createProgram());
  return program;
}
