// How typed text becomes a value, on the command line, in files and in the dashboard's forms alike.
import { parseBoolean } from "../booleans.js";
import { quoted } from "../text.js";
import { formatDuration, formatSize, parseDuration, parseSize } from "../units.js";

export type Pair<Value = string> = [name: string, value: Value];

const DAY_MS = 86_400_000;

export function parseInteger(text: string, min: number, max: number): number {
  const value = /^[+-]?\d+(\.0+)?$/.test(text.trim()) ? Number(text) : Number.NaN;
  if (!(value >= min && value <= max)) throw new Error(`expected a whole number from ${min} to ${max}`);
  return value;
}

/** Returns milliseconds. */
export function parseDurationWithin(text: string, minMs: number, maxDays: number): number {
  const ms = parseDuration(text);
  if (ms < minMs || ms > maxDays * DAY_MS) throw new Error(`expected ${formatDuration(minMs)} to ${maxDays}d`);
  return ms;
}

export function parseSizeFrom(text: string, minBytes: number): number {
  const bytes = parseSize(text);
  if (bytes < minBytes) throw new Error(`expected at least ${formatSize(minBytes)}`);
  return bytes;
}

export function parseSwitch(text: string): boolean {
  const value = parseBoolean(text);
  if (value === undefined) throw new Error("expected true or false");
  return value;
}

export function parseChoice<const Choice extends string>(text: string, choices: readonly Choice[]): Choice {
  const choice = choices.find((name) => name.toLowerCase() === text.trim().toLowerCase());
  if (!choice) throw new Error(`expected one of ${choices.join(", ")}`);
  return choice;
}

/** An unset shell variable must not pass for "use the default", or for "everything". */
export function parseNonEmpty(text: string): string {
  if (text.trim() === "") throw new Error("expected a value");
  return text;
}

export function parsePair(text: string, expected = "NAME=VALUE"): Pair {
  const at = text.indexOf("=");
  if (at < 1) throw new Error(`expected ${expected}`);
  return [text.slice(0, at), text.slice(at + 1)];
}

/** Commas may join several pairs. A comma that no `NAME=` follows is part of a value. */
export function parsePairs<Value>(text: string, parse: (name: string, value: string) => Pair<Value>): Pair<Value>[] {
  return text.split(/,(?=[^,=]*=)/).map((pair) => parse(...parsePair(pair)));
}

/** Adds the pairs to `values`, and throws at a name that has another value already: one of the two would be lost. */
export function addDistinct<Value>(values: Map<string, Value>, pairs: Pair<Value>[]): Map<string, Value> {
  for (const [name, value] of pairs) {
    if (values.has(name) && values.get(name) !== value)
      throw new Error(`${quoted(name)} is given two different values; keep one`);
    values.set(name, value);
  }
  return values;
}

export function toRecord<Value>(pairs: Pair<Value>[]): Record<string, Value> {
  return Object.fromEntries(addDistinct(new Map(), pairs));
}
