import type { Command } from "commander";
import { requireField } from "../../client/connection/replies.js";
import { getErrorMessage } from "../../model/errors.js";
import { MAX_PRIORITY } from "../../model/readers/job-values.js";
import { refusedField } from "../../model/refusal.js";
import { PLACEMENT_STRATEGIES, type PlacementStrategy, toStrategy } from "../../model/strategies.js";
import type { Strategy } from "../../proto/gen/muster/v1/job_pb.js";
import type { MachineSpec } from "../../proto/gen/muster/v1/machine_service_pb.js";
import { connectFromFlags } from "../flags/connect.js";
import { addConnectionOptions, addRemoteCommand, type OutputOptions } from "../flags/remote.js";
import { integer, nonEmpty, oneOf } from "../flags/values.js";
import { printPoolList } from "../output/pool-lists.js";
import { printDone, printOne } from "../output/print.js";
import { POOL } from "../output/views.js";
import { note, UsageError } from "../terminal/failure.js";

interface PlainSettings {
  description?: string;
  maxPerUser?: number;
  maxPriority?: number;
}

type PoolOptions = OutputOptions & PlainSettings & { strategy?: PlacementStrategy; machines?: string | false };

function addPoolFlags(command: Command): Command {
  return command
    .option("--description <text>", "what it is for")
    .option(
      "--strategy <strategy>",
      `for jobs that name none: ${PLACEMENT_STRATEGIES.join(", ")} (at first: balance)`,
      oneOf(PLACEMENT_STRATEGIES),
    )
    .option(
      "--max-per-user <n>",
      "run at most this many of one user's jobs at once (at first: 0, for any number)",
      integer(0, 2 ** 31 - 1),
    )
    .option(
      "--max-priority <n>",
      "the highest --priority that others than admins may give (at first: 0)",
      integer(0, MAX_PRIORITY),
    )
    .option("--machines <file>", "which machines it is to make for itself, in YAML or JSON", nonEmpty);
}

type Settings = PlainSettings & { strategy?: Strategy; machineSpec?: MachineSpec };

/** Reads the flags and the machine file, and passes them to `send`. A refusal then points to the file's line. */
async function sendSettings<Reply>(options: PoolOptions, send: (settings: Settings) => Promise<Reply>): Promise<Reply> {
  const { description, strategy, maxPerUser, maxPriority, machines } = options;
  const settings = { description, maxPerUser, maxPriority, strategy: strategy && toStrategy(strategy) };
  if (!machines) return send(settings);
  const { sendMachineFile } = await import("../specs/machine-file/read.js");
  return sendMachineFile(machines, (machineSpec) => send({ ...settings, machineSpec }));
}

export function addPoolCommands(program: Command): void {
  const pool = program.command("pool").description("Manage pools of agents.");

  addPoolFlags(addRemoteCommand(pool, "create <name>", "Create a pool.")).action(
    async (name: string, options: PoolOptions, command: Command) => {
      const { pool } = await sendSettings(options, (settings) =>
        connectFromFlags(command).pools.createPool({ name, ...settings }),
      );
      printDone(
        POOL,
        requireField(pool),
        options,
        `created pool ${name}${options.machines ? "" : `; its agents need: muster token create --agent-pool ${name}`}`,
      );
    },
  );

  addRemoteCommand(pool, "list", "List pools.").action(async (options: OutputOptions, command: Command) => {
    const muster = connectFromFlags(command);
    await printPoolList(muster, POOL, (await muster.pools.listPools({})).pools, options);
  });

  addRemoteCommand(pool, "show <name>", "Show a pool.").action(
    async (name: string, options: OutputOptions, command: Command) => {
      printOne(POOL, requireField((await connectFromFlags(command).pools.getPool({ name })).pool), options);
    },
  );

  addPoolFlags(addRemoteCommand(pool, "set <name>", "Change a pool."))
    .option("--no-machines", "drain and delete its machines, and make no more")
    .action(async (name: string, options: PoolOptions, command: Command) => {
      const { description, strategy, maxPerUser, maxPriority, machines } = options;
      if ([description, strategy, maxPerUser, maxPriority, machines].every((value) => value === undefined))
        throw new UsageError(
          "there is nothing to set; give --description, --strategy, --max-per-user, --max-priority or --machines",
        );
      const removeMachines = options.machines === false;
      const { pool } = await sendSettings(options, (settings) =>
        connectFromFlags(command).pools.updatePool({ name, removeMachines, ...settings }),
      );
      printDone(POOL, requireField(pool), options, `changed pool ${name}`);
    });

  addConnectionOptions(pool.command("delete <name>"))
    .description("Delete a pool that has no live job, agent or machine, and revoke its pool tokens.")
    .option("--force", "delete its secrets and webhooks too")
    .action(async (name: string, { force }: { force?: boolean }, command: Command) => {
      try {
        await connectFromFlags(command).pools.deletePool({ name, force });
      } catch (cause) {
        if (refusedField(cause) !== "force") throw cause;
        throw new Error(`${getErrorMessage(cause)}; add --force to delete all`, { cause });
      }
      note(`deleted pool ${name}`);
    });
}
