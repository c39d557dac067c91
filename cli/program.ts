import { Command } from "commander";
import { VERSION } from "../model/version.js";
import { addConnectionOptions, prepareConnection } from "./flags/remote.js";
import { note } from "./terminal/failure.js";

/** Each function loads a command and adds it. The help lists them in this order. */
const COMMANDS: Record<string, (program: Command) => Promise<void>> = {
  dev: async (program) => (await import("./commands/dev.js")).addDevCommand(program),
  run: async (program) => (await import("./commands/run.js")).addRunCommand(program),
  submit: async (program) => (await import("./commands/submit.js")).addSubmitCommand(program),
  job: async (program) => {
    (await import("./commands/job.js")).addJobCommands(program);
    (await import("./commands/download.js")).addDownloadCommand(program);
  },
  schedule: async (program) => (await import("./commands/schedule.js")).addScheduleCommands(program),
  tf: async (program) => (await import("./commands/tf.js")).addTerraformCommands(program),
  repo: async (program) => (await import("./commands/repo.js")).addRepoCommands(program),
  agent: async (program) => (await import("./commands/agent.js")).addAgentCommands(program),
  server: async (program) => (await import("./commands/server.js")).addServerCommands(program),
  pool: async (program) => (await import("./commands/pool.js")).addPoolCommands(program),
  machine: async (program) => (await import("./commands/machine.js")).addMachineCommands(program),
  token: async (program) => (await import("./commands/token.js")).addTokenCommands(program),
  user: async (program) => (await import("./commands/user.js")).addUserCommands(program),
  team: async (program) => (await import("./commands/team.js")).addTeamCommands(program),
  grant: async (program) => (await import("./commands/grant.js")).addGrantCommands(program),
  trust: async (program) => (await import("./commands/trust.js")).addTrustCommands(program),
  secret: async (program) => (await import("./commands/secret.js")).addSecretCommands(program),
  webhook: async (program) => (await import("./commands/webhook.js")).addWebhookCommands(program),
  audit: async (program) => (await import("./commands/audit.js")).addAuditCommand(program),
  login: async (program) => (await import("./commands/login.js")).addLoginCommand(program),
  logout: async (program) => (await import("./commands/logout.js")).addLogoutCommand(program),
  whoami: async (program) => (await import("./commands/whoami.js")).addWhoAmICommand(program),
  dashboard: async (program) => (await import("./commands/dashboard.js")).addDashboardCommand(program),
  certificate: async (program) => (await import("./commands/certificate.js")).addCertificateCommand(program),
  backup: async (program) => (await import("./commands/backup.js")).addBackupCommands(program),
  completion: async (program) =>
    (await import("./commands/completion.js")).addCompletionCommand(program, createProgram),
};

/** Loads only the command that the arguments start with, so that it starts quickly. Otherwise it loads them all. */
export async function createProgram(args: string[] = []): Promise<Command> {
  const program = new Command("muster")
    .description("Runs commands and Terraform or OpenTofu plans on pools of your own machines.")
    .version(VERSION)
    .enablePositionalOptions()
    .exitOverride()
    .hook("preAction", (_program, command) => prepareConnection(command))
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
  const [name = ""] = args;
  for (const load of Object.hasOwn(COMMANDS, name) ? [COMMANDS[name]] : Object.values(COMMANDS)) await load?.(program);
  return program;
}
