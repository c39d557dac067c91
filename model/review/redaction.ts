// Finds what must be hidden. The engine marks sensitive values, but providers copy them to attributes with no mark,
// and it knows nothing of the job's secrets.
import { LIMITS } from "../limits.js";
import {
  type EngineChange,
  type EnginePlan,
  getMember,
  isContainer,
  readNumber,
  type StateModule,
} from "./engine-plan.js";

export const MASK_TEXT = "***";

export interface JobSecrets {
  /** Puts stars in place of the job's secrets. */
  mask(text: string): string;
  /** The environment variables that were set from secrets. */
  variables: string[];
}

export interface PlanRedactor {
  /** Puts stars in place of the job's secrets, and of the strings that are sensitive anywhere in the plan. */
  mask(text: string): string;
  /** Whether a value, held under that key, equals a sensitive one. */
  isCopy(value: unknown, key: string): boolean;
  /** Whether an old value of this change is hidden as a whole, since a secret in it could not be told from the rest. */
  hidesWholeValue?: boolean;
}

/** Returns what to hide in each change of the plan, or with no change given, anywhere in it. */
export function prepareRedaction(plan: EnginePlan, secrets: JobSecrets): (change?: EngineChange) => PlanRedactor {
  const changes = listAllChanges(plan);
  const fromSecrets = listFromSecrets(plan, secrets);
  const marked = listSensitive(plan, secrets).map(({ value }) => value);
  const maskVariables = createMask(fromSecrets.map(({ value }) => value));
  const maskSecrets = (text: string) => maskVariables(secrets.mask(text));
  const earlier = changes.flatMap(({ before, after }) => findEarlierSecrets(before, after, maskSecrets));
  const maskMarked = createMask([...marked, ...earlier.map(({ text }) => text)]);
  const collections = new Set(marked.filter(isContainer).map((value) => JSON.stringify(value)));
  // The job's mask goes first, because it also knows a secret's encoded forms, and stars inside one would spoil that.
  const mask = (text: string) => maskMarked(secrets.mask(text));

  return (change = {}) => {
    // Within one resource, even a number or a short text that equals a marked one is likely a copy of it.
    const own = new Set(listMarkedSides(change).map(({ value, key }) => identifyCopy(value, key)));
    const isCopy = (value: unknown, key: string) =>
      isContainer(value)
        ? collections.size > 0 && collections.has(JSON.stringify(value))
        : own.has(identifyCopy(value, key));
    const hidesWholeValue = findEarlierSecrets(change.before, change.after, maskSecrets).some(({ isWhole }) => isWhole);
    return { mask, isCopy, hidesWholeValue };
  };
}

/** Lists every value of the plan, and every part of one, that is marked as sensitive or comes from a secret. */
export function listSensitive(plan: EnginePlan, secrets: JobSecrets): Marked[] {
  const declared = plan.configuration?.root_module?.variables ?? {};
  return [
    ...listAllChanges(plan).flatMap(listMarkedSides),
    ...listMarkedInState(plan.prior_state?.values?.root_module ?? {}),
    ...(plan.action_invocations ?? []).flatMap((action) => listMarked(action.config_values, action.config_sensitive)),
    ...listVariables(plan, (name) => declared[name]?.sensitive === true),
    ...listFromSecrets(plan, secrets),
  ];
}

function listAllChanges(plan: EnginePlan): EngineChange[] {
  return [
    ...[...(plan.resource_changes ?? []), ...(plan.resource_drift ?? [])].map(({ change }) => change),
    ...(plan.deferred_changes ?? []).map(({ resource_change }) => resource_change.change),
    ...Object.values(plan.output_changes ?? {}),
  ];
}

/** The engine parses a secret that sets a map or a list, so its parts appear without the rest of it. */
function listFromSecrets(plan: EnginePlan, { variables }: JobSecrets): Marked[] {
  return listVariables(plan, (name) => variables.includes(`TF_VAR_${name}`));
}

function listVariables({ variables }: EnginePlan, isMarked: (name: string) => boolean): Marked[] {
  return Object.entries(variables ?? {}).flatMap(([name, { value }]) => listMarked(value, isMarked(name), "value"));
}

/** There are only two booleans, so one counts as a copy only under the same name. */
export function identifyCopy(value: unknown, key: string): string {
  return JSON.stringify(typeof value === "boolean" ? [key, value] : value);
}

