// What the server, the agent, the CLI and the dashboard must all know about each kind of job. What a kind does is in the
// server's `JobKind` and the agent's `Kind`.
import type { EngineSettings, JobSpec, Terraform, Terraform_PlanOptions } from "../../proto/gen/muster/v1/job_pb.js";
import { refusal } from "../refusal.js";
import type { Place } from "../rights.js";
import { type AgentRequirement, type FieldRules, type KindName, requireNewAgent } from "./rules.js";

interface KindRule<Value> {
  /** Names such a job in messages. */
  noun: string;
  /** What an agent must support to be given such a job. A new kind needs `requireNewAgent(...)`. */
  agent: "first-release" | AgentRequirement;
  /** The rules for the fields of the kind's own message. */
  fields: FieldRules<Value>;
  /** What to do instead of setting a field that the kind does not take. */
  refusedFieldHint: string;
  /** Which jobs of this kind have an admin's trust. It completes "they take only admins'" in a waiting job's reason. */
  trustedJobs: string;
  /** What the job runs, as a command line for people to read. It must hold nothing that viewers may not see. */
  toArgv(value: Value): string[];
  /** A right on this workspace reaches the job. Without one, only a right on its whole pool does. */
  getWorkspace?(value: Value): string;
}

type KindValue<Name extends KindName> = Extract<JobSpec["kind"], { case: Name }>["value"];

// The number is the revision of what plans and applies mean. It covers every field that existed at that revision.
const TERRAFORM_2 = requireNewAgent("terraform-2", "to plan and apply for this server");
const TERRAFORM_3 = requireNewAgent("terraform-3", "for a cloud block, or this plan's options");
const PLAN_VERIFICATION = requireNewAgent("verify-plan", "to apply a plan under a policy");

// Plans have a page and commands of their own, which show these fields.
const PLAN_OPTION_FIELDS: FieldRules<Terraform_PlanOptions> = {
  directory: { agent: TERRAFORM_2, viewers: "value", display: "none" },
  variables: { agent: TERRAFORM_2, viewers: "names", display: "none" },
  varFiles: { agent: TERRAFORM_2, viewers: "value", display: "none" },
  destroy: { agent: TERRAFORM_2, viewers: "value", display: "none" },
  targets: { agent: TERRAFORM_2, viewers: "value", display: "none" },
  replace: { agent: TERRAFORM_2, viewers: "value", display: "none" },
  ownBackend: { agent: TERRAFORM_2, viewers: "value", display: "none" },
  acceptNewPath: { agent: TERRAFORM_2, viewers: "value", display: "none" },
  refreshOnly: { agent: TERRAFORM_3, viewers: "value", display: "none" },
  skipRefresh: { agent: TERRAFORM_3, viewers: "value", display: "none" },
  hclVariables: { agent: TERRAFORM_3, viewers: "value", display: "none" },
  cloudHostname: { agent: TERRAFORM_3, viewers: "value", display: "none" },
  callerEngine: { agent: TERRAFORM_3, viewers: "value", display: "none" },
  callerVersion: { agent: TERRAFORM_3, viewers: "value", display: "none" },
  source: {
    agent: "server-only",
    viewers: "value",
    display: "none",
    fields: {
      folder: { agent: "server-only", viewers: "value", display: "none" },
      commit: { agent: "server-only", viewers: "value", display: "none" },
      dirty: { agent: "server-only", viewers: "value", display: "none" },
      uncheckedPaths: { agent: "server-only", viewers: "value", display: "none" },
    },
  },
};

export const ENGINE_FIELDS: FieldRules<EngineSettings> = {
  engine: { agent: TERRAFORM_2, viewers: "value", display: "none" },
  version: { agent: TERRAFORM_2, viewers: "value", display: "none" },
  variables: { agent: TERRAFORM_2, viewers: "names", display: "none" },
  backendConfig: { agent: TERRAFORM_2, viewers: "names", display: "none" },
  tfWorkspace: { agent: TERRAFORM_2, viewers: "value", display: "none" },
  hclVariables: { agent: TERRAFORM_3, viewers: "value", display: "none" },
};

const TERRAFORM_FIELDS: FieldRules<Terraform> = {
  workspace: { agent: TERRAFORM_2, viewers: "value", display: "none" },
  options: { agent: TERRAFORM_2, viewers: "value", display: "none", fields: PLAN_OPTION_FIELDS },
  planId: { agent: TERRAFORM_2, viewers: "value", display: "none" },
  engine: { agent: TERRAFORM_2, viewers: "value", display: "none", fields: ENGINE_FIELDS },
  forApply: { agent: "server-only", viewers: "value", display: "none" },
  autoApply: { agent: "server-only", viewers: "value", display: "none" },
  appliedWith: { agent: TERRAFORM_2, viewers: "value", display: "none" },
  appliedVersion: { agent: TERRAFORM_2, viewers: "value", display: "none" },
  plannedWith: { agent: TERRAFORM_2, viewers: "value", display: "none" },
  overridePolicy: { agent: "server-only", viewers: "value", display: "none" },
  verifyPlan: { agent: PLAN_VERIFICATION, viewers: "value", display: "none" },
};

export const KIND_RULES: { [Name in KindName]: KindRule<KindValue<Name>> } = {
  command: {
    noun: "a command",
    agent: "first-release",
    // Whatever shows a job puts its command line first, through `getArgv`.
    fields: { argv: { agent: "first-release", viewers: "value", display: "none" } },
    refusedFieldHint: "see: muster run --help",
    trustedJobs: "jobs",
    toArgv: ({ argv }) => argv,
  },
  terraform: {
    noun: "a plan or an apply",
    agent: TERRAFORM_2,
    fields: TERRAFORM_FIELDS,
    refusedFieldHint: "see what a workspace remembers",
    trustedJobs: "jobs, in workspaces that only admins have written to",
    toArgv: ({ workspace, planId, options }) => [
      planId ? "apply" : "plan",
      ...(options?.destroy ? ["--destroy"] : []),
      ...(options?.refreshOnly ? ["--refresh-only"] : []),
      workspace || planId,
    ],
    getWorkspace: ({ workspace }) => workspace,
  },
};

/** Validation refuses a spec without a kind, so the server's specs always have one. */
export function getKindName({ kind }: JobSpec): KindName {
  if (!kind.case) throw refusal("invalid", "the job has no kind that this server knows; upgrade the server");
  return kind.case;
}

/** What a job runs, as a command line for people to read. It is empty for a kind that only a newer server knows. */
export function getArgv({ kind }: Pick<JobSpec, "kind">): string[] {
  return kind.case ? toArgv(kind.case, kind.value) : [];
}

/** Where a job is, as far as rights go. Its spec must be complete. */
export function getPlace({ pool, kind }: Pick<JobSpec, "pool" | "kind">): Place {
  return { pool, workspace: kind.case && findWorkspace(kind.case, kind.value) };
}

function findWorkspace<Name extends KindName>(name: Name, value: KindValue<Name>): string | undefined {
  return KIND_RULES[name].getWorkspace?.(value);
}

function toArgv<Name extends KindName>(name: Name, value: KindValue<Name>): string[] {
  return KIND_RULES[name].toArgv(value);
}
