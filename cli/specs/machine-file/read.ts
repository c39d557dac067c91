import { fromJson } from "@bufbuild/protobuf";
import { getErrorMessage } from "../../../model/errors.js";
import { code, findClosest } from "../../../model/job-file/suggest.js";
import { LineError, type MapEntry, type Node, parseTree } from "../../../model/job-file/tree.js";
import { createFileError } from "../../../model/readers/text.js";
import { refusedField } from "../../../model/refusal.js";
import { KiB } from "../../../model/units.js";
import { type MachineSpec, MachineSpecSchema } from "../../../proto/gen/muster/v1/machine_service_pb.js";
import { readDocument } from "../text-files.js";
import { normalizeKey, readMessage } from "./values.js";

const MAX_FILE_BYTES = 256 * KiB;
const PROVIDERS = MachineSpecSchema.oneofs.flatMap(({ fields }) => fields.map(({ name }) => name));

/** Reads a YAML or JSON file, and sends its spec. A mistake is thrown with its line, even one that the server finds. */
export async function sendMachineFile<Reply>(
  file: string,
  send: (spec: MachineSpec) => Promise<Reply>,
): Promise<Reply> {
  const source = await readDocument(file, MAX_FILE_BYTES);
  try {
    const root = parseTree(source);
    return await send(toMachineSpec(root)).catch((error) => {
      throw locateRefusal(error, root) ?? error;
    });
  } catch (error) {
    throw error instanceof LineError ? createFileError(file, error.line, error.message) : error;
  }
}

function toMachineSpec(root: Node): MachineSpec {
  if (root.kind !== "map")
    throw new LineError(root.line, "expected a map, as in {provider: command, max: 3, command: {program: local}}");
  const json = readMessage(MachineSpecSchema, root.entries, ["provider"]);
  const sections = root.entries.filter(({ key }) => PROVIDERS.some((name) => isKey(key, name)));
  const provider = readProvider(root.entries.find(({ key }) => isKey(key, "provider")) ?? sections[0], root.line);
  const other = sections.find(({ key }) => !isKey(key, provider));
  if (other) throw new LineError(other.line, `the provider is ${provider}; change that, or remove ${code(other.key)}`);
  return fromJson(MachineSpecSchema, { [provider]: {}, ...json });
}

/** The provider is named by the key `provider`, or without that, by the key of its section. */
function readProvider(entry: MapEntry | undefined, firstLine: number): string {
  const choices = `one of ${PROVIDERS.join(", ")}`;
  if (!entry) throw new LineError(firstLine, `there is no \`provider\`; add ${choices}`);
  const { key, line, value } = entry;
  const word = isKey(key, "provider") ? (value.kind === "text" ? value.text.trim() : "") : key;
  const provider = PROVIDERS.find((name) => isKey(word, name));
  if (provider) return provider;
  const meant = findClosest(word, PROVIDERS);
  throw new LineError(line, `\`provider\` must be ${choices}${meant ? `; did you mean ${code(meant)}?` : ""}`);
}

function isKey(key: string, name: string): boolean {
  return normalizeKey(key) === normalizeKey(name);
}

/**
 * Finds the line of the field that the server refused. If the file lacks that field, it is the line of its nearest
 * parent.
 */
function locateRefusal(error: unknown, root: Node): LineError | undefined {
  const [, path] = /^machine_spec\.?(.*)$/s.exec(refusedField(error) ?? "") ?? [];
  if (path === undefined) return undefined;
  // The message is to name the keys as the file spells them, so the server's spelling is removed.
  const problem = getErrorMessage(error).replace(`${path.replaceAll("_", "-")}: `, "");
  let [node, line]: [Node | undefined, number] = [root, root.line];
  const keys = path.split(/[.[\]]+/).filter(Boolean);
  const spelled = keys.map((key) => {
    const entry = node?.kind === "map" ? node.entries.find((one) => isKey(one.key, key)) : undefined;
    node = node?.kind === "list" ? node.items[Number(key)] : entry?.value;
    line = entry?.line ?? node?.line ?? line;
    return entry?.key ?? key.replaceAll("_", "-");
  });
  return new LineError(line, `${keys.length > 0 ? `${code(spelled.join("."))}: ` : ""}${problem}`);
}