type Marked = { value: unknown; key: string };

function listMarkedSides({ before, after, before_sensitive, after_sensitive }: EngineChange): Marked[] {
  return [...listMarked(before, before_sensitive), ...listMarked(after, after_sensitive)];
}

function listMarkedInState({ resources = [], child_modules = [] }: StateModule): Marked[] {
  return [
    ...resources.flatMap(({ values, sensitive_values }) => listMarked(values, sensitive_values)),
    ...child_modules.flatMap(listMarkedInState),
  ];
}

/** Lists every part of a value that is marked as sensitive, at any depth, unless it is empty. */
function listMarked(value: unknown, marks: unknown, key = ""): Marked[] {
  if (!marks || value == null || value === "") return [];
  const itself = marks === true ? [{ value, key }] : [];
  if (!isContainer(value)) return itself;
  const members = Object.entries(value).flatMap(([name, member]) =>
    listMarked(member, marks === true || getMember(marks, name), name),
  );
  return members.length > 0 ? [...itself, ...members] : [];
}

type EarlierSecret = { text: string; isWhole: boolean };

/**
 * A job masks its secrets' earlier values, but a state may hold one that Muster never had, as after a migration. So
 * wherever the new value has a secret, the text that the old value had in its place is treated as a secret too.
 */
function findEarlierSecrets(before: unknown, after: unknown, mask: JobSecrets["mask"]): EarlierSecret[] {
  if (isContainer(before) && isContainer(after))
    return Object.keys(after).flatMap((key) => findEarlierSecrets(getMember(before, key), after[key], mask));
  const [old, current] = [before, after].map((value) => readNumber(value) ?? value);
  if (typeof old !== "string" || typeof current !== "string" || old === current) return [];
  const masked = mask(current);
  if (masked === current) return [];
  const surroundings = masked.split(MASK_TEXT);
  const oldMasked = mask(old);
  if (oldMasked.split(MASK_TEXT).length >= surroundings.length) return [];
  const parts = cutBetween(oldMasked, surroundings);
  if (!parts) return [old, oldMasked].map((text) => ({ text, isWhole: true }));
  return parts.filter((part) => part !== MASK_TEXT).map((text) => ({ text, isWhole: false }));
}

/** If the text consists of these parts, in order, with something between them, returns what is between them. */
function cutBetween(text: string, [first = "", ...rest]: string[]): string[] | undefined {
  const last = rest.pop() ?? "";
  if (!text.startsWith(first) || !text.endsWith(last)) return undefined;
  let remaining = text.slice(first.length, text.length - last.length);
  const between: string[] = [];
  for (const part of rest) {
    const index = remaining.indexOf(part);
    // If a part is there twice, one of them may be inside the secret.
    if (index < 0 || index !== remaining.lastIndexOf(part)) return undefined;
    between.push(remaining.slice(0, index));
    remaining = remaining.slice(index + part.length);
  }
  return [...between, remaining];
}

/** A plan can have thousands of sensitive strings, so they are looked up by their first characters. */
export function createMask(sensitive: unknown[]): (text: string) => string {
  const width = LIMITS.minMaskedBytes;
  const byStart = new Map<string, Set<string>>();
  for (const text of sensitive.map((value) => (typeof value === "string" ? (readNumber(value) ?? value) : ""))) {
    if (text.length < width) continue;
    const escaped = JSON.stringify(text).slice(1, -1);
    // This is how jsonencode writes it.
    const encoded = escaped.replace(/[<>&]/g, (char) => `\\u00${char.charCodeAt(0).toString(16)}`);
    for (const form of [text, escaped, encoded]) {
      const start = form.slice(0, width);
      byStart.set(start, (byStart.get(start) ?? new Set<string>()).add(form));
    }
  }
  return (text) => {
    if (byStart.size === 0) return text;
    let masked = "";
    let hiddenUpTo = 0;
    for (let index = 0; index + width <= text.length; index++) {
      for (const form of byStart.get(text.slice(index, index + width)) ?? []) {
        if (!text.startsWith(form, index)) continue;
        if (index >= hiddenUpTo) masked += text.slice(hiddenUpTo, index) + MASK_TEXT;
        hiddenUpTo = Math.max(hiddenUpTo, index + form.length);
      }
    }
    return masked + text.slice(hiddenUpTo);
  };
}
