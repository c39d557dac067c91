import { LIMITS } from "../../../model/limits.js";
import { actionOf, type Change, type ShownPlan } from "../../../model/plans.js";
import { truncate } from "../../../model/text.js";

export type Shown = { text: string } | "sensitive" | "unknown";

/** One value that changes. A side is missing where there is no value. */
export interface Difference {
  path: string;
  before?: Shown;
  after?: Shown;
  forcesReplacement?: boolean;
}

export interface Entry {
  address: string;
  action: string;
  note?: string;
  compare(): { differences: Difference[]; unchanged: number };
}

export interface Details {
  resources: Entry[];
  outputs: Difference[];
}

type Step = string | number;
type Sides = Pick<Change, "before" | "after" | "before_sensitive" | "after_sensitive" | "after_unknown">;

const LONGEST_VALUE = 4000;

/** Reads what `show -json` printed. No sensitive value gets into the result. */
export function detailsOf(json: string): Details {
  const plan: ShownPlan = JSON.parse(json, keepLongIntegers);
  const secrets = secretsOf(plan);
  const resources = (plan.resource_changes ?? []).flatMap((resource): Entry[] => {
    const { address, previous_address: previous = address, deposed, mode, change } = resource;
    const action = mode === "managed" && actionOf(resource);
    const note = previous === address ? deposed && `deposed object ${deposed}` : `moved from ${previous}`;
    // What is forgotten has no "after", and yet loses nothing.
    const sides = action === "forget" ? {} : change;
    return action ? [{ address, action, note, compare: () => compare(sides, [], secrets) }] : [];
  });
  const outputs = Object.entries(plan.output_changes ?? {}).flatMap(
    ([name, change]) => compare(change, [name], secrets).differences,
  );
  return { resources, outputs };
}

function compare(change: Change, root: Step[], secrets: string[]) {
  const differences: Difference[] = [];
  let unchanged = 0;
  // Within one resource, even a number or a short text that equals a marked one is likely a copy of it.
  const ownSecrets = new Set(markedIn(change));
  const visit = (sides: Sides, steps: Step[]): void => {
    const { before, after } = sides;
    // A mark on either side hides both, since the value may well be the same.
    const isSensitive = sides.before_sensitive === true || sides.after_sensitive === true;
    const isUnknown = sides.after_unknown === true;
    const isOneShape =
      [before, after].every((side) => side == null || isContainer(side)) &&
      (before == null || after == null || Array.isArray(before) === Array.isArray(after));
    const keys = isSensitive || isUnknown || !isOneShape ? [] : keysOf(before, after, sides.after_unknown);
    for (const key of keys) visit(childOf(sides, key), [...steps, key]);
    if (keys.length > 0 || (before == null && after == null && !isUnknown)) return;
    if (!isUnknown && textOf(before) === textOf(after)) return void unchanged++;

    const isHidden = isSensitive || [sides.before_sensitive, sides.after_sensitive].some(hasMark);
    const show = (value: unknown): Shown | undefined => {
      if (value == null) return undefined;
      const isCopy = leavesOf(value, true).some(
        (leaf) => ownSecrets.has(leaf) || (typeof leaf === "string" && secrets.some((secret) => leaf.includes(secret))),
      );
      return isHidden || isCopy ? "sensitive" : { text: truncate(textOf(value), LONGEST_VALUE) };
    };
    const forcesReplacement = change.replace_paths?.some((path) => path.every((step, at) => step === steps[at]));
    differences.push({
      path: pathOf(steps),
      before: show(before),
      after: isUnknown ? "unknown" : show(after),
      forcesReplacement,
    });
  };
  visit(change, root);
  return { differences, unchanged };
}

/** Providers copy values to attributes that have no mark, so whatever holds a marked string is hidden too. */
function secretsOf({ resource_changes = [], output_changes = {}, variables = {}, configuration }: ShownPlan): string[] {
  const changes = [...resource_changes.map(({ change }) => change), ...Object.values(output_changes)];
  const declared = configuration?.root_module?.variables ?? {};
  const leaves = [
    ...changes.flatMap(markedIn),
    ...Object.entries(variables).flatMap(([name, { value }]) => leavesOf(value, declared[name]?.sensitive)),
  ];
  return [...new Set(leaves)]
    .filter((leaf) => typeof leaf === "string")
    .filter((text) => text.length >= LIMITS.leastMaskedBytes);
}

function markedIn({ before, after, before_sensitive, after_sensitive }: Change): unknown[] {
  return [...leavesOf(before, before_sensitive), ...leavesOf(after, after_sensitive)];
}

/** The strings and numbers of a value that lie under a mark. */
function leavesOf(value: unknown, marks: unknown): unknown[] {
  if (!marks || value == null || value === "" || typeof value === "boolean") return [];
  if (!isContainer(value)) return marks === true ? [value] : [];
  return keysOf(value).flatMap((key) => leavesOf(value[key], marks === true || at(marks, key)));
}

function hasMark(marks: unknown): boolean {
  return marks === true || keysOf(marks).some((key) => hasMark(at(marks, key)));
}

function childOf(sides: Sides, key: Step): Sides {
  const names = ["before", "after", "before_sensitive", "after_sensitive", "after_unknown"] as const;
  return Object.fromEntries(names.map((name) => [name, at(sides[name], key)]));
}

function keysOf(...values: unknown[]): Step[] {
  const containers = values.filter(isContainer);
  if (containers.some(Array.isArray)) return [...new Set(containers.flatMap((list) => Object.keys(list).map(Number)))];
  return [...new Set(containers.flatMap(Object.keys))].sort();
}

function at(value: unknown, key: Step): unknown {
  return isContainer(value) && Object.hasOwn(value, key) ? value[key] : undefined;
}

function isContainer(value: unknown): value is Record<Step, unknown> {
  return typeof value === "object" && value !== null;
}

function pathOf(steps: Step[]): string {
  const parts = steps.map((step) =>
    typeof step === "string" && /^[A-Za-z_][\w-]*$/.test(step) ? `.${step}` : `[${JSON.stringify(step)}]`,
  );
  return parts.join("").replace(/^\./, "");
}

function textOf(value: unknown): string {
  if (typeof value === "bigint" || (typeof value === "string" && value.includes("\n"))) return String(value);
  return JSON.stringify(value ?? null, (_key, inner) => (typeof inner === "bigint" ? String(inner) : inner));
}

/** As numbers, two long integers that differ could look the same. Older browsers give no source. */
function keepLongIntegers(_key: string, value: unknown, { source = "" }: { source?: string } = {}): unknown {
  return typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;
}
