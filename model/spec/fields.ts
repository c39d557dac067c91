// The rules for every field of a job's spec, in the order in which they are displayed. rules.ts says what each key means.

import { type Duration, durationMs } from "@bufbuild/protobuf/wkt";
import { type BatchSpec, Interactive, type JobSpec, type SecretUse } from "../../proto/gen/muster/v1/job_pb.js";
import { formatGitSource } from "../git/source.js";
import { MOUNT_FEATURE_PREFIX } from "../mounts.js";
import { toWhenName } from "../needs.js";
import { formatResources } from "../resources.js";
import { formatRetries } from "../retries.js";
import { toStrategyName } from "../strategies.js";
import { normalizeFolder, splitSubfolder } from "../subfolders.js";
import { formatDuration, formatSize } from "../units.js";
import { REVISION_FEATURE, REVISION_FIELDS } from "./revision.js";
import { type AgentRequirement, type FieldRules, requireNewAgent, type SpecFieldRules } from "./rules.js";

export const DEFAULT_STOP_SIGNAL = "SIGTERM";
export const DEFAULT_GRACE_MS = 10_000;

const SHOWN_DIGEST_LENGTH = 12;

export function isFencedByDefault({ retries, group }: JobSpec): boolean {
  return retries !== 0 || group !== undefined;
}

const SUBFOLDERS: AgentRequirement<string[]> = {
  ...requireNewAgent("subfolders", "for --input PATH:DIR and --needs ID:DIR"),
  appliesTo: (sources) => sources.some((source) => source.includes(":")),
};

const GIT = requireNewAgent("git", "for --git");
const CACHE = requireNewAgent("cache", "for --cache");

const BATCH_FIELDS: FieldRules<BatchSpec> = {
  count: { agent: "server-only", viewers: "value", display: { label: "Count", format: String } },
  // Each member gets its own item with its grant, and shows it as part of its membership.
  items: { agent: "first-release", viewers: "value", display: "none" },
  placeholder: {
    agent: requireNewAgent("placeholder", "for --placeholder"),
    viewers: "value",
    display: { label: "Placeholder", format: String, isCode: true },
  },
  variables: {
    agent: requireNewAgent("member-variables", "for --matrix and --each-row"),
    viewers: "value",
    display: { label: "Per member", format: (names) => names },
  },
  maxParallel: { agent: "server-only", viewers: "value", display: { label: "Max parallel", format: String } },
  maxFailures: { agent: "server-only", viewers: "value", display: { label: "Max failures", format: String } },
  allOrNothing: { agent: "server-only", viewers: "value", display: { label: "All or nothing", format: () => "yes" } },
  skipOffline: { agent: "server-only", viewers: "value", display: { label: "Skip offline", format: () => "yes" } },
};

/**
 * Think twice before adding "terraform" to a field's kinds. Planners may submit plans, so the field must not let them
 * run a command of their own or replace a setting of the workspace.
 */
