import type { Command } from "commander";
import { LIMITS } from "../../model/limits.js";
import { getDisplayName, STDIN } from "../../model/readers/text.js";
import { countResources, describeResources } from "../../model/resource-count.js";
import { scanStateFacts } from "../../model/state-file.js";
import { connectFromFlags } from "../flags/connect.js";
import type { OutputOptions } from "../flags/remote.js";
import { printDone } from "../output/print.js";
import { printRaw, STATE_VERSION } from "../output/terraform.js";
import { readExactText } from "../specs/text-files.js";
import { UsageError } from "../terminal/failure.js";
import { readWorkspaceName } from "./flags.js";
import { downloadWhole, getWorkspace, withTransfer } from "./remote.js";

export async function pull({ version }: { version?: number }, command: Command): Promise<void> {
  printRaw(await readState(command, version));
}

export async function push(given: string | undefined, options: OutputOptions & { force?: boolean }, command: Command) {
  const name = readWorkspaceName(command);
  if (given === undefined && process.stdin.isTTY) throw new UsageError("there is no state to push; give its file");
  const file = given ?? STDIN;
  // A JSON string cannot contain a raw line break, so converting line endings changes no value.
  const text = (await readExactText(file, LIMITS.stateBytes)).replaceAll("\r\n", "\n");
  const content = Buffer.from(text);
  const facts = await scanStateFacts(content);
  if ("problem" in facts) {
    const remedy = `give a terraform.tfstate, or what "terraform state pull" prints`;
    throw new UsageError(`${getDisplayName(file)} is not a Terraform state: ${facts.problem}; ${remedy}`);
  }
  await getWorkspace(connectFromFlags(command), name);
  const state = await withTransfer(command, (transfer) =>
    transfer.saveState(content, { workspace: name, force: options.force }),
  );
  const done = `the state of workspace ${name} is version ${state.version}, with ${describeResources(countResources(state))}`;
  printDone(STATE_VERSION, state, options, done);
}

/** Downloads a version of the workspace's state, by default the current one. */
async function readState(command: Command, version?: number): Promise<Buffer> {
  const { name, state } = await getWorkspace(connectFromFlags(command), readWorkspaceName(command));
  if (!state && !version)
    throw new Error(
      `Muster holds no state for workspace ${name}; apply a plan, or ask the configuration's own backend`,
    );
  return downloadWhole(command, (transfer, sink) => transfer.readState({ workspace: name, version }, sink));
}
