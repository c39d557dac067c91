import type { Command } from "commander";
import { requireField } from "../../client/connection/replies.js";
import { LIMITS } from "../../model/limits.js";
import { findSecretNameProblem } from "../../model/secrets.js";
import { formatSize } from "../../model/units.js";
import { connectFromFlags } from "../flags/connect.js";
import { DEFAULT_POOL_HELP, readDefaultPool } from "../flags/default-pool.js";
import { addConnectionOptions, addRemoteCommand, type OutputOptions } from "../flags/remote.js";
import { nonEmpty } from "../flags/values.js";
import { printPoolList } from "../output/pool-lists.js";
import { printDone } from "../output/print.js";
import { SECRET } from "../output/secrets.js";
import { note, UsageError } from "../terminal/failure.js";
import { askSecret } from "../terminal/prompts.js";

interface Options extends OutputOptions {
  pool?: string;
}

const POOL_HELP = `its pool (${DEFAULT_POOL_HELP})`;

export function addSecretCommands(program: Command): void {
  const secret = program.command("secret").description("Manage the secrets of pools.");

  addRemoteCommand(secret, "set <name>", "Create or replace a secret. Its value is stdin, exactly as given.")
    .option("--pool <pool>", POOL_HELP, nonEmpty)
    .allowExcessArguments()
    .action(setSecret);

  addRemoteCommand(secret, "list", "List secrets, without their values.")
    .option("--pool <pool>", "only those of this pool", nonEmpty)
    .action(async (options: Options, command: Command) => {
      const muster = connectFromFlags(command);
      await printPoolList(muster, SECRET, (await muster.secrets.listSecrets({ pool: options.pool })).secrets, options);
    });

  addConnectionOptions(secret.command("delete <name>"))
    .description("Delete a secret.")
    .option("--pool <pool>", POOL_HELP, nonEmpty)
    .action(async (name: string, { pool = readDefaultPool() }: Options, command: Command) => {
      const deleted = await connectFromFlags(command).secrets.deleteSecret({ pool, name });
      note(`deleted secret ${name} from pool ${deleted.pool}`);
    });
}

async function setSecret(name: string, options: Options, command: Command): Promise<void> {
  // The message must not quote the arguments, since they hold the secret's value.
  if (command.args.length > 1 || name.includes("="))
    throw new UsageError('the value comes from stdin, as in: printf %s "$VALUE" | muster secret set NAME');
  const problem = findSecretNameProblem(name);
  if (problem) throw new UsageError(problem);
  const muster = connectFromFlags(command);
  const value = process.stdin.isTTY ? await askValue(name) : await readValue();
  const reply = await muster.secrets.setSecret({ pool: options.pool ?? readDefaultPool(), name, value });
  const secret = requireField(reply.secret);
  for (const warning of reply.warnings) note(`warning: ${warning}`);
  printDone(SECRET, secret, options, `set secret ${name} in pool ${secret.pool}`);
}

async function askValue(name: string): Promise<Buffer> {
  const typed = await askSecret(`Value of ${name} (one line): `);
  if (!typed) throw new UsageError("nothing was typed, so nothing was set; type the value, or pipe it in");
  return Buffer.from(typed);
}

async function readValue(): Promise<Buffer> {
  let value = Buffer.alloc(0);
  for await (const chunk of process.stdin as AsyncIterable<Buffer>) {
    value = Buffer.concat([value, chunk]);
    if (value.length <= LIMITS.secretBytes) continue;
    const limit = formatSize(LIMITS.secretBytes);
    throw new UsageError(`the value is larger than the limit of ${limit}; encrypt the file, and store only its key`);
  }
  return value;
}
