import { type DescField, type DescMessage, type JsonObject, type JsonValue, ScalarType } from "@bufbuild/protobuf";
import { DurationSchema, StructSchema } from "@bufbuild/protobuf/wkt";
import { messageOf } from "../../../model/errors.js";
import { parseLabel, parseResource } from "../../../model/fit.js";
import { quoted } from "../../../model/text.js";
import { parseSize } from "../../../model/units.js";
import { MachineAgentSchema } from "../../../proto/gen/muster/v1/machine_service_pb.js";
import { duration, integer, truth } from "../../values.js";
import { closest, code } from "../job-file/suggest.js";
import { byKey, type Entry, isNull, Mistake, type Node, type Text } from "../job-file/tree.js";

const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)$/;
const { labels: LABELS, resources: RESOURCES } = MachineAgentSchema.field;

/** Keys are the same whatever their case, their dashes, and an s at their end. */
export function normalKey(key: string): string {
  return key
    .toLowerCase()
    .replace(/_bytes$|[-_ ]/g, "")
    .replace(/s$/, "");
}

/** A map's entries as the Protobuf JSON of a message. */
export function messageFrom(schema: DescMessage, entries: Entry[], otherKeys: string[] = []): JsonObject {
  const json: JsonObject = {};
  for (const [key, entry] of byKey(entries, ({ key }) => normalKey(key))) {
    if (otherKeys.includes(key)) continue;
    const field = schema.fields.find(({ name }) => normalKey(name) === key);
    if (!field) throw unknownKey(entry, [...otherKeys, ...schema.fields.map(keyOf)]);
    if (!isNull(entry.value)) json[field.jsonName] = fieldFrom(field, entry);
  }
  return json;
}

export function entriesOf({ key, line, value }: Entry): Entry[] {
  if (value.kind === "map") return value.entries;
  throw new Mistake(line, `${code(key)} takes a map; indent its keys below it, each with ": " before its value`);
}

function keyOf(field: DescField): string {
  const name = field === LABELS || field === RESOURCES ? field.name.slice(0, -1) : field.name;
  return name.replace(/_bytes$/, "").replaceAll("_", "-");
}

function unknownKey({ key, line }: Entry, keys: string[]): Mistake {
  const meant = closest(key, keys);
  const remedy = meant ? `did you mean ${code(meant)}?` : `check its indentation, or use one of ${keys.join(", ")}`;
  return new Mistake(line, `there is no key ${code(key)} here; ${remedy}`);
}

function fieldFrom(field: DescField, entry: Entry): JsonValue {
  if (field.fieldKind === "map") return Object.fromEntries(pairsOf(entry).map((pair) => pairFrom(field, pair)));
  if (field.fieldKind !== "list") return valueFrom(field, entry);
  const { value } = entry;
  const items = value.kind === "text" ? value.text.split(",").map((text) => ({ ...value, text })) : [value];
  return (value.kind === "list" ? value.items : items).map((item) =>
    valueFrom(field, { key: entry.key, line: item.line, value: item }),
  );
}

/** A map, or a list of NAME=VALUE as on a command line. */
function pairsOf(entry: Entry): Entry[] {
  if (entry.value.kind !== "list") return entriesOf(entry);
  return entry.value.items.map((item) => {
    const [, key, text] = (item.kind === "text" && /^([^=]*)=(.*)$/s.exec(item.text)) || [];
    if (item.kind === "text" && key && text !== undefined) return { key, line: item.line, value: { ...item, text } };
    throw new Mistake(item.line, `${code(entry.key)} takes a map, as in {NAME: VALUE}; drop the "- "`);
  });
}

function pairFrom(field: DescField, pair: Entry): [string, JsonValue] {
  if (field === LABELS) return parsed(pair, (text) => parseLabel(pair.key, text));
  if (field === RESOURCES) return parsed(pair, (text) => parseResource(pair.key, text));
  return [pair.key, valueFrom(field, pair)];
}

function valueFrom({ message, scalar, name }: DescField, entry: Entry): JsonValue {
  if (message?.typeName === DurationSchema.typeName) return `${parsed(entry, duration(0, 365)) / 1000}s`;
  if (message?.typeName === StructSchema.typeName) return structFrom(entriesOf(entry));
  if (message) return messageFrom(message, entriesOf(entry));
  return parsed(entry, (text): JsonValue => {
    if (scalar === ScalarType.STRING) return text.trim();
    if (scalar === ScalarType.BOOL) return truth(text);
    if (name.endsWith("_bytes")) return String(parseSize(text));
    if (scalar !== ScalarType.DOUBLE) return wholeNumber(text);
    if (!NUMBER.test(text.trim())) throw new Error("expected a number");
    return Number(text);
  });
}

function wholeNumber(text: string): number {
  try {
    return integer(0, 2 ** 31 - 1)(text);
  } catch {
    throw new Error("expected a whole number, from 0");
  }
}

function parsed<Value>({ key, line, value }: Entry, parse: (text: string) => Value): Value {
  if (value.kind !== "text") throw new Mistake(line, `${code(key)} takes one value, and not a ${value.kind}`);
  try {
    return parse(value.text);
  } catch (error) {
    const problem = messageOf(error).replace(/^./, (first) => first.toLowerCase());
    throw new Mistake(value.line, `${code(key)} cannot be ${quoted(value.text)}: ${problem}`);
  }
}

function structFrom(entries: Entry[]): JsonObject {
  return Object.fromEntries(entries.map(({ key, value }) => [key, freeFrom(value)]));
}

function freeFrom(node: Node): JsonValue {
  if (node.kind === "map") return structFrom(node.entries);
  return node.kind === "list" ? node.items.map(freeFrom) : typed(node);
}

/** As Kubernetes reads YAML, for which a file's mode is in octal. A number that JSON would round stays text. */
function typed({ text, isPlain, isNull }: Text): JsonValue {
  if (!isPlain) return text;
  if (isNull) return null;
  if (/^(true|false)$/i.test(text)) return truth(text);
  if (/^0o?[0-7]{3}$/.test(text)) return Number.parseInt(text.slice(-3), 8);
  return /^-?(0|[1-9]\d{0,14})(\.\d+)?$/.test(text) ? Number(text) : text;
}
