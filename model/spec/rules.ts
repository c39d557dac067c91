// What must be decided about each field of a job's spec. fields.ts and kinds.ts hold the decisions, in records that do
// not compile while a field of job.proto lacks an entry.
import type { JobSpec } from "../../proto/gen/muster/v1/job_pb.js";
import type { RoleName } from "../roles.js";
import type { BuiltInFeature, Feature } from "./features.js";

export type KindName = NonNullable<JobSpec["kind"]["case"]>;

export type FieldName<Message> = Exclude<keyof Message & string, `$${string}`>;

/** The fields of `JobSpec` that are the same for every kind of job. */
export type SpecFieldName = Exclude<FieldName<JobSpec>, "kind">;

export interface FieldRule<Value> {
  /**
   * What an agent must support to be given a job that sets the field. An agent silently ignores a field that it does
   * not know, so a new field that agents act on needs `requireNewAgent(...)`.
   * - "server-only": only the server acts on the field.
   * - "first-release": every agent has always supported it, so this is never right for a new field.
   */
  agent: "server-only" | "first-release" | AgentRequirement<Value>;
  /**
   * What viewers and planners get of the field: its value, nothing, or a map's names with empty values. For a kind whose
   * specs are encrypted, that much is also stored in clear.
   */
  viewers: "value" | "nothing" | (Value extends Record<string, string> ? "names" : never);
  /** How `job show`, `--dry-run` and the dashboard show the field when it is set. */
  display: FieldDisplay<Value> | "none";
}

export interface SpecFieldRule<Value> extends FieldRule<Value> {
  /** The kinds of job that take the field. The others refuse it by name. */
  kinds: readonly KindName[];
  /** The role that it takes to set the field, if that is more than the kind of job asks for. */
  role?: RoleName;
}

export interface AgentRequirement<Value = unknown> {
  /** The name that an agent registers with. It is stored with jobs, so it must never change. */
  feature: Feature;
  /** Whether every agent of this version has the feature. Otherwise it depends on the agent's settings. */
  isBuiltIn: boolean;
  /** Completes a waiting job's reason, after "no agent in pool P". */
  whenMissing: string;
  /**
   * Set if the feature is an executor that isolates every job by itself, even on an agent that otherwise cannot. The
   * hint ends the reason of a job that no agent can isolate, after "or".
   */
  isolates?: { hint: string };
  /** Set for a list of names, each of which needs a feature of its own too: the prefix, followed by the name. */
  perName?: { prefix: string; whenMissing(name: string): string };
  /** Limits the requirement to some values. */
  appliesTo?(value: Value): boolean;
}

export interface FieldDisplay<Value> {
  label: string;
  /** Returns one text or a list of them, or undefined for a value that is not worth showing. */
  format(value: Value, spec: JobSpec): string | string[] | undefined;
  /** The dashboard sets the text in a monospaced font. */
  isCode?: boolean;
}

/** A field that holds one of Muster's own messages, or a list of them, needs rules for that message's fields too. */
export type NestedRules<Value> = (Value extends (infer Item)[] ? Item : Value) extends infer Message
  ? [Message] extends [{ $typeName: `muster.${string}` }]
    ? { fields: FieldRules<Message> }
    : unknown
  : never;

export type FieldRules<Message> = {
  [Name in FieldName<Message>]: FieldRule<NonNullable<Message[Name]>> & NestedRules<NonNullable<Message[Name]>>;
};

export type SpecFieldRules = {
  [Name in SpecFieldName]: SpecFieldRule<NonNullable<JobSpec[Name]>> & NestedRules<NonNullable<JobSpec[Name]>>;
};

/**
 * The requirement of a field that older agents do not know. Agents announce the feature from this declaration alone.
 * `purpose` completes "no agent in pool P is new enough", as in "for --placeholder".
 */
export function requireNewAgent(feature: string, purpose: string): AgentRequirement {
  const whenMissing = `is new enough ${purpose}; upgrade Muster on its agents`;
  return { feature: feature as BuiltInFeature, isBuiltIn: true, whenMissing };
}
