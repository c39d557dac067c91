import type { Command } from "commander";
import type { Muster } from "../../client/connect.js";
import { useMusterFailureCode } from "../terminal/failure.js";
import { completeJobId, completeListedId } from "./complete-id.js";
import { connectFromFlags } from "./connect.js";

const COMPLETERS = {
  job: (connect, text) => completeJobId(connect, text),
  agent: (connect, text) => completeListedId(text, "agent", async () => (await connect().fleet.listAgents({})).agents),
  machine: (connect, text) =>
    completeListedId(text, "machine", async () => (await connect().machines.listMachines({})).machines),
  token: (connect, text) => completeListedId(text, "token", async () => (await connect().tokens.listTokens({})).tokens),
  grant: (connect, text) => completeListedId(text, "grant", async () => (await connect().people.listGrants({})).grants),
  webhook: (connect, text) =>
    completeListedId(text, "webhook", async () => (await connect().webhooks.listWebhooks({})).webhooks),
} satisfies Record<string, (connect: () => Muster, text: string) => Promise<string>>;

const ID_OPTIONS = ["batch", "plan"];
/** These exit with a job's own code, so their own failures have another. */
const PASS_EXIT_CODES = ["wait", "exec"];

/** Lets the commands under this one take the start of an ID in place of all of it. */
export function acceptShortIds(parent: Command, kind: keyof typeof COMPLETERS): void {
  parent.hook("preAction", async (_parent, command) => {
    let muster: Muster | undefined;
    const connect = () => {
      muster ??= connectFromFlags(command);
      return muster;
    };
    const complete = (text: string) => COMPLETERS[kind](connect, text);
    try {
      const index = command.registeredArguments.findIndex((argument) => argument.name() === "id");
      const given: string | string[] | undefined = command.processedArgs[index];
      if (typeof given === "string") command.processedArgs[index] = await complete(given);
      else if (given) for (const [place, text] of given.entries()) given[place] = await complete(text);
      for (const name of ID_OPTIONS) {
        const value: unknown = command.getOptionValue(name);
        if (typeof value === "string") command.setOptionValue(name, await complete(value));
      }
    } catch (error) {
      if (PASS_EXIT_CODES.includes(command.name())) useMusterFailureCode();
      throw error;
    } finally {
      muster?.close();
    }
  });
}
