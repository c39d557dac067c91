import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { getErrorMessage } from "../../model/errors.js";
import { type Pair, parseInteger, parsePairs, toRecord } from "../../model/readers/values.js";
import { parseDuration } from "../../model/units.js";
import { FieldError } from "./field-error.js";

export type Row = [key: string, ...values: string[]];

const MAX_INTEGER = 999_999_999;

/** Returns a field exactly as it was typed. */
export function readRawText(form: FormData, name: string): string {
  return String(form.get(name) ?? "");
}

export function readText(form: FormData, name: string): string {
  return readRawText(form, name).trim();
}

function readLines(form: FormData, name: string): string[] {
  return readRawText(form, name)
    .split(/\r?\n/)
    .filter((line) => line.trim() !== "");
}

/** Returns undefined if the field is blank. */
export function parseField<T>(form: FormData, name: string, parse: (text: string) => T): T | undefined {
  return readText(form, name) ? withFieldName(name, () => parse(readText(form, name))) : undefined;
}

export function parseLines<T>(form: FormData, name: string, parse: (line: string) => T): T[] {
  return withFieldName(name, () => readLines(form, name).map((line) => parse(line.trim())));
}

export function readDuration(form: FormData, name: string) {
  return parseField(form, name, (given) => durationFromMs(parseDuration(given)));
}

export function readInteger(form: FormData, name: string): number {
  return parseField(form, name, (given) => parseInteger(given, 0, MAX_INTEGER)) ?? 0;
}

/** Reads each line as the value of a NAME=VALUE flag. */
export function readPairs<Value>(form: FormData, name: string, parse: (name: string, value: string) => Pair<Value>) {
  return withFieldName(name, () => toRecord(readLines(form, name).flatMap((line) => parsePairs(line, parse))));
}

/** Reads a `RowsField`. First cells are trimmed, and rows in which nothing was typed are left out. */
export function readRows(form: FormData, name: string): Row[] {
  const columns: string[][] = [];
  while (form.has(`${name}.${columns.length}`)) columns.push(form.getAll(`${name}.${columns.length}`).map(String));
  const [keys = [], ...others] = columns;
  const rows = keys.map((key, index): Row => [key.trim(), ...others.map((cells) => cells[index] ?? "")]);
  const nameless = rows.findIndex(([key, value]) => !key && value?.trim());
  if (nameless >= 0) throw new FieldError(name, `row ${nameless + 1} has no name; give it one, or remove it`);
  return rows.filter(([key]) => key);
}

/** Reads a `RowsField` that has one column. */
export function readNames(form: FormData, name: string): string[] {
  return readRows(form, name).map(([key]) => key);
}

/** Makes the additions and removals of a form to the latest list, so that a colleague's stay too. */
export function mergeNames(shown: string[], given: string[], latest: string[]): string[] {
  const kept = latest.filter((name) => given.includes(name) || !shown.includes(name));
  return [...new Set([...kept, ...given.filter((name) => !shown.includes(name))])];
}

/** Puts the field's name before whatever `parse` throws. */
export function withFieldName<T>(name: string, parse: () => T): T {
  try {
    return parse();
  } catch (cause) {
    throw new FieldError(name, `${name}: ${getErrorMessage(cause)}`, { cause });
  }
}
