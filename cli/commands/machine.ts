import type { Command } from "commander";
import { requireField } from "../../client/connection/replies.js";
import { connectFromFlags } from "../flags/connect.js";
import { addRemoteCommand, type OutputOptions } from "../flags/remote.js";
import { acceptShortIds } from "../flags/short-ids.js";
import { nonEmpty } from "../flags/values.js";
import { MACHINE } from "../output/machines.js";
import { printPoolList } from "../output/pool-lists.js";
import { printDone } from "../output/print.js";

const MACHINE_ACTIONS = [
  ["reboot", "rebootMachine", "rebooted", "Drain a machine, and reboot it. If its provider cannot, it is replaced."],
  ["replace", "replaceMachine", "replaced", "Make a new machine, and once that has joined, drain and delete this one."],
] as const;

export function addMachineCommands(program: Command): void {
  const machine = program.command("machine").description("Manage the machines that pools own.");
  acceptShortIds(machine, "machine");

  addRemoteCommand(machine, "list", "List machines.")
    .option("--pool <pool>", "only in this pool", nonEmpty)
    .action(async (options: OutputOptions & { pool?: string }, command: Command) => {
      const muster = connectFromFlags(command);
      await printPoolList(
        muster,
        MACHINE,
        (await muster.machines.listMachines({ pool: options.pool })).machines,
        options,
      );
    });

  for (const [verb, method, done, description] of MACHINE_ACTIONS) {
    addRemoteCommand(machine, `${verb} <id>`, description).action(
      async (id: string, options: OutputOptions, command: Command) => {
        const updated = requireField((await connectFromFlags(command).machines[method]({ id })).machine);
        printDone(
          MACHINE,
          updated,
          options,
          `${id} will be ${done} once its jobs have ended; see: muster machine list`,
        );
      },
    );
  }
}
