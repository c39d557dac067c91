// Turns globs into the syntax of RE2, which matches in linear time. Braces become alternatives, and are never expanded.
import { getErrorMessage } from "./errors.js";
import { quoted } from "./text.js";

/** The syntax that a glob has besides `*`, `**`, `?`, `[...]` and the backslash. */
export interface GlobDialect {
  /** `{a,b}` */
  braces?: boolean;
  /** `{1..9}` and `@(a|b)` with its relatives. A `[...]` also matches itself, as in a shell that finds no other file. */
  shell?: boolean;
  /** A glob with an open `[` or a final backslash matches nothing, as in git. */
  strict?: boolean;
}

export interface TranslatedGlob {
  /** The regular expression. Match it against a whole path, with the flag that lets a dot match newlines. */
  source: string;
  /** Texts that every matching path contains. */
  literals: string[];
  /** How many wildcards, sets and groups it has, which is what matching costs. Ten numbers of a range count as one. */
  wildcards: number;
}

export const ARTIFACT_DIALECT: GlobDialect = { braces: true, shell: true };

export const WATCH_DIALECT: GlobDialect = { braces: true };

export const GLOB_LIMITS = { length: 4096, nesting: 20, rangeValues: 1000, artifactWildcards: 500, watchWildcards: 20 };

const NOTHING = "[^\\x00-\\x{10ffff}]";
const SLASH = 47;
const RANGE = /\{(?:(\d{1,9})\.\.(\d{1,9})|([A-Za-z])\.\.([A-Za-z]))\}/y;
const CLASS_NAME = /\[:([a-z]+):\]/y;
/** In each value, every two characters are the ends of a range. */
const NAMED_CLASSES = new Map(
  Object.entries({
    alnum: "09AZaz",
    alpha: "AZaz",
    blank: "  \t\t",
    cntrl: "\x00\x1f\x7f\x7f",
    digit: "09",
    graph: "!~",
    lower: "az",
    print: " ~",
    punct: "!/:@[`{~",
    space: "  \t\r",
    upper: "AZ",
    xdigit: "09AFaf",
  }),
);

/** Throws if the glob is past a limit. */
export function translateGlob(glob: string, dialect: GlobDialect = {}): TranslatedGlob {
  if (glob.length > GLOB_LIMITS.length) throw new Error(`a pattern has ${GLOB_LIMITS.length} characters at most`);
  const translator = new Translator(glob, dialect);
  const source = translator.translate(0, glob.length, 0);
  return {
    source,
    literals: translator.literals.filter(Boolean),
    wildcards: translator.literals.length - 1 + Math.floor(translator.rangeValues / 10),
  };
}

/** An agent matches all of a job's globs against a name in one step, so their wildcards are limited together. */
export function findArtifactProblem(...globs: string[]): string | undefined {
  let wildcards = 0;
  for (const glob of globs) {
    try {
      wildcards += translateGlob(glob.replace(/^!/, ""), ARTIFACT_DIALECT).wildcards;
    } catch (error) {
      return `artifact ${quoted(glob)}: ${getErrorMessage(error)}`;
    }
    if (wildcards > GLOB_LIMITS.artifactWildcards)
      return `a job's artifacts have ${GLOB_LIMITS.artifactWildcards} wildcards at most; name folders instead`;
  }
  return undefined;
}

/** A piece of a regular expression, and the index in the glob after what it stands for. */
type Piece = [source: string, next: number];

class Translator {
  readonly literals = [""];
  /** Maps the index of each opening brace or parenthesis to the indexes of its separators and its end. */
  readonly #groups = new Map<number, number[]>();
  /** Every `[` before this index is known to be unclosed. Searching again for each would take quadratic time. */
  #unclosedUpTo = 0;
  rangeValues = 0;

  constructor(
    private readonly glob: string,
    private readonly dialect: GlobDialect,
  ) {
    if (dialect.braces) this.#findGroups("{,}");
    if (dialect.shell) this.#findGroups("(|)");
  }

  translate(from: number, to: number, depth: number): string {
    if (depth > GLOB_LIMITS.nesting) throw new Error(`a pattern's groups nest ${GLOB_LIMITS.nesting} deep at most`);
    let source = "";
    for (let at = from; at < to; ) {
      const special = this.#readGroup(at, to, depth) ?? this.#readWildcard(at, from, to);
      if (special) {
        source += special[0];
        at = special[1];
        this.literals.push("");
        continue;
      }
      const [char, next] = this.#readCharacter(at);
      if (depth === 0) this.literals[this.literals.length - 1] += char;
      source += quote(char);
      at = next;
    }
    return source;
  }

