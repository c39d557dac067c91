import { resolve } from "node:path";
import { InvalidArgumentError } from "commander";
import { normalizeUrl } from "../client/transport.js";
import { messageOf } from "../model/errors.js";
import { formatDuration, formatSize, parseDuration, parseSize } from "../model/units.js";

export type Parser<T> = (text: string) => T;

const DAY_MS = 86_400_000;
const CHOICES = new WeakMap<object, readonly string[]>();

/** Turns a parser's error into a usage error that names the flag. */
export function parser<T>(parse: Parser<T>): Parser<T> {
  return (text) => {
    try {
      return parse(text);
    } catch (error) {
      throw new InvalidArgumentError(messageOf(error).replace(/^./, (first) => first.toUpperCase()));
    }
  };
}

export function integer(least: number, most: number): Parser<number> {
  return parser((text) => {
    const value = /^[+-]?\d+(\.0+)?$/.test(text.trim()) ? Number(text) : Number.NaN;
    if (!(value >= least && value <= most)) throw new Error(`expected a whole number from ${least} to ${most}`);
    return value;
  });
}

const TRUTHS = new Map([
  ...["1", "true", "yes", "on"].map((word) => [word, true] as const),
  ...["0", "false", "no", "off"].map((word) => [word, false] as const),
]);

export const truth = parser((text) => {
  const value = TRUTHS.get(text.trim().toLowerCase());
  if (value === undefined) throw new Error("expected true or false");
  return value;
});

export function duration(leastMs: number, mostDays: number): Parser<number> {
  return parser((text) => {
    const ms = parseDuration(text);
    if (ms < leastMs || ms > mostDays * DAY_MS) throw new Error(`expected ${formatDuration(leastMs)} to ${mostDays}d`);
    return ms;
  });
}

export function size(leastBytes: number): Parser<number> {
  return parser((text) => {
    const bytes = parseSize(text);
    if (bytes < leastBytes) throw new Error(`expected at least ${formatSize(leastBytes)}`);
    return bytes;
  });
}

export function oneOf<const Choice extends string>(choices: readonly Choice[]): Parser<Choice> {
  const parse = parser((text) => {
    const choice = choices.find((name) => name.toLowerCase() === text.trim().toLowerCase());
    if (!choice) throw new Error(`expected one of ${choices.join(", ")}`);
    return choice;
  });
  return offering(choices, parse);
}

/** Tells shell completion which values a parser takes. */
export function offering<Parse extends object>(choices: readonly string[], parse: Parse): Parse {
  CHOICES.set(parse, choices);
  return parse;
}

export function choicesOf(parse: object | undefined): readonly string[] {
  return (parse && CHOICES.get(parse)) ?? [];
}

/** An unset shell variable must not pass for "use the default", or for "everything". */
export const nonEmpty = parser((text) => {
  if (text.trim() === "") throw new Error("expected a value");
  return text;
});

export const url = parser(normalizeUrl);

/** Absolute, since a server or an agent moves into its data folder. */
export const path = parser((text) => resolve(nonEmpty(text)));

/** For a flag that may be given several times, or once with commas. */
export function listed<T>(parse: Parser<T>): (text: string, before: T[] | undefined) => T[] {
  const collect = (text: string, before: T[] = []) => [...before, ...text.split(",").map((item) => parse(item.trim()))];
  return offering(choicesOf(parse), collect);
}
