import type { Command } from "commander";

export function addMachineCommands(program: Command): void {
  program.command("machine").description("Manage the machines that pools own.");
}
