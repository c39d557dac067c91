// In a batch with variables, each member's item gives their values, as in: NODE=20 TITLE="a b". So whatever stores,
// shows, searches or retries an item does the same for a member's variables.
import type { JobSpec } from "../../proto/gen/muster/v1/job_pb.js";
import { quoted } from "../text.js";

/** Members' variables: a name for each column, and a row for each member. */
export interface Sweep {
  variables: string[];
  rows: string[][];
}

export const MAX_SWEEP_VARIABLES = 200;
export const QUOTED_VALUE = String.raw`"[^"\\]*(?:\\["\\nr][^"\\]*)*"`;

const VALUE = String.raw`${QUOTED_VALUE}|[^\s"]*`;
const ASSIGNMENT = new RegExp(`(\\w+)=(${VALUE})`, "g");
const ESCAPES: Record<string, string> = { "\n": "n", "\r": "r" };
const UNESCAPES: Record<string, string> = { n: "\n", r: "\r" };
const SET_BY_MUSTER = /^(MUSTER_.*|CUDA_VISIBLE_DEVICES|CUDA_DEVICE_ORDER|NVIDIA_VISIBLE_DEVICES|TMPDIR|PATH)$/;
const SET_BY_SHELLS = /^(PWD|PPID|RANDOM|SECONDS|LINENO|OPTIND|_)$/;

export function formatItem(variables: string[], values: string[]): string {
  return values.map((value, index) => `${variables[index]}=${/[\s"]/.test(value) ? quote(value) : value}`).join(" ");
}

export function readItemVariables(item: string): Record<string, string> {
  return Object.fromEntries([...item.matchAll(ASSIGNMENT)].map(([, name, value = ""]) => [name, unquote(value)]));
}

export function quote(value: string): string {
  return `"${value.replace(/["\\\n\r]/g, (char) => `\\${ESCAPES[char] ?? char}`)}"`;
}

export function unquote(text: string): string {
  return text.startsWith('"') ? text.slice(1, -1).replace(/\\(.)/g, (_, char) => UNESCAPES[char] ?? char) : text;
}

export function isVariableName(name: string): boolean {
  return /^[A-Za-z_]\w{0,199}$/.test(name) && name !== "__proto__";
}

export function findNamesProblem(names: string[]): string | undefined {
  if (names.length > MAX_SWEEP_VARIABLES) return `a batch has ${MAX_SWEEP_VARIABLES} variables at most`;
  const bad = names.find((name) => !isVariableName(name));
  if (bad !== undefined) {
    const meant = bad.replace(/\W+/g, "_").replace(/^[_\d]+|_+$/g, "");
    const remedy = isVariableName(meant) ? `; write ${meant}` : "";
    return `a variable's name has only letters, digits and _, and no digit first, unlike ${quoted(bad)}${remedy}`;
  }
  const reserved = names.find((name) => SET_BY_MUSTER.test(name));
  if (reserved) return `${reserved} would replace a variable that Muster sets; rename it`;
  const overwritten = names.find((name) => SET_BY_SHELLS.test(name));
  if (overwritten) return `a shell sets ${overwritten} itself, so a script would not get its value; rename it`;
  const twice = names.find((name, index) => names.indexOf(name) < index);
  return twice && `variable ${twice} is given twice; rename one`;
}

/** Finds a word that was plainly meant to be replaced by a member's value, and that the program would get as it is. */
function findUnreplacedWord(argv: string[], variables: string[]): string | undefined {
  const names = `(?:${variables.join("|")})`;
  const inBraces = new RegExp(String.raw`(?<=^|(?:^|\s)--?[\w-]+[ =])\{${names}\}(?=\s|$)`);
  const withDollar = new RegExp(String.raw`(?<=^|^--?[\w-]+=)\$(?:${names}|\{${names}\})$`);
  const words = argv.map((word, index) => {
    const isScript = /^-\w*[ce]$/.test(argv[index - 1] ?? "");
    return inBraces.exec(word)?.[0] ?? (isScript ? undefined : withDollar.exec(word)?.[0]);
  });
  return words.find(Boolean);
}

export function findSweepProblem({ batch, secrets, identities, kind }: JobSpec): string | undefined {
  if (!batch?.variables.length) return undefined;
  const { variables, items, placeholder } = batch;
  const problem = findNamesProblem(variables);
  if (problem) return problem;
  const taken = [...secrets.map(({ variable }) => variable), ...Object.keys(identities)];
  const twice = variables.find((name) => taken.includes(name));
  if (twice) return `variable ${twice} is each member's own, so no secret or identity can set it; rename one`;
  if (placeholder) return "--placeholder does not go with --matrix or --each-row; read the variables in a shell";
  const word = findUnreplacedWord(kind.case === "command" ? kind.value.argv : [], variables);
  if (word) {
    const example = `sh -c 'COMMAND "$${word.replace(/\W/g, "")}"'`;
    return `every member would get the text ${word}, and not its value; read the variable in a shell, as in: ${example}`;
  }
  const pattern = new RegExp(`^${variables.map((name) => `${name}=(?:${VALUE})`).join(" ")}$`);
  const bad = items.findIndex((item) => !pattern.test(item));
  if (bad < 0) return undefined;
  const form = variables.map((name) => `${name}=VALUE`).join(" ");
  return `item ${bad + 1} must be ${quoted(form)}, with quotes around a value that has a space or a quote`;
}
