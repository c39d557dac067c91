// A feature is something that not every agent can do, because of its settings or its age. An agent names its features
// when it registers, and is given no job that needs another.
import type { JobSpec } from "../../proto/gen/muster/v1/job_pb.js";
import { KIND_RULES } from "./kinds.js";
import type { KindName } from "./rules.js";
import { ALL_FIELDS, COMMON_FIELDS } from "./walk.js";

/** The named features depend on an agent's settings. */
export type Feature =
  "containers" | "exec" | "attach" | "forward" | "limits" | IsolationFeature | BuiltInFeature | NamedFeature;

/** One of several things of a sort that an agent's owner has named, as in `mount-data`. */
type NamedFeature = `mount-${string}`;

/** A feature that only older agents lack. `requireNewAgent` declares one. */
export type BuiltInFeature = string & { readonly brand: "built-in feature" };

/**
 * - `isolation`: the agent isolates jobs, by default or with --sandbox or --job-user.
 * - `no-isolation`: its owner lets anyone's jobs run unisolated. With neither of the two, it takes only admins' jobs.
 * - `account-only`: it isolates by --job-user alone, with no bubblewrap, which is too little for a planner's plan.
 * - `host-access`: it has neither --sandbox nor --job-user, so it can take an admin's `run --no-isolation`.
 */
export type IsolationFeature = "isolation" | "no-isolation" | "account-only" | "host-access";

const REQUIREMENTS = ALL_FIELDS.flatMap(({ rule: { agent }, listValues }) =>
  typeof agent === "string" ? [] : { ...agent, listValues },
);

/** The features that every agent of this version has. */
export const BUILT_IN_FEATURES = [
  ...new Set(REQUIREMENTS.filter(({ isBuiltIn }) => isBuiltIn).map(({ feature }) => feature)),
];

const ISOLATING_FEATURES = new Set<string>(
  REQUIREMENTS.filter(({ isolates }) => isolates).map(({ feature }) => feature),
);

export function listRequiredFeatures(spec: JobSpec): Feature[] {
  const required = REQUIREMENTS.filter(({ listValues, appliesTo }) =>
    listValues(spec).some((value) => appliesTo?.(value) ?? true),
  );
  const named = required.flatMap(({ perName, listValues }) => {
    if (!perName) return [];
    const names = listValues(spec).flat();
    return names.map((name) => `${perName.prefix}${name}` as NamedFeature);
  });
  return [...new Set([...required.map(({ feature }) => feature), ...named])];
}

/** Completes "no agent in pool P". */
export function describeMissingFeature(name: Feature): string {
  const { perName } = REQUIREMENTS.find(({ perName }) => perName && name.startsWith(perName.prefix)) ?? {};
  if (perName) return perName.whenMissing(name.slice(perName.prefix.length));
  return REQUIREMENTS.find(({ feature }) => feature === name)?.whenMissing ?? `has ${name}`;
}

/** Whether a job that needs these features runs in an executor that isolates it by itself. */
export function isIsolatedByExecutor(needed: string[]): boolean {
  return needed.some((feature) => ISOLATING_FEATURES.has(feature));
}

/** Lists the ways in which a job of this kind can ask for such an executor. */
export function listIsolationHints(kind: KindName): string[] {
  return COMMON_FIELDS.flatMap(({ rule: { kinds, agent } }) =>
    kinds.includes(kind) && typeof agent !== "string" && agent.isolates ? agent.isolates.hint : [],
  );
}

/** Tells a job's kind from the features that it needs, which works because every kind but `command` has its own. */
export function inferKindName(needed: string[]): KindName {
  const kinds = Object.entries(KIND_RULES);
  const [name = "command"] =
    kinds.find(([, { agent }]) => agent !== "first-release" && needed.includes(agent.feature)) ?? [];
  return name as KindName;
}
