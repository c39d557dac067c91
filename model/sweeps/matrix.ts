import { LIMITS } from "../limits.js";
import { type Pair, parsePair } from "../readers/values.js";
import { quoted } from "../text.js";
import { formatSize } from "../units.js";
import { findNamesProblem, formatItem, QUOTED_VALUE, quote, type Sweep, unquote } from "./items.js";

/** A variable, and the values that it takes in turn. */
export type Axis = Pair<string[]>;

const LISTED_VALUE = new RegExp(String.raw`\s*(?:(${QUOTED_VALUE})\s*|([^,]*)),`, "gy");
const ONE_MEMBER: Sweep = { variables: [], rows: [[]] };
const MOST: { members: number; expandedBytes: number } = {
  members: LIMITS.jobsPerSubmission,
  expandedBytes: LIMITS.requestBytes,
};

/** Reads NAME=A,B. A value with a comma goes in double quotes. */
export function parseAxis(text: string): Axis {
  const [name, list] = parsePair(text, "NAME=A,B, as in NODE=20,22");
  const problem = findNamesProblem([name]);
  if (problem) throw new Error(problem);
  const words = [...`${list},`.matchAll(LISTED_VALUE)].map(([, inQuotes, bare = ""]) => ({ inQuotes, bare }));
  if (words.some(({ inQuotes, bare }) => !inQuotes && bare.trim() === ""))
    throw new Error(`variable ${name} lacks a value; for an empty one, write ""`);
  const pair = words.find(({ bare }) => /^\w+=/.test(bare));
  if (pair && !words[0]?.bare.includes("="))
    throw new Error(`${quoted(pair.bare)} looks like another variable; give it by itself, or put quotes around it`);
  return [name, words.map(({ inQuotes, bare }) => (inQuotes ? unquote(inQuotes) : bare.trim()))];
}

/** The inverse of what `parseAxis` does after the =. */
export function formatAxisValues(values: string[]): string {
  return values.map((value) => (/^[^\s",=]+$/.test(value) ? value : quote(value))).join(",");
}

/**
 * Returns the fields of a batch that has a member for each combination of the axes' values, and of `base`'s rows. The
 * last axis changes fastest.
 */
export function expandMatrix(axes: Axis[], base = ONE_MEMBER, limits = MOST): { variables: string[]; items: string[] } {
  const variables = [...base.variables, ...axes.map(([name]) => name)];
  const problem = findNamesProblem(variables);
  if (problem) throw new Error(problem);
  const count = axes.reduce((product, [, values]) => product * values.length, base.rows.length);
  if (count > limits.members)
    throw new Error(`that makes ${count} members, and the limit is ${limits.members}; split it`);
  let items = base.rows.map((row) => formatItem(base.variables, row));
  for (const [name, values] of axes) {
    const assignments = values.map((value) => formatItem([name], [value]));
    if (sumLengths(items) * values.length + sumLengths(assignments) * items.length > limits.expandedBytes)
      throw new Error(`the members' variables pass the limit of ${formatSize(limits.expandedBytes)}; split the batch`);
    items = items.flatMap((item) => assignments.map((assignment) => (item ? `${item} ${assignment}` : assignment)));
  }
  return { variables, items };
}

/** For a program: `batch: buildMatrix({ NODE: ["20", "22"] })`. */
export function buildMatrix(matrix: Record<string, string[]>): { variables: string[]; items: string[] } {
  const axes = Object.entries(matrix);
  if (axes.length === 0 || axes.some(([, values]) => values.length === 0))
    throw new Error("a matrix needs a variable, and each variable a value");
  return expandMatrix(axes.map(([name, values]) => [name, values.map(String)]));
}

function sumLengths(texts: string[]): number {
  return texts.reduce((sum, { length }) => sum + length, 0);
}
