import { getErrorMessage } from "../errors.js";
import type { GivenOption } from "../options/build.js";
import type { JobOption } from "../options/option.js";
import { JOB_OPTIONS } from "../options/options.js";
import { parseInterpreter } from "../readers/script.js";
import { quoted } from "../text.js";
import { readJobKeys } from "./keys.js";
import { code, findClosest } from "./suggest.js";
import { isNull, LineError, type MapEntry, type Mapping, type Node } from "./tree.js";

export interface LocatedText {
  text: string;
  line: number;
}

/** A script, or the exact words of a command line. */
export type RunValue = { line: number } & ({ script: string } | { argv: string[] });

/** The settings of one job, or of `defaults`. */
export interface JobFields {
  run?: RunValue;
  shell?: string[];
  name?: LocatedText;
  needs?: LocatedText[];
  options: Map<JobOption, GivenOption>;
}

export function readFields({ entries }: Pick<Mapping, "entries">): JobFields {
  const keys = readJobKeys(entries);
  const fields: JobFields = { options: new Map() };
  for (const option of JOB_OPTIONS) {
    const entry = keys.get(option.name);
    if (!entry) continue;
    const words = listValues(entry.value, entry, option);
    const earlier = new Map<string, unknown>();
    const edits = words.flatMap((word) => readValue(word, entry, option, earlier));
    fields.options.set(option, { edits, createError: (message) => new LineError(entry.line, message) });
    if (option.name === "name") [fields.name] = words;
    if (option.name === "needs") fields.needs = words;
  }
  const run = keys.get("run");
  if (run) fields.run = readRun(run);
  const shell = keys.get("shell");
  if (shell) fields.shell = readShell(shell);
  return fields;
}

/** A job's own value replaces the default, except that maps are merged. */
export function withDefaults(own: JobFields, defaults: JobFields): JobFields {
  const options = new Map(own.options);
  for (const [option, fallback] of defaults.options) {
    const given = own.options.get(option);
    if (!given) options.set(option, { ...fallback, isDefault: true });
    else if (option.many === "map") options.set(option, { ...given, edits: [...fallback.edits, ...given.edits] });
  }
  return { ...defaults, ...own, options };
}

function readValue({ text, line }: LocatedText, { key }: MapEntry, option: JobOption, earlier: Map<string, unknown>) {
  try {
    return option.read(text, earlier);
  } catch (error) {
    const choices = option.type.schema.enum;
    const meant = Array.isArray(choices) && findClosest(text, choices.map(String));
    const problem = getErrorMessage(error).replace(/^[A-Z](?!uster)/, (first) => first.toLowerCase());
    throw new LineError(
      line,
      `${code(key)} cannot be ${quoted(text)}: ${meant ? `did you mean ${code(meant)}?` : problem}`,
    );
  }
}

/** Lists an entry's values as they would follow its flag, one for each time that the flag would be given. */
function listValues(node: Node, entry: MapEntry, option?: JobOption): LocatedText[] {
  const { many, type } = option ?? {};
  if (isNull(node)) return [];
  const key = code(entry.key);
  if (node.kind === "text") {
    if (!many) return [node];
    if (node.isFolded) throw new LineError(node.line, `${key} has several lines; start each with "- "`);
    const lines = node.text.split("\n").filter((text) => text.trim() !== "");
    return lines.length > 0 ? lines.map((text) => ({ text, line: node.line })) : [node];
  }
  if (!many && isBraces(node) && /^placeholder$/i.test(entry.key)) return [{ text: "{}", line: node.line }];
  if (!many) throw new LineError(entry.line, `${key} takes one value, and not a ${node.kind}`);
  if (node.kind === "list")
    return node.items.flatMap((item) =>
      item.kind === "text" && !item.isNull ? item : listValues(item, entry, option),
    );
  if (many === "list") throw new LineError(node.line, `${key} takes a list, as in [a, b], and not a map`);
  return node.entries.map(({ key: name, line, value }) => {
    if (name.includes("=")) throw new LineError(line, `write "NAME: VALUE" here, or make ${key} a list of NAME=VALUE`);
    if (type?.joinList && (value.kind === "list" || (many === "lists" && value.kind === "map")))
      return { text: `${name}=${type.joinList(listTexts(name, value))}`, line };
    if (value.kind !== "text")
      throw new LineError(line, `the value of ${code(name)} is a ${value.kind}; put it in quotes`);
    return { text: `${name}=${value.text}`, line };
  });
}

function listTexts(name: string, node: Node): string[] {
  const items = node.kind === "list" ? node.items : [node];
  return items.map((item) => {
    if (item.kind === "text") return item.text;
    throw new LineError(
      item.line,
      `${code(name)} takes a list of plain values; for chosen combinations, use \`each-row\``,
    );
  });
}

function readShell(entry: MapEntry): string[] | undefined {
  const [word] = listValues(entry.value, entry);
  if (!word) return undefined;
  // GitHub Actions marks the script's place with {0}, which here is always the end.
  const text = word.text.replace(/\{0\}\s*$/, "");
  if (text.trim() === "" || /["']/.test(text))
    throw new LineError(word.line, "`shell` takes a program and its options with no quotes, as in: bash -o pipefail");
  return parseInterpreter(text).filter((option, index, all) => option !== "-c" || index < all.length - 1);
}

function readRun({ value, line }: MapEntry): RunValue {
  if (value.kind === "map")
    throw new LineError(line, '`run` takes a shell line or a list; put quotes around a line that has ": " or { in it');
  const argv = value.kind === "list" ? value.items.map(toArgument) : [value.isNull ? "" : value.text];
  const [first = ""] = argv;
  if (first.trim() === "") throw new LineError(line, "`run` is empty; give a command");
  if (value.kind === "text") return { script: first, line };
  const remedy = "for shell lines, write `run: |` with the lines below it";
  const again = argv.slice(1).find((word) => word.startsWith(`${first} `));
  if (again)
    throw new LineError(
      line,
      `a list is a program and its arguments, and ${quoted(again)} looks like a command; ${remedy}`,
    );
  if (/^[^/\s]+\s/.test(first)) {
    throw new LineError(line, `a list is a program and its arguments, and ${quoted(first)} is no program; ${remedy}`);
  }
  return { argv, line };
}

function toArgument(node: Node): string {
  if (node.kind === "text") return node.text;
  if (isBraces(node)) return "{}";
  throw new LineError(node.line, `an argument of \`run\` is a ${node.kind}; put it in quotes`);
}

/** YAML reads an unquoted `{}`, the placeholder for a batch's item, as an empty map. */
function isBraces(node: Node): boolean {
  return node.kind === "map" && node.entries.length === 0;
}
