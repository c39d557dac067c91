import { setImmediate } from "node:timers/promises";
import { JsonScanner } from "../../../../model/json-scanner.js";
import { LIMITS } from "../../../../model/limits.js";
import { refusal } from "../../../../model/refusal.js";
import { formatSize } from "../../../../model/units.js";

/** Its type and value are JSON, byte for byte as the state has them, since parsing would round long numbers. */
export interface StoredOutput {
  name: string;
  sensitive: boolean;
  type: Buffer;
  value: Buffer;
}

type Span = [start: number, end: number];

const NULL = Buffer.from("null");

/** Reads no further than the outputs, which the engines write before the resources. */
export async function scanOutputs(state: AsyncIterable<Buffer>): Promise<StoredOutput[] | "encrypted"> {
  const outputs = new Map<string, { sensitive: boolean; type?: Span; value?: Span }>();
  const sections = new Set<unknown>();
  let isDone = false;
  const scanner = new JsonScanner(
    3,
    ([section, name, field], value) => {
      sections.add(section);
      if (section !== "outputs" || typeof name !== "string") return;
      const output = outputs.get(name) ?? { sensitive: false };
      outputs.set(name, output);
      if (field === "sensitive" && value !== false && value !== null) output.sensitive = true;
    },
    (path, start, end) => {
      const [section, name, field] = path;
      if (section !== "outputs") return;
      isDone ||= path.length === 1;
      const output = typeof name === "string" ? outputs.get(name) : undefined;
      if (output && (field === "type" || field === "value")) output[field] = [start, end];
    },
  );
  const kept: Buffer[] = [];
  let [skippedBytes, keptBytes] = [0, 0];
  for await (const part of state) {
    if (keptBytes > LIMITS.outputBytes) throw outputsTooLargeError();
    scanner.write(part);
    if (sections.has("encrypted_data")) return "encrypted";
    if (sections.has("outputs")) {
      kept.push(part);
      keptBytes += part.length;
    } else skippedBytes += part.length;
    if (isDone) break;
    await setImmediate();
  }
  const text = Buffer.concat(kept);
  const cut = (span?: Span) => (span ? text.subarray(span[0] - skippedBytes, span[1] - skippedBytes) : NULL);
  return [...outputs].map(([name, { sensitive, type, value }]) => ({
    name,
    sensitive,
    type: cut(type),
    value: cut(value),
  }));
}

function outputsTooLargeError(): Error {
  const problem = `the outputs are larger than the limit of ${formatSize(LIMITS.outputBytes)}`;
  return refusal("wrong_state", `${problem}; read them from: muster tf state pull`);
}
