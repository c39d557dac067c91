// The checks of one spec that need no database, and that the validation rules in job.proto cannot express.

import { type DescField, isFieldSet, type Message } from "@bufbuild/protobuf";
import { findCacheProblem } from "../../../model/cache.js";
import { getErrorMessage } from "../../../model/errors.js";
import { findGitProblem } from "../../../model/git/source.js";
import { findImageProblem } from "../../../model/images.js";
import { LIMITS } from "../../../model/limits.js";
import { findMountNameProblem, MIN_SHM_BYTES } from "../../../model/mounts.js";
import { toWhenName } from "../../../model/needs.js";
import { parseProbe } from "../../../model/probes.js";
import { refusal } from "../../../model/refusal.js";
import { findRequirementProblem } from "../../../model/requirements.js";
import { findResourceProblem } from "../../../model/resources.js";
import { findAudienceProblem, findSecretNameProblem, findVariableProblem } from "../../../model/secrets.js";
import { getArgv, getKindName, KIND_RULES } from "../../../model/spec/kinds.js";
import { ALL_FIELDS, COMMON_FIELDS } from "../../../model/spec/walk.js";
import { isPerAgentStrategy, toStrategyName } from "../../../model/strategies.js";
import { findSweepProblem } from "../../../model/sweeps/items.js";
import { printable, quoted } from "../../../model/text.js";
import { formatSize } from "../../../model/units.js";
import type { JobSpec } from "../../../proto/gen/muster/v1/job_pb.js";
import type { User } from "../../base/access/callers.js";
import { hasRole, requireRole } from "../../base/access/rights.js";
import { findFileProblems } from "./files.js";

type JobEnvironment = Pick<JobSpec, "env" | "secrets" | "identities">;

const MESSAGE_FIELDS = ALL_FIELDS.filter(({ rule }) => rule.fields);

/** Refuses a spec that breaks a limit or contradicts itself. Every new job passes through here. */
export function checkSpec(spec: JobSpec): void {
  // Ignoring a newer client's field could run the job where, or when, it must not run.
  if (hasUnknownFields(spec)) {
    throw refusal("invalid", "the job asks for something that this server does not know; upgrade the server");
  }
  checkEnvironment(spec);
  checkSizes(getArgv(spec), "an argument", "the command line", LIMITS.argvBytes);
  checkSizes([spec.before, spec.after, spec.afterStart, spec.beforeStop], "a hook", "the hooks", LIMITS.argvBytes);
  refuseFirst([
    ...listProblems(spec),
    ...listContainerProblems(spec),
    findInteractiveProblem(spec),
    ...findFileProblems(spec),
    ...listBatchProblems(spec),
    ...listGraphProblems(spec),
  ]);
}

export function checkEnvironment({ env, secrets, identities }: JobEnvironment): void {
  const badName = Object.keys(env).find((name) => !/^(?!MUSTER_JOB_)[^=]+$/.test(name));
  if (badName !== undefined) {
    throw refusal(
      "invalid",
      `a variable's name must not be empty, contain = or start with MUSTER_JOB_, as ${quoted(badName)} does`,
    );
  }
  const assignments = Object.entries(env).map(([name, value]) => `${name}=${value}`);
  checkSizes(assignments, "a variable", "the environment", LIMITS.envBytes);
  const variables = [...secrets.map(({ variable }) => variable), ...Object.keys(identities)];
  const twice = variables.find((name, index) => Object.hasOwn(env, name) || variables.indexOf(name) < index);
  refuseFirst([
    ...secrets.map(({ name }) => findSecretNameProblem(name)),
    ...variables.map(findVariableProblem),
    ...Object.values(identities).map(findAudienceProblem),
    twice && `variable ${twice} is set twice; give it only one of --env, --secret, --secret-file and --identity`,
  ]);
}

/** Refuses, by name, a field that the spec's kind does not take. */
export function checkKindTakesFields(spec: JobSpec): void {
  const kind = getKindName(spec);
  const refused = COMMON_FIELDS.find(({ field, rule }) => !rule.kinds.includes(kind) && isFieldSet(spec, field));
  if (!refused) return;
  const { noun, refusedFieldHint } = KIND_RULES[kind];
  throw refusal("invalid", `${noun} cannot set ${toFlag(refused.field)}; ${refusedFieldHint}`, refused.field.name);
}

export function checkFieldRoles(user: User, spec: JobSpec): void {
  for (const { field, rule } of COMMON_FIELDS) {
    if (rule.role && isFieldSet(spec, field))
      requireRole(user, rule.role, { pool: spec.pool }, `running a job with ${toFlag(field)}`);
  }
}

export function mayUseFields(user: User, spec: JobSpec): boolean {
  return COMMON_FIELDS.every(
    ({ field, rule }) => !rule.role || !isFieldSet(spec, field) || hasRole(user, rule.role, { pool: spec.pool }),
  );
}

