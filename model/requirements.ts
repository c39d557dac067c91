// What a job requires of an agent's labels. `zone=a,b` takes either value. `zone!=a,b` takes neither, and is kept under the
// name `zone!`, which no label can have.
import { findLabelProblem, type Labels } from "./resources.js";

export type Requirements = Record<string, string>;

export function findRequirementProblem(key: string, values: string): string | undefined {
  return findLabelProblem(getLabelName(key), values);
}

/** Reads a requirement as users type it, split at its `=`. */
export function parseRequirement(givenKey: string, givenValues: string): [string, string] {
  const [key, values] = [givenKey.trim().toLowerCase().replace(/\s+!$/, "!"), givenValues.trim()];
  if (values.startsWith("="))
    throw new Error(`a label is compared with one =, as in ${key}=${values.replace(/^=+/, "")}`);
  const problem = findRequirementProblem(key, values);
  if (problem) throw new Error(problem);
  return [key, values];
}

export function getLabelName(key: string): string {
  return key.endsWith("!") ? key.slice(0, -1) : key;
}

/** A label's own value may have commas in it, so the whole text counts as one of the values. */
export function listValues(values: string): string[] {
  return values.includes(",") ? [...values.split(/ *, */), values] : [values];
}

/** An agent that lacks a label meets any `!=` on it. */
export function meetsRequirements(labels: Labels, requirements: Requirements): boolean {
  return Object.entries(requirements).every(([key, values]) => {
    const name = getLabelName(key);
    const isListed = listValues(values).some((value) => labels[name] === value);
    return isListed === (name === key);
  });
}