  #findGroups([opening, separator, closing]: string): void {
    const open: { start: number; stops: number[] }[] = [];
    for (let at = 0; at < this.glob.length; at++) {
      const char = this.glob[at];
      if (char === "\\") at++;
      else if (char === opening) open.push({ start: at, stops: [] });
      else if (char === separator) open.at(-1)?.stops.push(at);
      else if (char === closing) {
        const group = open.pop();
        if (group) this.#groups.set(group.start, [...group.stops, at]);
      }
    }
  }

  #readCharacter(at: number): [char: string, next: number] {
    const start = this.glob[at] === "\\" && at + 1 < this.glob.length ? at + 1 : at;
    const char = String.fromCodePoint(this.glob.codePointAt(start) ?? 0);
    return [char, start + char.length];
  }

  #readGroup(at: number, to: number, depth: number): Piece | undefined {
    const char = this.glob.charAt(at);
    const hasOperator = "@?*+!".includes(char) && this.glob[at + 1] === "(";
    const start = hasOperator ? at + 1 : at;
    const stops = this.#groups.get(start);
    const end = stops?.at(-1) ?? to;
    if (!stops || end >= to) return undefined;
    if (!hasOperator && stops.length === 1) return this.dialect.shell ? this.#readRange(at) : undefined;
    if (char === "!") throw new Error("!(...) is not supported; leave files out with another glob that starts with !");
    const choices = stops.map((stop, index) => this.translate((stops[index - 1] ?? start) + 1, stop, depth + 1));
    return [`(?:${choices.join("|")})${"?*+".includes(char) ? char : ""}`, end + 1];
  }

  #readRange(at: number): Piece | undefined {
    RANGE.lastIndex = at;
    const [whole, first = "", last = "", firstLetter, lastLetter = ""] = RANGE.exec(this.glob) ?? [];
    if (!whole) return undefined;
    if (firstLetter) return [`[${[firstLetter, lastLetter].sort().join("-")}]`, at + whole.length];
    const length = Math.abs(Number(last) - Number(first)) + 1;
    this.rangeValues += length;
    if (this.rangeValues > GLOB_LIMITS.rangeValues)
      throw new Error(`a pattern's ranges have ${GLOB_LIMITS.rangeValues} numbers at most; use [0-9] or *`);
    const width = [first, last].some((end) => /^0\d/.test(end)) ? Math.max(first.length, last.length) : 0;
    const least = Math.min(Number(first), Number(last));
    const numbers = Array.from({ length }, (_, index) => String(least + index).padStart(width, "0"));
    return [`(?:${numbers.join("|")})`, at + whole.length];
  }

  #readWildcard(at: number, from: number, to: number): Piece | undefined {
    const { glob, dialect } = this;
    const char = glob[at];
    if (char === "?") return ["[^/]", at + 1];
    if (char === "*") return this.#readStars(at, from, to);
    const set = char === "[" ? this.#readSet(at, to) : undefined;
    if (set && dialect.shell) return [`(?:${set[0]}|${quote(glob.slice(at, set[1]))})`, set[1]];
    const isBroken = !set && (char === "[" || (char === "\\" && at + 1 === glob.length));
    return isBroken && dialect.strict ? [NOTHING, to] : set;
  }

  /** Several stars cross folders only if they are a whole step of the path. */
  #readStars(at: number, from: number, to: number): Piece {
    const { glob } = this;
    let next = at;
    while (next < to && glob[next] === "*") next++;
    const isDeep = next - at > 1 && (at === from || glob[at - 1] === "/");
    if (isDeep && next === to) return [".*", next];
    return isDeep && glob[next] === "/" ? ["(?:.*/)?", next + 1] : ["[^/]*", next];
  }

  #readSet(start: number, to: number): Piece | undefined {
    const { glob } = this;
    if (start < this.#unclosedUpTo) return undefined;
    const isNegated = glob[start + 1] === "!" || glob[start + 1] === "^";
    const first = start + (isNegated ? 2 : 1);
    let ranges = "";
    for (let at = first; at < to; ) {
      if (glob[at] === "]" && at > first)
        return [isNegated ? `[^/${ranges}]` : ranges ? `[${ranges}]` : NOTHING, at + 1];
      CLASS_NAME.lastIndex = at;
      const name = CLASS_NAME.exec(glob)?.[1];
      if (name) {
        const ends = NAMED_CLASSES.get(name);
        if (!ends) break;
        ranges += ends.replace(/(.)(.)/gs, (_, low, high) => writeRange(low, high));
        at = CLASS_NAME.lastIndex;
        continue;
      }
      const [low, next] = this.#readCharacter(at);
      const isRange = glob[next] === "-" && next + 1 < to && glob[next + 1] !== "]";
      const [high, end] = isRange ? this.#readCharacter(next + 1) : [low, next];
      ranges += writeRange(low, high);
      at = end;
    }
    this.#unclosedUpTo = to;
    return undefined;
  }
}

/** Writes a range without the slash, which no set matches. A range that runs backwards has only its first character. */
function writeRange(low: string, high: string): string {
  const first = low.codePointAt(0) ?? 0;
  const last = Math.max(first, high.codePointAt(0) ?? 0);
  const write = (from: number, to: number) => (from <= to ? `\\x{${from.toString(16)}}-\\x{${to.toString(16)}}` : "");
  return write(first, Math.min(last, SLASH - 1)) + write(Math.max(first, SLASH + 1), last);
}

function quote(text: string): string {
  return text.replace(/[\\.+*?()|[\]{}^$]/g, "\\$&");
}
