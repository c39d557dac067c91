import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { messageOf } from "../../model/errors.js";
import { quoted } from "../../model/text.js";
import { parseDuration } from "../../model/units.js";

/** Exactly as it was typed. */
export function rawText(form: FormData, name: string): string {
  return String(form.get(name) ?? "");
}

export function text(form: FormData, name: string): string {
  return rawText(form, name).trim();
}

export function lines(form: FormData, name: string): string[] {
  return rawText(form, name)
    .split(/\r?\n/)
    .filter((line) => line.trim() !== "");
}

export function duration(form: FormData, name: string) {
  return parsed(name, () => (text(form, name) ? durationFromMs(parseDuration(text(form, name))) : undefined));
}

export function integer(form: FormData, name: string): number {
  if (!/^(-?\d{1,9})?$/.test(text(form, name))) throw new Error(`${name}: expected a whole number of up to 9 digits`);
  return Number(text(form, name));
}

/** Reads a NAME=VALUE from each line. */
export function pairs<Value>(form: FormData, name: string, parse: (name: string, value: string) => [string, Value]) {
  const pairOf = (line: string) => {
    const at = line.indexOf("=");
    if (at < 1) throw new Error(`expected NAME=VALUE on each line, unlike ${quoted(line)}`);
    return parse(line.slice(0, at).trim(), line.slice(at + 1));
  };
  return parsed(name, () => Object.fromEntries(lines(form, name).map(pairOf)));
}

function parsed<T>(name: string, parse: () => T): T {
  try {
    return parse();
  } catch (cause) {
    throw new Error(`${name}: ${messageOf(cause)}`, { cause });
  }
}
