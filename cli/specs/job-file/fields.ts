import { messageOf } from "../../../model/errors.js";
import { quoted } from "../../../model/text.js";
import type { Given } from "../build.js";
import { SCRIPT } from "../kinds.js";
import type { JobOption } from "../option.js";
import { JOB_OPTIONS } from "../options.js";
import { jobKeys } from "./keys.js";
import { closest, code } from "./suggest.js";
import { type Entry, isNull, type Mapping, Mistake, type Node } from "./tree.js";

export interface Word {
  text: string;
  line: number;
}

/** What one job says, or what `defaults` do. */
export interface Fields {
  argv?: string[];
  name?: Word;
  needs?: Word[];
  givens: Map<JobOption, Given>;
}

export function readFields({ entries }: Pick<Mapping, "entries">): Fields {
  const keys = jobKeys(entries);
  const fields: Fields = { givens: new Map() };
  for (const option of JOB_OPTIONS) {
    const entry = keys.get(option.name);
    if (!entry) continue;
    const words = wordsOf(entry.value, entry, option.many);
    const edits = words.flatMap((word) => readWord(word, entry, option));
    fields.givens.set(option, { edits, mistake: (message) => new Mistake(entry.line, message) });
    if (option.name === "name") [fields.name] = words;
    if (option.name === "needs") fields.needs = words;
  }
  const run = keys.get("run");
  if (run) fields.argv = argvOf(run);
  return fields;
}

/** A job's own value replaces the default, except that maps are merged. */
export function withDefaults(own: Fields, defaults: Fields): Fields {
  const givens = new Map(own.givens);
  for (const [option, fallback] of defaults.givens) {
    const given = own.givens.get(option);
    if (!given) givens.set(option, { ...fallback, isDefault: true });
    else if (option.many === "map") givens.set(option, { ...given, edits: [...fallback.edits, ...given.edits] });
  }
  return { ...defaults, ...own, givens };
}

function readWord({ text, line }: Word, { key }: Entry, option: JobOption) {
  try {
    return option.read(text);
  } catch (error) {
    const choices = option.kind.schema.enum;
    const meant = Array.isArray(choices) && closest(text, choices.map(String));
    const problem = messageOf(error).replace(/^[A-Z](?!uster)/, (first) => first.toLowerCase());
    throw new Mistake(
      line,
      `${code(key)} cannot be ${quoted(text)}: ${meant ? `did you mean ${code(meant)}?` : problem}`,
    );
  }
}

/** The values as they would follow the flag, once for each time that it would be given. */
function wordsOf(node: Node, entry: Entry, many: JobOption["many"]): Word[] {
  if (isNull(node)) return [];
  const key = code(entry.key);
  if (node.kind === "text") {
    if (!many) return [node];
    if (node.isFolded) throw new Mistake(node.line, `${key} has several lines; start each with "- "`);
    const lines = node.text.split("\n").filter((text) => text.trim() !== "");
    return lines.length > 0 ? lines.map((text) => ({ text, line: node.line })) : [node];
  }
  if (!many) throw new Mistake(entry.line, `${key} takes one value, and not a ${node.kind}`);
  if (node.kind === "list")
    return node.items.flatMap((item) => (item.kind === "text" && !item.isNull ? item : wordsOf(item, entry, many)));
  if (many === "list") throw new Mistake(node.line, `${key} takes a list, as in [a, b], and not a map`);
  return node.entries.map(({ key: name, line, value }) => {
    if (name.includes("=")) throw new Mistake(line, `write "NAME: VALUE" here, or make ${key} a list of NAME=VALUE`);
    if (value.kind !== "text")
      throw new Mistake(line, `the value of ${code(name)} is a ${value.kind}; put it in quotes`);
    return { text: `${name}=${value.text}`, line };
  });
}

function argvOf({ value, line }: Entry): string[] {
  if (value.kind === "map")
    throw new Mistake(line, '`run` takes a shell line or a list; put quotes around a line that has ": " or { in it');
  const argv = value.kind === "list" ? value.items.map(argumentOf) : [value.isNull ? "" : value.text];
  const [first = ""] = argv;
  if (first.trim() === "") throw new Mistake(line, "`run` is empty; give a command");
  if (value.kind === "text") return ["/bin/sh", "-c", SCRIPT.parse(first)];
  const remedy = "for shell lines, write `run: |` with the lines below it";
  const again = argv.slice(1).find((word) => word.startsWith(`${first} `));
  if (again)
    throw new Mistake(
      line,
      `a list is a program and its arguments, and ${quoted(again)} looks like a command; ${remedy}`,
    );
  if (/^[^/\s]+\s/.test(first)) {
    throw new Mistake(line, `a list is a program and its arguments, and ${quoted(first)} is no program; ${remedy}`);
  }
  return argv;
}

function argumentOf(node: Node): string {
  if (node.kind === "text") return node.text;
  // The place of a batch's item, which YAML takes for an empty map.
  if (node.kind === "map" && node.entries.length === 0) return "{}";
  throw new Mistake(node.line, `an argument of \`run\` is a ${node.kind}; put it in quotes`);
}
