import type { Command } from "commander";
import { connectFromFlags } from "../flags/connect.js";
import { addRemoteCommand, type OutputOptions } from "../flags/remote.js";
import { createCallerView } from "../output/caller.js";
import { printOne } from "../output/print.js";

export function addWhoAmICommand(program: Command): void {
  addRemoteCommand(program, "whoami", "Show who you are to the server, and what you may do.").action(
    async (output: OutputOptions, command: Command) => {
      const muster = connectFromFlags(command);
      printOne(createCallerView(muster.url), await muster.tokens.whoAmI({}), output);
    },
  );
}
