import { type Duration, durationFromMs } from "@bufbuild/protobuf/wkt";
import { parseLabel, parseResource } from "../../model/fit.js";
import { imageProblem } from "../../model/images.js";
import { parseProbe } from "../../model/probes.js";
import { UNLIMITED } from "../../model/retries.js";
import { printable } from "../../model/text.js";
import { duration, integer, nonEmpty, oneOf, type Parser, truth } from "../values.js";

export type JsonSchema = Record<string, unknown>;

/** A kind of value: how help shows it, how its text is read, and what an editor should accept for it. */
export interface Kind<Value> {
  /** A switch has none. */
  placeholder?: string;
  parse: Parser<Value>;
  schema: JsonSchema;
}

/** Muster reads `1.10` and `true` as text, but an editor does not. */
export const ANY_TEXT: JsonSchema = { type: ["string", "number", "boolean"] };

const STOP_SIGNALS = ["TERM", "INT", "HUP", "QUIT", "KILL", "USR1", "USR2", "ABRT", "ALRM", "WINCH"];
const LONGEST_NAME = 200;
const MOST_RETRIES = 1000;
const LARGEST_INT32 = 2 ** 31 - 1;

export const SWITCH: Kind<boolean> = {
  parse: truth,
  schema: { enum: [true, false, "true", "false", "yes", "no", "on", "off"] },
};

export function text(placeholder: string): Kind<string> {
  return { placeholder, parse: nonEmpty, schema: ANY_TEXT };
}

export function wholeNumber(least: number, most = LARGEST_INT32): Kind<number> {
  const schema = { type: ["integer", "string"], minimum: least, maximum: most, pattern: "^[+-]?[0-9]+$" };
  return { placeholder: "n", parse: integer(least, most), schema };
}

export function timeSpan(leastMs: number, mostDays: number): Kind<Duration> {
  return {
    placeholder: "duration",
    parse: (given) => durationFromMs(duration(leastMs, mostDays)(given)),
    schema: { type: ["string", "number"], minimum: 0, pattern: "^[0-9.]+$|^([0-9.]+(ms|s|m|h|d) *)+$" },
  };
}

export function choice<const Choice extends string>(placeholder: string, choices: readonly Choice[]): Kind<Choice> {
  return { placeholder, parse: oneOf(choices), schema: { enum: choices } };
}

export const NAME: Kind<string> = {
  ...text("name"),
  parse(given) {
    if ([...nonEmpty(given)].length > LONGEST_NAME || printable(given) !== given)
      throw new Error(`expected a name of up to ${LONGEST_NAME} printable characters`);
    return given;
  },
};

export const SIGNAL: Kind<string> = {
  placeholder: "signal",
  parse: (given) => `SIG${oneOf(STOP_SIGNALS)(given.replace(/^sig/i, ""))}`,
  schema: { enum: STOP_SIGNALS.flatMap((name) => [name, `SIG${name}`]) },
};

export const GROUP: Kind<{ name: string; limit: number }> = {
  ...text("name[:limit]"),
  parse(given) {
    const [, name = given, limit = "1"] = /^(.*):(.*)$/s.exec(given) ?? [];
    if (!/^0*[1-9]\d{0,8}$/.test(limit.trim()))
      throw new Error("expected NAME or NAME:LIMIT with a limit from 1, as in deploy:2 or deploy:eu:1");
    return { name: NAME.parse(name), limit: Number(limit) };
  },
};

export const RETRIES: Kind<number> = {
  placeholder: "n",
  parse(given) {
    if (given.trim().toLowerCase() === "unlimited") return UNLIMITED;
    if (!/^\+?\d+$/.test(given.trim()) || Number(given) > MOST_RETRIES)
      throw new Error(`expected a whole number from 0 to ${MOST_RETRIES}, or unlimited`);
    return Number(given);
  },
  schema: { ...wholeNumber(0, MOST_RETRIES).schema, pattern: "^(\\+?[0-9]+|unlimited)$" },
};

export const IMAGE: Kind<string> = {
  placeholder: "image",
  parse(given) {
    const problem = imageProblem(given.trim());
    if (problem) throw new Error(problem);
    return given.trim();
  },
  schema: { type: "string" },
};

export const PROBE: Kind<string> = {
  placeholder: "probe",
  parse(given) {
    parseProbe(given);
    return given.trim();
  },
  schema: { type: "string", pattern: "^(tcp:[0-9]+$|http://)" },
};

export const GLOB: Kind<string> = {
  ...text("glob"),
  parse(given) {
    if (/^!?\/|(^!?|\/)\.\.(\/|$)/.test(nonEmpty(given))) throw new Error("expected a path inside the job's folder");
    return given;
  },
};

export const FOLDER_ON_AGENT: Kind<string> = {
  placeholder: "dir",
  parse(given) {
    if (!given.startsWith("/")) throw new Error("expected an absolute path on the agent");
    return given;
  },
  schema: { type: "string", pattern: "^/" },
};

/** By itself, a shell goes on after a line that fails, and the job could then succeed. */
export const SCRIPT: Kind<string> = {
  ...text("command"),
  parse: (given) => (nonEmpty(given).trim().includes("\n") ? `set -e; ${given}` : given),
};

export const VARIABLE: Kind<Record<string, string>> = {
  ...text("name=value"),
  parse(given) {
    const [name, value] = pairOf(given);
    if (name.startsWith("MUSTER_JOB_")) throw new Error("Muster sets the MUSTER_JOB_ variables itself; rename it");
    return { [name]: value };
  },
};

export const LABEL: Kind<Record<string, string>> = {
  ...text("label=value"),
  parse: (given) => pairsOf(given, parseLabel),
};

export const AMOUNTS: Kind<Record<string, number>> = {
  placeholder: "name=amount",
  parse: (given) => pairsOf(given, parseResource),
  schema: { type: ["number", "string"], minimum: 0, pattern: "^[0-9.]+ ?([kKmMgGtT][iI]?)?[bB]?$" },
};

/** Commas may join several, as in an agent's own flags. */
function pairsOf<Value>(given: string, parse: (name: string, value: string) => [string, Value]) {
  return Object.fromEntries(given.split(/,(?=[^,=]*=)/).map((pair) => parse(...pairOf(pair))));
}

function pairOf(given: string): [string, string] {
  const [, name, value] = /^([^=]+)=(.*)$/s.exec(given) ?? [];
  if (name === undefined || value === undefined) throw new Error("expected NAME=VALUE");
  return [name, value];
}
