import type { Command } from "commander";
import { DATABASE_SETTINGS, withDatabase } from "../daemons/database.js";
import { deliverFirstAdminToken } from "../daemons/first-admin-token.js";
import { buildLogSettings } from "../daemons/logger.js";
import { buildKeySetting, type KeyFlags, toKeySettings } from "../daemons/secret-key.js";
import { SERVER_SETTINGS, serve } from "../daemons/server.js";
import { addSettings, readSettings } from "../flags/settings.js";
import { printLines } from "../output/print.js";
import { note, UsageError } from "../terminal/failure.js";
import { confirm } from "../terminal/prompts.js";

export function addServerCommands(program: Command): void {
  const server = program.command("server").description("Run a server.");
  addSettings(server, [...SERVER_SETTINGS, ...buildLogSettings()]).action(
    async (_options: unknown, command: Command) => {
      const adminToken = (dataDir: string) => ({
        onFirstStart: (token: string) => deliverFirstAdminToken(token, dataDir),
      });
      return serve(await readSettings(command), { adminToken });
    },
  );

  const reset = server
    .command("reset-admin-token")
    .description("Revoke the admin token, and print a new one. Needs only the database.");
  addSettings(reset, DATABASE_SETTINGS).action(async (_options: unknown, command: Command) => {
    const { resetAdminToken } = await import("../../server/features/admin/server-tokens.js");
    printLines([await withDatabase(await readSettings(command), "existing", resetAdminToken)]);
  });

  const rotate = server
    .command("rotate-secret-key")
    .description("Put secrets, state and plans under a new key. Needs only the database, and is safe to run again.");
  addSettings(rotate, [
    ...DATABASE_SETTINGS,
    buildKeySetting("--secret-key", "the present key, if the data folder does not keep it"),
    buildKeySetting("--new-secret-key", "the key to move to; by default made in the data folder"),
  ]).action(rotateSecretKey);

  const forget = server
    .command("forget-secret-key")
    .description(
      "For a key that is lost: delete every secret, webhook, repository and workspace, and the self-signed certificate, so that a server can start with another.",
    );
  addSettings(forget, DATABASE_SETTINGS)
    .option("-y, --yes", "do not ask")
    .action(async ({ yes }: { yes?: boolean }, command: Command) => {
      await confirm(
        "delete the self-signed certificate, every secret, webhook and repository, and every workspace with its states and plans",
        yes,
      );
      const { forgetKey } = await import("../../server/features/admin/rotate-key.js");
      await withDatabase(await readSettings(command), "existing", forgetKey);
      note("deleted all that was encrypted; the server now starts with any key");
    });
}

async function rotateSecretKey(_options: unknown, command: Command): Promise<void> {
  const { newSecretKey, ...flags } = await readSettings<KeyFlags & { newSecretKey?: string }>(command);
  const settings = toKeySettings(flags);
  const { secretKeyFolder: folder } = settings;
  const { rotateKeyFile, rotateKey } = await import("../../server/features/admin/rotate-key.js");
  if (newSecretKey) {
    const changed = await withDatabase(flags, "existing", (db) => rotateKey(db, settings, newSecretKey));
    note(`the database is ${changed ? "now" : "already"} under the new key; give it to every server as --secret-key`);
  } else if (folder) {
    await withDatabase(flags, "existing", (db) => rotateKeyFile(db, folder));
    note(`the database is now under a new secret.key in ${folder}; keep a copy of it apart from your backups`);
  } else throw new UsageError("with --secret-key, give the key to move to as --new-secret-key");
}