export const SPEC_FIELDS: SpecFieldRules = {
  // The name is the title of whatever shows the job.
  name: { kinds: ["command", "terraform"], agent: "first-release", viewers: "value", display: "none" },
  image: {
    kinds: ["command"],
    agent: {
      feature: "containers",
      isBuiltIn: false,
      whenMissing: "runs containers; start one with --container-engine podman, or docker",
      isolates: { hint: "give the job an --image" },
    },
    viewers: "value",
    display: { label: "Image", format: String, isCode: true },
  },
  mounts: {
    kinds: ["command"],
    agent: {
      ...requireNewAgent("mounts", "for --mount"),
      perName: {
        prefix: MOUNT_FEATURE_PREFIX,
        whenMissing: (name) => `offers the mount ${name}; start one with --mount ${name}=PATH`,
      },
    },
    viewers: "value",
    display: { label: "Mounts", format: (names) => names },
  },
  shmSize: {
    kinds: ["command"],
    agent: requireNewAgent("shm-size", "for --shm-size"),
    viewers: "value",
    display: { label: "Shared memory", format: (bytes) => formatSize(Number(bytes)) },
  },
  noIsolation: {
    kinds: ["command"],
    role: "admin",
    agent: {
      feature: "host-access",
      isBuiltIn: false,
      whenMissing:
        "takes a job with --no-isolation; that needs an up-to-date agent with neither --sandbox nor --job-user",
    },
    viewers: "value",
    display: { label: "Isolation", format: () => "off" },
  },
  interactive: {
    kinds: ["command"],
    agent: {
      feature: "attach",
      isBuiltIn: false,
      whenMissing: "takes a job with -i; that needs an up-to-date agent without --disable-exec",
    },
    viewers: "value",
    display: { label: "Stdin", format: (kind) => (kind === Interactive.TERMINAL ? "a terminal" : "its submitter's") },
  },
  ports: {
    kinds: ["command"],
    agent: "first-release",
    viewers: "value",
    display: { label: "Ports", format: (ports) => ports.map(String) },
  },
  ready: {
    kinds: ["command"],
    agent: "first-release",
    viewers: "value",
    display: { label: "Probe", format: String, isCode: true },
  },
  before: {
    kinds: ["command"],
    agent: "first-release",
    viewers: "value",
    display: { label: "Before", format: String, isCode: true },
  },
  afterStart: {
    kinds: ["command"],
    agent: "first-release",
    viewers: "value",
    display: { label: "After start", format: String, isCode: true },
  },
  beforeStop: {
    kinds: ["command"],
    agent: "first-release",
    viewers: "value",
    display: { label: "Before stop", format: String, isCode: true },
  },
  after: {
    kinds: ["command"],
    agent: "first-release",
    viewers: "value",
    display: { label: "After", format: String, isCode: true },
  },
  workdir: {
    kinds: ["command"],
    agent: "first-release",
    viewers: "value",
    display: { label: "Workdir", format: String, isCode: true },
  },
  git: {
    kinds: ["command"],
    agent: GIT,
    viewers: "value",
    display: { label: "Git", format: formatGitSource, isCode: true },
    fields: {
      url: { agent: GIT, viewers: "value", display: "none" },
      ref: { agent: GIT, viewers: "value", display: "none" },
      commit: { agent: GIT, viewers: "value", display: { label: "Commit", format: String, isCode: true } },
      secret: { agent: GIT, viewers: "value", display: { label: "Git secret", format: String } },
    },
  },
  revision: { kinds: ["command"], agent: REVISION_FEATURE, viewers: "value", display: "none", fields: REVISION_FIELDS },
  cache: {
    kinds: ["command"],
    agent: CACHE,
    viewers: "value",
    display: "none",
    fields: {
      paths: { agent: CACHE, viewers: "value", display: { label: "Cache", format: (paths) => paths } },
      keys: { agent: CACHE, viewers: "value", display: { label: "Cache key", format: (globs) => globs } },
    },
  },
  inputs: {
    kinds: ["command", "terraform"],
    agent: SUBFOLDERS,
    viewers: "value",
    display: { label: "Inputs", format: (inputs) => inputs.map(formatInput) },
  },
  artifacts: {
    kinds: ["command"],
    agent: "first-release",
    viewers: "value",
    display: { label: "Artifacts", format: (globs) => globs },
  },
  env: {
    kinds: ["command"],
    agent: "first-release",
    viewers: "names",
    // Even operators are shown only the names, since a terminal or a dashboard is often on a screen that others see.
    display: { label: "Variables", format: (env) => Object.keys(env).sort() },
  },
  secrets: {
    kinds: ["command"],
    agent: "first-release",
    viewers: "value",
    display: { label: "Secrets", format: (uses) => uses.map(formatSecretUse) },
    fields: {
      variable: { agent: "first-release", viewers: "value", display: "none" },
      name: { agent: "first-release", viewers: "value", display: "none" },
      asFile: { agent: "first-release", viewers: "value", display: "none" },
    },
  },
  identities: {
    kinds: ["command"],
    agent: "first-release",
    viewers: "value",
    display: { label: "Identities", format: formatPairs },
  },
  pool: {
    kinds: ["command", "terraform"],
    agent: "first-release",
    viewers: "value",
    display: { label: "Pool", format: String },
  },
  require: {
    kinds: ["command", "terraform"],
    agent: "server-only",
    viewers: "value",
    display: { label: "Requires", format: formatPairs },
  },
  resources: {
    kinds: ["command", "terraform"],
    agent: "first-release",
    viewers: "value",
    display: { label: "Resources", format: formatResources },
  },
  priority: {
    kinds: ["command", "terraform"],
    agent: "server-only",
    viewers: "value",
    display: { label: "Priority", format: String },
  },
  strategy: {
    kinds: ["command", "terraform"],
    agent: "server-only",
    viewers: "value",
    display: { label: "Strategy", format: toStrategyName },
  },
  maxPerAgent: {
    kinds: ["command", "terraform"],
    agent: "server-only",
    viewers: "value",
    display: { label: "Max per agent", format: String },
  },
  exclusive: {
    kinds: ["command"],
    agent: requireNewAgent("exclusive", "for --exclusive"),
    viewers: "value",
    display: { label: "Exclusive", format: () => "yes" },
  },
  group: {
    kinds: ["command"],
    agent: "server-only",
    viewers: "value",
    display: { label: "Group", format: ({ name, limit }) => `${name}, ${limit} at a time` },
    fields: {
      name: { agent: "server-only", viewers: "value", display: "none" },
      limit: { agent: "server-only", viewers: "value", display: "none" },
    },
  },
  needs: {
    kinds: ["command"],
    agent: SUBFOLDERS,
    viewers: "value",
    display: { label: "Needs", format: (needs) => needs },
  },
  when: {
    kinds: ["command"],
    agent: "server-only",
    viewers: "value",
    display: { label: "When", format: toWhenName },
  },
  allowFailure: {
    kinds: ["command"],
    agent: "server-only",
    viewers: "value",
    display: { label: "Allow failure", format: () => "yes" },
  },
  approve: {
    kinds: ["command"],
    agent: "server-only",
    viewers: "value",
    display: { label: "Approval", format: () => "required" },
  },
  resume: {
    kinds: ["command"],
    agent: requireNewAgent("resume", "for --resume"),
    viewers: "value",
    display: { label: "Resume", format: () => "from the last attempt's artifacts" },
  },
  batch: { kinds: ["command"], agent: "first-release", viewers: "value", display: "none", fields: BATCH_FIELDS },
  timeout: {
    kinds: ["command", "terraform"],
    agent: "first-release",
    viewers: "value",
    display: { label: "Timeout", format: formatTimeSpan },
  },
  queueTimeout: {
    kinds: ["command", "terraform"],
    agent: "server-only",
    viewers: "value",
    display: { label: "Queue timeout", format: formatTimeSpan },
  },
  retries: {
    kinds: ["command", "terraform"],
    agent: "server-only",
    viewers: "value",
    display: { label: "Retries", format: formatRetries },
  },
  fence: {
    kinds: ["command", "terraform"],
    agent: "first-release",
    viewers: "value",
    display: { label: "Fenced", format: formatFence },
  },
  stopSignal: {
    kinds: ["command", "terraform"],
    agent: "first-release",
    viewers: "value",
    display: { label: "Stop signal", format: (signal) => (signal === DEFAULT_STOP_SIGNAL ? undefined : signal) },
  },
  grace: {
    kinds: ["command", "terraform"],
    agent: "first-release",
    viewers: "value",
    display: {
      label: "Grace",
      format: (grace) => (durationMs(grace) === DEFAULT_GRACE_MS ? undefined : formatTimeSpan(grace)),
    },
  },
};

/** A spec holds an input's digest, and not the path that it was packed from. */
function formatInput(input: string): string {
  const { source, folder } = splitSubfolder(input);
  return `upload ${source.slice(0, SHOWN_DIGEST_LENGTH)} in ${normalizeFolder(folder) || "."}/`;
}

function formatFence(isFenced: boolean, spec: JobSpec): string | undefined {
  if (isFenced) return "yes";
  return isFencedByDefault(spec) ? "no" : undefined;
}

function formatSecretUse({ variable, name, asFile }: SecretUse): string {
  return `${variable === name ? "" : `${variable}=`}${name}${asFile ? " (file)" : ""}`;
}

function formatPairs(map: Record<string, string>): string[] {
  return Object.entries(map).map(([name, value]) => `${name}=${value}`);
}

function formatTimeSpan(duration: Duration): string {
  return formatDuration(durationMs(duration));
}
