import { type DescField, type DescMessage, type JsonObject, type JsonValue, ScalarType } from "@bufbuild/protobuf";
import { DurationSchema, StructSchema } from "@bufbuild/protobuf/wkt";
import { getErrorMessage } from "../../../model/errors.js";
import { code, findClosest } from "../../../model/job-file/suggest.js";
import { indexByKey, isNull, LineError, type MapEntry, type Node, type Text } from "../../../model/job-file/tree.js";
import { parseLabel, parseResource } from "../../../model/resources.js";
import { quoted } from "../../../model/text.js";
import { parseSize } from "../../../model/units.js";
import { MachineAgentSchema } from "../../../proto/gen/muster/v1/machine_service_pb.js";
import { duration, integer, trueOrFalse } from "../../flags/values.js";

const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)$/;
const { labels: LABELS, resources: RESOURCES } = MachineAgentSchema.field;

/** Keys are compared without regard to case, dashes, and a final s. */
export function normalizeKey(key: string): string {
  return key
    .toLowerCase()
    .replace(/_bytes$|[-_ ]/g, "")
    .replace(/s$/, "");
}

/** Converts a map's entries to the Protobuf JSON of a message. */
export function readMessage(schema: DescMessage, entries: MapEntry[], otherKeys: string[] = []): JsonObject {
  const json: JsonObject = {};
  for (const [key, entry] of indexByKey(entries, ({ key }) => normalizeKey(key))) {
    if (otherKeys.includes(key)) continue;
    const field = schema.fields.find(({ name }) => normalizeKey(name) === key);
    if (!field) throw createUnknownKeyError(entry, [...otherKeys, ...schema.fields.map(toFileKey)]);
    if (!isNull(entry.value)) json[field.jsonName] = readField(field, entry);
  }
  return json;
}

export function requireEntries({ key, line, value }: MapEntry): MapEntry[] {
  if (value.kind === "map") return value.entries;
  throw new LineError(line, `${code(key)} takes a map; indent its keys below it, each with ": " before its value`);
}

function toFileKey(field: DescField): string {
  const name = field === LABELS || field === RESOURCES ? field.name.slice(0, -1) : field.name;
  return name.replace(/_bytes$/, "").replaceAll("_", "-");
}

function createUnknownKeyError({ key, line }: MapEntry, keys: string[]): LineError {
  const meant = findClosest(key, keys);
  const remedy = meant ? `did you mean ${code(meant)}?` : `check its indentation, or use one of ${keys.join(", ")}`;
  return new LineError(line, `there is no key ${code(key)} here; ${remedy}`);
}

function readField(field: DescField, entry: MapEntry): JsonValue {
  if (field.fieldKind === "map") return Object.fromEntries(listPairs(entry).map((pair) => readPair(field, pair)));
  if (field.fieldKind !== "list") return readValue(field, entry);
  const { value } = entry;
  const items = value.kind === "text" ? value.text.split(",").map((text) => ({ ...value, text })) : [value];
  return (value.kind === "list" ? value.items : items).map((item) =>
    readValue(field, { key: entry.key, line: item.line, value: item }),
  );
}

/** Accepts a map, or a list of NAME=VALUE as on a command line. */
function listPairs(entry: MapEntry): MapEntry[] {
  if (entry.value.kind !== "list") return requireEntries(entry);
  return entry.value.items.map((item) => {
    const [, key, text] = (item.kind === "text" && /^([^=]*)=(.*)$/s.exec(item.text)) || [];
    if (item.kind === "text" && key && text !== undefined) return { key, line: item.line, value: { ...item, text } };
    throw new LineError(item.line, `${code(entry.key)} takes a map, as in {NAME: VALUE}; drop the "- "`);
  });
}

function readPair(field: DescField, pair: MapEntry): [string, JsonValue] {
  if (field === LABELS) return parseScalar(pair, (text) => parseLabel(pair.key, text));
  if (field === RESOURCES) return parseScalar(pair, (text) => parseResource(pair.key, text));
  return [pair.key, readValue(field, pair)];
}

function readValue({ message, scalar, name }: DescField, entry: MapEntry): JsonValue {
  if (message?.typeName === DurationSchema.typeName) return `${parseScalar(entry, duration(0, 365)) / 1000}s`;
  if (message?.typeName === StructSchema.typeName) return readStruct(requireEntries(entry));
  if (message) return readMessage(message, requireEntries(entry));
  return parseScalar(entry, (text): JsonValue => {
    if (scalar === ScalarType.STRING) return text.trim();
    if (scalar === ScalarType.BOOL) return trueOrFalse(text);
    if (name.endsWith("_bytes")) return String(parseSize(text));
    if (scalar !== ScalarType.DOUBLE) return parseWholeNumber(text);
    if (!NUMBER.test(text.trim())) throw new Error("expected a number");
    return Number(text);
  });
}

function parseWholeNumber(text: string): number {
  try {
    return integer(0, 2 ** 31 - 1)(text);
  } catch {
    throw new Error("expected a whole number, from 0");
  }
}

function parseScalar<Value>({ key, line, value }: MapEntry, parse: (text: string) => Value): Value {
  if (value.kind !== "text") throw new LineError(line, `${code(key)} takes one value, and not a ${value.kind}`);
  try {
    return parse(value.text);
  } catch (error) {
    const problem = getErrorMessage(error).replace(/^./, (first) => first.toLowerCase());
    throw new LineError(value.line, `${code(key)} cannot be ${quoted(value.text)}: ${problem}`);
  }
}

function readStruct(entries: MapEntry[]): JsonObject {
  return Object.fromEntries(entries.map(({ key, value }) => [key, readJson(value)]));
}

function readJson(node: Node): JsonValue {
  if (node.kind === "map") return readStruct(node.entries);
  return node.kind === "list" ? node.items.map(readJson) : inferScalar(node);
}

/**
 * Infers a scalar's type as Kubernetes does, which reads a file's mode as octal. A number that JSON would round stays
 * text.
 */
function inferScalar({ text, isPlain, isNull }: Text): JsonValue {
  if (!isPlain) return text;
  if (isNull) return null;
  if (/^(true|false)$/i.test(text)) return trueOrFalse(text);
  if (/^0o?[0-7]{3}$/.test(text)) return Number.parseInt(text.slice(-3), 8);
  return /^-?(0|[1-9]\d{0,14})(\.\d+)?$/.test(text) ? Number(text) : text;
}
