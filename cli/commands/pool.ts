import type { Command } from "commander";
import { present } from "../../client/job-client.js";
import { CHOOSING, type Choosing, strategyOf } from "../../model/strategies.js";
import { connectFor } from "../connect.js";
import { note, UsageError } from "../failure.js";
import { printDone, printList, printOne } from "../output/print.js";
import { POOL } from "../output/views.js";
import { addConnectionOptions, type Output, remoteCommand } from "../remote.js";
import { oneOf } from "../values.js";

type PoolOptions = Output & { description?: string; strategy?: Choosing };

function withSettings(command: Command): Command {
  return command
    .option("--description <text>", "what it is for")
    .option(
      "--strategy <strategy>",
      `for jobs that name none: ${CHOOSING.join(", ")} (at first: balance)`,
      oneOf(CHOOSING),
    );
}

function settingsOf({ description, strategy }: PoolOptions) {
  return { description, strategy: strategy && strategyOf(strategy) };
}

export function addPoolCommands(program: Command): void {
  const pool = program.command("pool").description("Manage pools of agents.");

  withSettings(remoteCommand(pool, "create <name>", "Create a pool.")).action(
    async (name: string, options: PoolOptions, command: Command) => {
      const { pool } = await connectFor(command).pools.createPool({ name, ...settingsOf(options) });
      printDone(
        POOL,
        present(pool),
        options,
        `created pool ${name}; its agents need: muster token create --agent-pool ${name}`,
      );
    },
  );

  remoteCommand(pool, "list", "List pools.").action(async (options: Output, command: Command) => {
    printList(POOL, (await connectFor(command).pools.listPools({})).pools, options);
  });

  remoteCommand(pool, "show <name>", "Show a pool.").action(async (name: string, options: Output, command: Command) => {
    printOne(POOL, present((await connectFor(command).pools.getPool({ name })).pool), options);
  });

  withSettings(remoteCommand(pool, "set <name>", "Change a pool.")).action(
    async (name: string, options: PoolOptions, command: Command) => {
      if (options.description === undefined && !options.strategy)
        throw new UsageError("there is nothing to set; give --description or --strategy");
      const { pool } = await connectFor(command).pools.updatePool({ name, ...settingsOf(options) });
      printDone(POOL, present(pool), options, `changed pool ${name}`);
    },
  );

  addConnectionOptions(pool.command("delete <name>"))
    .description("Delete a pool that has no live job or agent, and revoke its pool tokens.")
    .action(async (name: string, _options: unknown, command: Command) => {
      await connectFor(command).pools.deletePool({ name });
      note(`deleted pool ${name}`);
    });
}
