import type { Command } from "commander";
import { DATABASE_SETTINGS, withDatabase } from "../daemons/database.js";
import { SERVER_SETTINGS, serve } from "../daemons/server.js";
import { note } from "../failure.js";
import { logSettings } from "../logger.js";
import { printLines } from "../output/print.js";
import { addSettings, readSettings } from "../settings.js";

export function addServerCommands(program: Command): void {
  const server = program.command("server").description("Run a server.");
  addSettings(server, [...SERVER_SETTINGS, ...logSettings()]).action((_options: unknown, command: Command) => {
    const onFirstStart = (token: string) => {
      note("this is the admin token, shown only this once; use it with: muster login URL");
      printLines([token]);
    };
    return serve(readSettings(command), { adminToken: () => ({ onFirstStart }) });
  });

  const reset = server
    .command("reset-admin-token")
    .description("Revoke the admin token, and print a new one. Needs only the database.");
  addSettings(reset, DATABASE_SETTINGS).action(async (_options: unknown, command: Command) => {
    const { resetAdminToken } = await import("../../server/access/own-tokens.js");
    printLines([await withDatabase(readSettings(command), "existing", resetAdminToken)]);
  });
}
