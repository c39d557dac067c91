import type { Command } from "commander";
import { replaceLongNumbers } from "../../model/long-numbers.js";
import { printable, quoted } from "../../model/text.js";
import type { GetOutputsResponse_Output } from "../../proto/gen/muster/v1/terraform_service_pb.js";
import { connectFromFlags } from "../flags/connect.js";
import type { OutputOptions } from "../flags/remote.js";
import { printRaw } from "../output/terraform.js";
import { note, UsageError } from "../terminal/failure.js";
import { readWorkspaceName } from "./flags.js";
import { formatJson } from "./json-text.js";

interface OutputValue {
  value?: unknown;
  type?: unknown;
  sensitive: boolean;
}

// Long numbers are turned into strings with this marker before parsing, and back when printing.
const MARK = crypto.randomUUID();

export async function output(name: string | undefined, options: OutputOptions & { raw?: boolean }, command: Command) {
  if (options.raw && (name === undefined || options.json))
    throw new UsageError("--raw needs the name of an output, and does not go with --json");
  const reply = await connectFromFlags(command).terraform.getOutputs({ workspace: readWorkspaceName(command) });
  const outputs = new Map(reply.outputs.map((each) => [each.name, parseOutput(each)]));
  if (name === undefined) return printAll(outputs, options);
  const found = outputs.get(name);
  if (!found) throw new Error(`the state has no output ${quoted(name)}; "muster tf output" lists those that it has`);
  const { value } = found;
  if (value === undefined)
    throw new Error(`output ${name} is sensitive, so only an operator of the workspace may read it`);
  if (options.raw && typeof value === "object")
    throw new Error(`output ${name} is no string, number or bool; use --json`);
  printRaw(options.raw ? String(value).replace(MARK, "") : `${formatValue(value)}\n`);
}

function printAll(outputs: Map<string, OutputValue>, { json }: OutputOptions): void {
  const lines = [...outputs].map(
    ([name, { sensitive, value }]) => `${printable(name)} = ${sensitive ? "<sensitive>" : formatValue(value)}\n`,
  );
  if (json) printRaw(`${formatValue(Object.fromEntries(outputs))}\n`);
  else if (outputs.size === 0) note("the state has no outputs");
  else printRaw(lines.join(""));
}

/** A value that the server has withheld is undefined, and so left out of JSON, where null would look like a value. */
function parseOutput({ sensitive, typeJson, valueJson }: GetOutputsResponse_Output): OutputValue {
  if (!valueJson) return { sensitive };
  const marked = replaceLongNumbers(valueJson, (number) => `"${MARK}${number}"`);
  return { sensitive, type: JSON.parse(typeJson) ?? undefined, value: JSON.parse(marked) };
}

function formatValue(value: unknown): string {
  return formatJson(value)
    .replace(new RegExp(`"${MARK}([^"]+)"`, "g"), "$1")
    .replace(/[^\n]+/g, printable);
}