/** Checks strings that will be passed to a program. `one` and `all` name them in messages. */
export function checkSizes(strings: string[], one: string, all: string, limit: number): void {
  let total = 0;
  for (const string of strings) {
    const bytes = Buffer.byteLength(string);
    if (bytes > LIMITS.stringBytes) {
      throw refusal("invalid", `${one} has ${bytes} bytes, and the limit is ${LIMITS.stringBytes}; pass it in a file`);
    }
    // The kernel also counts each string's terminator and the pointer to it.
    total += bytes + 9;
  }
  if (total > limit) {
    throw refusal("invalid", `${all} takes ${total} bytes, and the limit is ${formatSize(limit)}; pass it in a file`);
  }
}

function hasUnknownFields(spec: JobSpec): boolean {
  const nested = MESSAGE_FIELDS.flatMap(({ listValues }) => listValues(spec).flat() as Message[]);
  return [spec, ...nested].some(({ $unknown }) => $unknown?.length);
}

function toFlag({ name }: DescField): string {
  return `--${name.replaceAll("_", "-")}`;
}

function refuseFirst(problems: (string | false | undefined)[]): void {
  const problem = problems.find(Boolean);
  if (problem) throw refusal("invalid", problem);
}

function listProblems(spec: JobSpec) {
  const { require, resources, group, workdir, inputs, image, ready, git, cache } = spec;
  return [
    ...Object.entries(require).map(([name, value]) => findRequirementProblem(name, value)),
    ...Object.entries(resources).map(([name, amount]) => findResourceProblem(name, amount)),
    group && printable(group.name) !== group.name && "a group's name must not contain control characters",
    workdir && !workdir.startsWith("/") && `--workdir must be an absolute path on the agent, unlike ${quoted(workdir)}`,
    workdir && inputs.length > 0 && "--workdir does not go with --input, which would overwrite that folder's files",
    image && findImageProblem(image),
    image && workdir && "--workdir does not go with --image, since a container sees only the job's own folder",
    image && spec.noIsolation && "--no-isolation does not go with --image, since a container is always isolated",
    ready && findProbeProblem(ready),
    workdir && (git || cache) && `--workdir does not go with ${git ? "--git" : "--cache"}, which needs a new folder`,
    git && findGitProblem(git),
    cache && findCacheProblem(cache),
    findSweepProblem(spec),
  ];
}

function listContainerProblems({ image, mounts, shmSize }: JobSpec) {
  return [
    ...mounts.map(findMountNameProblem),
    !image && mounts.length > 0 && "--mount is for a container; add --image",
    !image && shmSize > 0 && "--shm-size is for a container; add --image",
    shmSize > 0 && shmSize < MIN_SHM_BYTES && `--shm-size must be at least ${formatSize(MIN_SHM_BYTES)}, as in 2Gi`,
  ];
}

function findInteractiveProblem({ interactive, retries, batch, strategy }: JobSpec): string | undefined {
  if (!interactive) return undefined;
  if (retries !== 0) return "-i does not go with --retries, since stdin can be read only once; use --input";
  const isBatch = batch !== undefined || isPerAgentStrategy(toStrategyName(strategy));
  return isBatch ? "-i does not go with a batch, since only one job can have stdin; use --input" : undefined;
}

function findProbeProblem(ready: string): string | undefined {
  try {
    parseProbe(ready);
    return undefined;
  } catch (error) {
    return `--ready ${quoted(ready)}: ${getErrorMessage(error)}`;
  }
}

function listBatchProblems({ batch, strategy, group, retries }: JobSpec) {
  if (!batch) return [];
  const { count, items, allOrNothing, maxParallel } = batch;
  const maxBytes = LIMITS.stringBytes - "MUSTER_JOB_ITEM=".length;
  // A character takes at most three bytes for each UTF-16 unit, so short items need not be measured.
  const long = items.findIndex((item) => item.length > maxBytes / 3 && Buffer.byteLength(item) > maxBytes);
  const conflict = (group && "--group") || (maxParallel > 0 && "--max-parallel") || (retries !== 0 && "--retries");
  return [
    count > 0 && items.length > 0 && count !== items.length && "give either --count or --each-line, and not both",
    items.length > 0 &&
      isPerAgentStrategy(toStrategyName(strategy)) &&
      `--each-line does not go with --strategy ${toStrategyName(strategy)}`,
    long >= 0 && `item ${long + 1} is longer than the limit of ${maxBytes} bytes`,
    allOrNothing && conflict && `--all-or-nothing starts all members at one moment, so it does not go with ${conflict}`,
  ];
}

function listGraphProblems({ when, needs, resume, artifacts, workdir }: JobSpec) {
  return [
    toWhenName(when) !== "success" && needs.length === 0 && "--when is about the jobs that it needs; add --needs",
    resume && artifacts.length === 0 && "--resume starts from the last attempt's artifacts, and this job saves none",
    resume && workdir && "--resume does not go with --workdir, which keeps the last attempt's files anyway",
  ];
}
