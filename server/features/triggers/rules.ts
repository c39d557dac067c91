// A job file is written by whoever can push a commit or propose one. This file holds it to what its trigger allows.
import { isFieldSet } from "@bufbuild/protobuf";
import { durationFromMs, durationMs } from "@bufbuild/protobuf/wkt";
import { matchesPattern } from "../../../model/rights.js";
import type { SpecFieldName } from "../../../model/spec/rules.js";
import { COMMON_FIELDS } from "../../../model/spec/walk.js";
import { isPerAgentStrategy, toStrategyName } from "../../../model/strategies.js";
import { splitSubfolder } from "../../../model/subfolders.js";
import { quoted, truncate } from "../../../model/text.js";
import type { JobSpec } from "../../../proto/gen/muster/v1/job_pb.js";
import type { Head } from "../repos/store/head-store.js";
import type { RepoRow } from "../repos/store/repo-store.js";
import type { TriggerRow } from "./store.js";

/** A trigger, and the branch or pull request for which it runs. */
export interface Occasion {
  repo: Pick<RepoRow, "name" | "url" | "defaultBranch">;
  trigger: Omit<TriggerRow, "setAt">;
  head: Pick<Head, "branch" | "pull">;
}

/** Returns why the job may not have the field as it is. `names` are those of the pipeline's jobs. */
type FieldCheck = (spec: JobSpec, occasion: Occasion, names: Set<string>) => string | false | undefined;

const MAX_TIMEOUT_MS = 6 * 3_600_000;
const MAX_GRACE_MS = 10 * 60_000;
const MAX_RETRIES = 10;
const MAX_GROUP_LENGTH = 200;
const ONLY_TRUSTED = "which only a push to one of its trigger's branches may";

/** A new field of the spec does not compile until it is decided here. `confine` adjusts those that are "adjusted". */
const FIELD_CHECKS: Record<SpecFieldName, FieldCheck | "free" | "adjusted"> = {
  pool: ({ pool }, { trigger }) => !trigger.pools.includes(pool) && lacks(`pool ${quoted(pool)}`, "--pool"),
  secrets: ({ secrets }, occasion) =>
    findUngiven(
      "secret",
      secrets.map(({ name }) => name),
      occasion.trigger.secrets,
      occasion,
    ),
  identities: ({ identities }, occasion) =>
    findUngiven("identity", Object.values(identities), occasion.trigger.audiences, occasion),
  needs: ({ needs }, _occasion, names) =>
    needs.some((need) => !names.has(splitSubfolder(need, (text) => names.has(text)).source)) &&
    "needs a job outside its file, which no trigger's job may",
  git: ({ git }, { repo }) =>
    toRepoPath(git?.url ?? "") !== toRepoPath(repo.url) &&
    "names another repository, and a trigger's job gets its own commit",
  noIsolation: () => "turns isolation off, which no trigger's job may",
  workdir: () => "has a `workdir`, and a trigger's job runs among its commit's files",
  mounts: (_spec, occasion) => !isTrusted(occasion) && `has a \`mount\`, ${ONLY_TRUSTED}`,
  strategy: ({ strategy }, occasion) =>
    !isTrusted(occasion) && isPerAgentStrategy(toStrategyName(strategy)) && `runs on every agent, ${ONLY_TRUSTED}`,
  exclusive: (_spec, occasion) => !isTrusted(occasion) && `is \`exclusive\`, ${ONLY_TRUSTED}`,
  interactive: () => "has no stdin",
  inputs: "adjusted",
  revision: "adjusted",
  priority: "adjusted",
  group: "adjusted",
  timeout: "adjusted",
  retries: "adjusted",
  grace: "adjusted",
  // An agent keeps the caches of each branch and pull request apart.
  cache: "free",
  name: "free",
  image: "free",
  shmSize: "free",
  ports: "free",
  ready: "free",
  before: "free",
  afterStart: "free",
  beforeStop: "free",
  after: "free",
  artifacts: "free",
  env: "free",
  require: "free",
  resources: "free",
  maxPerAgent: "free",
  when: "free",
  allowFailure: "free",
  approve: "free",
  resume: "free",
  batch: "free",
  queueTimeout: "free",
  fence: "free",
  stopSignal: "free",
};

export function isDue({ trigger, head }: Pick<Occasion, "trigger" | "head">): boolean {
  const { branches, onPush, onPullRequest } = trigger;
  const isFollowed = branches.length === 0 || branches.some((pattern) => matchesPattern(pattern, head.branch));
  return isFollowed && (head.pull ? onPullRequest : onPush);
}

/** Whether it is a push to a branch that the trigger's maker has chosen. Any writer can make other branches. */
export function isTrusted(occasion: Occasion): boolean {
  return !occasion.head.pull && isChosenBranch(occasion);
}

/** Completes a sentence about the job. */
export function findForbidden(spec: JobSpec, occasion: Occasion, names: Set<string>): string | undefined {
  for (const { field } of COMMON_FIELDS) {
    const check = FIELD_CHECKS[field.localName as SpecFieldName];
    const problem = typeof check === "function" && isFieldSet(spec, field) && check(spec, occasion, names);
    if (problem) return problem;
  }
  return undefined;
}

/** Untrusted code neither jumps the queue, nor holds up another group than its own, nor keeps a slot for ever. */
export function confine(spec: JobSpec, occasion: Occasion): JobSpec {
  const { repo, trigger, head } = occasion;
  const { pool, priority, group, retries, grace, timeout = durationFromMs(MAX_TIMEOUT_MS) } = spec;
  const common = { ...spec, pool: pool || (trigger.pools[0] ?? ""), git: undefined, timeout };
  if (isTrusted(occasion)) return common;
  const scope = `${repo.name} ${head.pull ? `#${head.pull.number}` : "branches"}`;
  return {
    ...common,
    priority: Math.min(priority, 0),
    group: group && { ...group, name: truncate(`${scope} ${group.name}`, MAX_GROUP_LENGTH) },
    retries: retries < 0 ? MAX_RETRIES : Math.min(retries, MAX_RETRIES),
    grace: grace && durationFromMs(Math.min(durationMs(grace), MAX_GRACE_MS)),
    timeout: durationFromMs(Math.min(durationMs(timeout), MAX_TIMEOUT_MS)),
  };
}

function isChosenBranch({ repo, trigger, head }: Occasion): boolean {
  return trigger.branches.length > 0 || head.branch === repo.defaultBranch;
}

function findUngiven(kind: "secret" | "identity", wanted: string[], given: string[], occasion: Occasion) {
  const missing = wanted.find((name) => !given.includes(name));
  if (missing !== undefined) return lacks(`${kind} ${quoted(missing)}`, `--${kind}`);
  const { defaultBranch } = occasion.repo;
  return (
    !isChosenBranch(occasion) &&
    `asks for ${kind} ${quoted(wanted.join(", "))}, which a trigger with no --branch gives only for ${defaultBranch}`
  );
}

function lacks(what: string, flag: string): string {
  return `asks for ${what}, which its trigger does not give; add that with ${flag}, or leave the job out with --only`;
}

/** The forge's https and ssh URLs of a repository all end in OWNER/NAME. */
function toRepoPath(url: string): string {
  return url
    .replace(/(\.git)?\/*$/, "")
    .split(/[/:]/)
    .slice(-2)
    .join("/")
    .toLowerCase();
}
