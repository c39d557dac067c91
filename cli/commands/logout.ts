import { rmSync } from "node:fs";
import type { Command } from "commander";
import { getLoginFile, readLogin } from "../../client/login.js";
import { getErrorMessage } from "../../model/errors.js";
import { connectFromFlags } from "../flags/connect.js";
import { note } from "../terminal/failure.js";

export function addLogoutCommand(program: Command): void {
  program
    .command("logout")
    .description("Forget the saved login, and revoke its token if a browser or a code gave it.")
    .action((_options: unknown, command: Command) => logout(command));
}

async function logout(command: Command): Promise<void> {
  const login = readLogin();
  if (!login) return note("no login is saved");
  const file = getLoginFile();
  const { tokens } = connectFromFlags(command, login);
  const { wasLogin } = await tokens.endLogin({ secret: login.token }).catch((cause) => {
    const remedy = `you are still logged in, so try again, or delete ${file} to forget the token without revoking it`;
    throw new Error(`${getErrorMessage(cause)}; ${remedy}`, { cause });
  });
  rmSync(file, { force: true });
  if (wasLogin) note(`logged out of ${login.url}, and revoked the token`);
  else note(`logged out of ${login.url}; the token that you gave may be in use elsewhere, so it was not revoked`);
}
