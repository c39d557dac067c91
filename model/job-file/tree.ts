import { isAlias, isMap, isScalar, LineCounter, type ParsedNode, parseDocument } from "yaml";
import { LIMITS } from "../limits.js";
import { formatSize } from "../units.js";
import { findExceededLimit, MAX_DEPTH } from "./bounds.js";
import { code } from "./suggest.js";
import { explainSyntaxError, NO_BREAK_SPACE, TOO_DEEP } from "./syntax.js";

/** YAML or JSON in which every scalar is the text that was typed, and aliases and merge keys are resolved. */
export type Node = Text | List | Mapping;

interface Located {
  line: number;
  /** About how many bytes it would take with its aliases written out. */
  size: number;
}

export interface Text extends Located {
  kind: "text";
  text: string;
  /** The text had no quotes. */
  isPlain: boolean;
  /** The text was empty, `~` or `null`, without quotes. */
  isNull: boolean;
  /** The text had several lines and no quotes, so YAML joined them. */
  isFolded: boolean;
}

export interface List extends Located {
  kind: "list";
  items: Node[];
}

export interface Mapping extends Located {
  kind: "map";
  entries: MapEntry[];
}

export interface MapEntry {
  key: string;
  line: number;
  value: Node;
  /** The entry came from a `<<` merge, so an entry with the same key that did not overrides it. */
  isMerged?: boolean;
}

/** An error at a line of a file. The caller that knows the file's name adds it to the message. */
export class LineError extends Error {
  constructor(
    readonly line: number,
    message: string,
  ) {
    super(message);
  }
}

const NODE_BYTES = 8;
const PASTED_LINE = /^[ \w.-]+:[\u00a0\u2007\u202f]/m;
// YAML sees no key or list item here, so this would be read as plain text, or as part of the next key.
const PASTED_TEXT = /^([\w.-]+:|-)[\u00a0\u2007\u202f]/;

export function parseTree(source: string, maxBytes: number = LIMITS.requestBytes): Node {
  const excess = findExceededLimit(source);
  if (excess) throw new LineError(excess.line, excess.problem);
  const lineCounter = new LineCounter();
  const lineAt = (offset: number) => lineCounter.linePos(Math.min(offset, source.length - 1)).line || 1;
  // The library's own checks of keys and aliases take quadratic time.
  const document = parseDocument(source, { schema: "failsafe", uniqueKeys: false, prettyErrors: false, lineCounter });
  const [error] = document.errors;
  if (error) {
    // A no-break space after a key makes the parser stumble only on a later line.
    const pasted = source.slice(0, error.pos[1]).search(PASTED_LINE);
    const line = lineAt(pasted >= 0 ? pasted : error.pos[0]);
    throw new LineError(
      line,
      explainSyntaxError(error, source.split("\n")[line - 1] ?? "", source.trimStart().startsWith("{")),
    );
  }

  const anchors = new Map<string, Node>();
  const convert = (node: ParsedNode | null, parentLine: number, depth: number): Node => {
    if (!node) return createText("", true, parentLine);
    const line = lineAt(node.range[0]);
    if (isAlias(node)) return anchors.get(node.source) ?? throwUnknownAlias(node.source, line);
    if (depth > MAX_DEPTH) throw new LineError(line, TOO_DEEP);
    // YAML would drop the `!` of `! grep x`, or all of `!*.log`.
    if (node.tag?.startsWith("!")) throw new LineError(line, "a value that starts with ! needs quotes around it");
    if (isScalar(node) && node.type === "PLAIN" && PASTED_TEXT.test(node.source))
      throw new LineError(line, NO_BREAK_SPACE);
    const child = (part: ParsedNode | null) => convert(part, line, depth + 1);
    let converted: Node;
    if (isScalar(node)) converted = createText(node.source, node.type === "PLAIN", line, lineAt(node.range[1] - 1));
    else if (isMap(node))
      converted = createMapping(
        node.items.map(({ key, value }) => createEntry(child(key), value && child(value))),
        line,
        maxBytes,
      );
    else converted = createList(node.items.map(child), line);
    if (converted.size > maxBytes) throw createTooLargeError(line, maxBytes);
    if (node.anchor) anchors.set(node.anchor, converted);
    return converted;
  };
  return convert(document.contents, 1, 0);
}

export function createTooLargeError(line: number, maxBytes: number): LineError {
  const limit = formatSize(maxBytes);
  return new LineError(
    line,
    `with its aliases and defaults written out, the file passes the limit of ${limit}; split it`,
  );
}

/** Indexes entries by key, and refuses duplicates. `normalize` maps the keys that mean the same to one spelling. */
export function indexByKey(entries: MapEntry[], normalize = (entry: MapEntry) => entry.key): Map<string, MapEntry> {
  const found = new Map<string, MapEntry>();
  for (const entry of entries) {
    const key = normalize(entry);
    const first = found.get(key);
    if (!first || (first.isMerged && !entry.isMerged)) found.set(key, entry);
    else if (!entry.isMerged)
      throw new LineError(
        entry.line,
        `${code(entry.key)} is already given on line ${first.line}; remove or rename one`,
      );
  }
  return found;
}

export function isNull(node: Node): boolean {
  return node.kind === "text" && node.isNull;
}

function createText(text: string, isPlain: boolean, line: number, lastLine = line): Text {
  if (text.includes("\0")) throw new LineError(line, "no value can hold a NUL character; remove it");
  const isNull = isPlain && /^(|~|null|Null|NULL)$/.test(text);
  return {
    kind: "text",
    text,
    isPlain,
    isNull,
    isFolded: isPlain && lastLine > line,
    line,
    size: NODE_BYTES + text.length,
  };
}

function createList(items: Node[], line: number): List {
  return { kind: "list", items, line, size: items.reduce((sum, { size }) => sum + size, NODE_BYTES) };
}

function createEntry(key: Node, value: Node | null): MapEntry {
  if (key.kind !== "text") throw new LineError(key.line, "a value that starts with { or [ needs quotes around it");
  if (key.text.startsWith("\u00a0")) throw new LineError(key.line, NO_BREAK_SPACE);
  // YAML reads `{HOSTS: a,b}` as two keys.
  if (!value)
    throw new LineError(key.line, `expected ": " after ${code(key.text)}; a value with a comma or { needs quotes`);
  return { key: key.text, line: key.line, value };
}

function createMapping(given: MapEntry[], line: number, maxBytes: number): Mapping {
  const size = given.reduce((sum, { key, value }) => sum + key.length + value.size, NODE_BYTES);
  if (size > maxBytes) throw createTooLargeError(line, maxBytes);
  const entries = given.flatMap((entry) => (entry.key === "<<" ? listMergedEntries(entry) : entry));
  return { kind: "map", entries: [...indexByKey(entries).values()], line, size };
}

function listMergedEntries({ value, line }: MapEntry): MapEntry[] {
  return (value.kind === "list" ? value.items : [value]).flatMap((source) => {
    if (source.kind !== "map") throw new LineError(line, "`<<` takes a map or a list of maps, as in `<<: *base`");
    return source.entries.map((entry) => ({ ...entry, isMerged: true }));
  });
}

function throwUnknownAlias(name: string, line: number): never {
  throw new LineError(
    line,
    `no anchor ${code(`&${name}`)} ends above this; a value that starts with * needs quotes around it`,
  );
}
