import { quoted } from "./text.js";
import { formatSize, MiB, parseSize } from "./units.js";

export type Labels = Record<string, string>;
/** Amounts by name: `cpu` in cores, `memory` in bytes, `gpu` in whole units, and any other as its owner counts it. */
export type Resources = Record<string, number>;

const NAME = /^[a-z0-9][a-z0-9._/-]{0,99}$/;
const NAME_RULE = "up to 100 lower-case letters, digits and . _ / -, starting with a letter or digit";
const MAX_LABEL_LENGTH = 200;
const MIN_AMOUNT = 0.001;
// Other schedulers count memory in MiB, so a bare number below this is unlikely to mean bytes.
const MIN_MEMORY_WITHOUT_UNIT = 64 * MiB;
// Sums of floating-point amounts are not exact, so comparisons allow this much error.
const TOLERANCE = MIN_AMOUNT / 1000;

export function findLabelProblem(name: string, value: string): string | undefined {
  if (!NAME.test(name)) return `a label's name must be ${NAME_RULE}, unlike ${quoted(name)}`;
  if (value === "" || value.length > MAX_LABEL_LENGTH || /\p{Cc}/u.test(value))
    return `the value of label ${name} must be 1 to ${MAX_LABEL_LENGTH} printable characters`;
  return undefined;
}

export function findResourceProblem(name: string, amount: number): string | undefined {
  if (!NAME.test(name)) return `a resource's name must be ${NAME_RULE}, unlike ${quoted(name)}`;
  if (amount !== 0 && !(amount >= MIN_AMOUNT && amount <= Number.MAX_SAFE_INTEGER))
    return `the amount of ${name} must be 0, or a number from ${MIN_AMOUNT}`;
  if (name === "gpu" && !(Number.isInteger(amount) && amount <= 1024)) return "gpu must be a whole number up to 1024";
  return undefined;
}

/** Reads a label as users type it. Its name may be in any letter case. */
export function parseLabel(name: string, value: string): [string, string] {
  return requireValid([name.trim().toLowerCase(), value.trim()], findLabelProblem);
}

/** Reads an amount as users type it: a number, or for anything but `cpu` and `gpu`, a size such as `2Gi`. */
export function parseResource(given: string, text: string): [string, number] {
  const name = given.trim().toLowerCase();
  const bare = /^(\d+(\.\d*)?|\.\d+)$/.test(text.trim()) ? Number(text) : undefined;
  if (name === "memory" && bare && bare < MIN_MEMORY_WITHOUT_UNIT)
    throw new Error(`memory needs a unit, as in memory=${bare}Mi or memory=${bare}Gi`);
  if (bare !== undefined) return requireValid([name, bare], findResourceProblem);
  if (name === "cpu" || name === "gpu") throw new Error(`expected a plain number for ${name}, such as ${name}=2`);
  return requireValid([name, parseSize(text)], findResourceProblem);
}

function requireValid<Value>(entry: [string, Value], findProblem: (name: string, value: Value) => string | undefined) {
  const problem = findProblem(...entry);
  if (problem) throw new Error(problem);
  return entry;
}

/** Users choose the names, so one such as `constructor` must not find a member of the prototype. */
export function getAmount(resources: Resources, name: string): number {
  return Object.hasOwn(resources, name) ? (resources[name] ?? 0) : 0;
}

/** Counts how many times `wanted` fits in what `used` leaves of `total`. If nothing is wanted, that is infinite. */
export function countFits(wanted: Resources, total: Resources, used: Resources = {}): number {
  let times = Number.POSITIVE_INFINITY;
  for (const [name, amount] of Object.entries(wanted)) {
    const free = getAmount(total, name) - getAmount(used, name);
    if (amount > 0) times = Math.min(times, Math.max(0, Math.floor((free + TOLERANCE) / amount)));
  }
  return times;
}

export function sumResources(parts: Resources[]): Resources {
  const sum: Resources = {};
  for (const part of parts)
    for (const [name, amount] of Object.entries(part)) sum[name] = getAmount(sum, name) + amount;
  return sum;
}

export function formatAmount(name: string, amount: number): string {
  return name === "memory" && amount > 0 ? formatSize(amount) : String(Number(amount.toFixed(3)));
}

export function formatResources(resources: Resources): string {
  return Object.entries(resources)
    .map(([name, amount]) => `${name}=${formatAmount(name, amount)}`)
    .join(", ");
}

export function formatLabels(labels: Labels): string {
  return Object.entries(labels)
    .map((entry) => entry.join("="))
    .join(", ");
}
