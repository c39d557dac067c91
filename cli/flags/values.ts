import { resolve } from "node:path";
import { InvalidArgumentError } from "commander";
import { normalizeUrl } from "../../client/connection/transport.js";
import { getErrorMessage } from "../../model/errors.js";
import {
  type Pair,
  parseChoice,
  parseDurationWithin,
  parseInteger,
  parseNonEmpty,
  parseSizeFrom,
  parseSwitch,
  toRecord,
} from "../../model/readers/values.js";

export type Parser<T> = (text: string) => T;

export const LOG_LEVELS = ["debug", "info", "warn", "error"] as const;

const CHOICES = new WeakMap<object, readonly string[]>();

/** Turns a parser's error into a usage error that names the flag. */
export function parser<T>(parse: Parser<T>): Parser<T> {
  return (text) => {
    try {
      return parse(text);
    } catch (error) {
      throw new InvalidArgumentError(getErrorMessage(error).replace(/^./, (first) => first.toUpperCase()));
    }
  };
}

export function integer(min: number, max: number): Parser<number> {
  return parser((text) => parseInteger(text, min, max));
}

export const trueOrFalse = parser(parseSwitch);

export function duration(minMs: number, maxDays: number): Parser<number> {
  return parser((text) => parseDurationWithin(text, minMs, maxDays));
}

export function size(minBytes: number): Parser<number> {
  return parser((text) => parseSizeFrom(text, minBytes));
}

export function oneOf<const Choice extends string>(choices: readonly Choice[]): Parser<Choice> {
  const parse = parser((text) => parseChoice(text, choices));
  return withCompletions(choices, parse);
}

/** Tells shell completion which values a parser takes. */
export function withCompletions<Parse extends object>(choices: readonly string[], parse: Parse): Parse {
  CHOICES.set(parse, choices);
  return parse;
}

export function getCompletions(parse: object | undefined): readonly string[] {
  return (parse && CHOICES.get(parse)) ?? [];
}

export const nonEmpty = parser(parseNonEmpty);

export const url = parser(normalizeUrl);

/** Makes a path absolute, since a server or an agent moves into its data folder. */
export const path = parser((text) => resolve(nonEmpty(text)));

/** Parses a NAME=VALUE flag that may be repeated, but not with a second value for one name. */
export function distinctPairs<Value>(parse: Parser<Pair<Value>[]>) {
  return (text: string, before: Pair<Value>[] = []): Pair<Value>[] =>
    parser(() => Object.entries(toRecord([...before, ...parse(text)])))(text);
}

/**
 * Refuses a second value for a flag that looks as if it could be repeated. It would otherwise silently replace the
 * first.
 */
export function onlyOnce(parse: Parser<string>) {
  return (text: string, before: string | undefined): string => {
    if (before !== undefined && before !== text)
      throw new InvalidArgumentError("It takes one value, and was given two");
    return parse(text);
  };
}

/** Parses a flag that may be given several times, or once with commas. */
export function listed<T>(parse: Parser<T>): (text: string, before: T[] | undefined) => T[] {
  const collect = (text: string, before: T[] = []) => [...before, ...text.split(",").map((item) => parse(item.trim()))];
  return withCompletions(getCompletions(parse), collect);
}
