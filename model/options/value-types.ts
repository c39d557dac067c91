import { type Duration, durationFromMs } from "@bufbuild/protobuf/wkt";
import { parseProbe } from "../probes.js";
import { MAX_RETRIES, parseArtifactGlob, parseImage, parseName, parseRetries } from "../readers/job-values.js";
import {
  type Pair,
  parseChoice,
  parseDurationWithin,
  parseInteger,
  parseNonEmpty,
  parsePair,
  parsePairs,
  parseSwitch,
  toRecord,
} from "../readers/values.js";
import { parseRequirement } from "../requirements.js";
import { parseResource } from "../resources.js";

export type JsonSchema = Record<string, unknown>;

/**
 * The type of an option's value: how help shows it, how its text is parsed, and what an editor should accept for it.
 */
export interface ValueType<Value> {
  /** What help shows for the value. A switch has no placeholder. */
  placeholder?: string;
  parse: (text: string) => Value;
  schema: JsonSchema;
  /** Lists the names that a value sets, so that an option which gives one name two different values can be refused. */
  listPairs?(value: Value): Pair<unknown>[];
  /** For an option that takes a map of lists: writes one list as it would follow NAME= in the flag. */
  joinList?(texts: string[]): string;
}

/** Muster reads an unquoted `1.10` or `true` as text, but to an editor they are a number and a boolean. */
export const ANY_TEXT: JsonSchema = { type: ["string", "number", "boolean"] };

const STOP_SIGNALS = ["TERM", "INT", "HUP", "QUIT", "KILL", "USR1", "USR2", "ABRT", "ALRM", "WINCH"];
const MAX_INT32 = 2 ** 31 - 1;

export const SWITCH: ValueType<boolean> = {
  parse: parseSwitch,
  schema: { enum: [true, false, "true", "false", "yes", "no", "on", "off"] },
};

export function text(placeholder: string): Omit<ValueType<string>, "listPairs"> {
  return { placeholder, parse: parseNonEmpty, schema: ANY_TEXT };
}

export function wholeNumber(min: number, max = MAX_INT32): ValueType<number> {
  const schema = { type: ["integer", "string"], minimum: min, maximum: max, pattern: "^[+-]?[0-9]+$" };
  return { placeholder: "n", parse: (given) => parseInteger(given, min, max), schema };
}

export function timeSpan(minMs: number, maxDays: number): ValueType<Duration> {
  return {
    placeholder: "duration",
    parse: (given) => durationFromMs(parseDurationWithin(given, minMs, maxDays)),
    schema: { type: ["string", "number"], minimum: 0, pattern: "^[0-9.]+$|^([0-9.]+(ms|s|m|h|d) *)+$" },
  };
}

export function choice<const Choice extends string>(
  placeholder: string,
  choices: readonly Choice[],
): ValueType<Choice> {
  return { placeholder, parse: (given) => parseChoice(given, choices), schema: { enum: choices } };
}

export const NAME: ValueType<string> = { ...text("name"), parse: parseName };

export const SIGNAL: ValueType<string> = {
  placeholder: "signal",
  parse: (given) => `SIG${parseChoice(given.replace(/^sig/i, ""), STOP_SIGNALS)}`,
  schema: { enum: STOP_SIGNALS.flatMap((name) => [name, `SIG${name}`]) },
};

export const GROUP: ValueType<{ name: string; limit: number }> = {
  ...text("name[:limit]"),
  parse(given) {
    const [, name = given, limit = "1"] = /^(.*):(.*)$/s.exec(given) ?? [];
    if (!/^0*[1-9]\d{0,8}$/.test(limit.trim()))
      throw new Error("expected NAME or NAME:LIMIT with a limit from 1, as in deploy:2 or deploy:eu:1");
    return { name: NAME.parse(name), limit: Number(limit) };
  },
};

export const RETRIES: ValueType<number> = {
  placeholder: "n",
  parse: parseRetries,
  schema: { ...wholeNumber(0, MAX_RETRIES).schema, pattern: "^(\\+?[0-9]+|unlimited)$" },
};

export const IMAGE: ValueType<string> = { placeholder: "image", parse: parseImage, schema: { type: "string" } };

export const PROBE: ValueType<string> = {
  placeholder: "probe",
  parse(given) {
    parseProbe(given);
    return given.trim();
  },
  schema: { type: "string", pattern: "^(tcp:[0-9]+$|http://)" },
};

export const GLOB: ValueType<string> = { ...text("glob"), parse: parseArtifactGlob };

export const FOLDER_ON_AGENT: ValueType<string> = {
  placeholder: "dir",
  parse(given) {
    if (!given.startsWith("/")) throw new Error("expected an absolute path on the agent");
    return given;
  },
  schema: { type: "string", pattern: "^/" },
};

export const SCRIPT = text("command");

export const VARIABLE: ValueType<Record<string, string>> = {
  ...text("name=value"),
  parse(given) {
    const [name, value] = parsePair(given);
    if (/\s/.test(name)) throw new Error("expected NAME=VALUE, with no space before the =");
    if (name.startsWith("MUSTER_JOB_")) throw new Error("Muster sets the MUSTER_JOB_ variables itself; rename it");
    return { [name]: value };
  },
};

export const REQUIREMENT: ValueType<Record<string, string>> = {
  ...text("label=value"),
  parse: (given) => toRecord(parsePairs(given, parseRequirement)),
  joinList: (values) => values.join(","),
  listPairs: Object.entries,
};

export const AMOUNTS: ValueType<Record<string, number>> = {
  placeholder: "name=amount",
  parse: (given) => toRecord(parsePairs(given, parseResource)),
  listPairs: Object.entries,
  schema: { type: ["number", "string"], minimum: 0, pattern: "^[0-9.]+ ?([kKmMgGtT][iI]?)?[bB]?$" },
};
