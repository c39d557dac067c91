import { create } from "@bufbuild/protobuf";
import { BatchSpecSchema, GroupSchema } from "../../proto/gen/muster/v1/job_pb.js";
import { LIMITS } from "../limits.js";
import { MAX_PRIORITY, MAX_TIMEOUT_DAYS } from "../readers/job-values.js";
import {
  isPerAgentStrategy,
  PER_AGENT_STRATEGIES,
  PLACEMENT_STRATEGIES,
  toStrategy,
  toStrategyName,
} from "../strategies.js";
import { CACHE_OPTIONS } from "./cache.js";
import { CONTAINER_OPTIONS } from "./containers.js";
import { DEFAULT_POOL_HELP } from "./default-pool.js";
import { GIT_OPTIONS } from "./git.js";
import { GRAPH_OPTIONS } from "./graph.js";
import { hookOption, type JobOption, type OptionField, option } from "./option.js";
import { SECRET_OPTIONS } from "./secrets.js";
import { SERVICE_OPTIONS } from "./services.js";
import { SWEEP_OPTIONS } from "./sweeps.js";
import * as types from "./value-types.js";

const { choice, text, timeSpan, wholeNumber } = types;
const STRATEGIES = [...PLACEMENT_STRATEGIES, ...PER_AGENT_STRATEGIES];

const JOB = [
  option({
    name: "name",
    help: "a name to find it by (default: the command line, or its key in a job file)",
    type: types.NAME,
    field: "name",
  }),
  option({
    name: "env-file",
    many: "list",
    help: "set the variables of a dotenv file",
    type: text("file"),
    field: "env",
    set: async ({ spec }, file, files) => Object.assign(spec.env, await files.readVariables(file)),
  }),
  option({
    name: "env",
    short: "e",
    many: "map",
    help: "set a variable, over any from a file",
    type: types.VARIABLE,
    field: "env",
    set: ({ spec }, variable) => Object.assign(spec.env, variable),
  }),
  ...CONTAINER_OPTIONS,
  option({
    name: "isolation",
    help: "keep it from other jobs, the machine's processes and Muster's own files (default)",
    helpWhenOff: "let it use sudo and see the machine's processes; for admins",
    type: types.SWITCH,
    field: "noIsolation",
    set: ({ spec }, isolated) => {
      spec.noIsolation = !isolated;
    },
  }),
  option({
    name: "timeout",
    help: "stop each attempt after this long",
    type: timeSpan(1, MAX_TIMEOUT_DAYS),
    field: "timeout",
  }),
  option({
    name: "retries",
    help: "try again after a failure, a timeout or a loss; a number, or unlimited (default: 0)",
    type: types.RETRIES,
    field: "retries",
  }),
  option({
    name: "stop-signal",
    help: "sent on a cancel or a timeout (default: TERM)",
    type: types.SIGNAL,
    field: "stopSignal",
  }),
  option({
    name: "grace",
    help: "from the stop signal to SIGKILL (default: 10s)",
    type: timeSpan(0, 1),
    field: "grace",
  }),
  option({
    name: "fence",
    help: "kill an attempt whose agent loses the server (default with retries or a group)",
    helpWhenOff: "let it run on, even if a retry may overlap it",
    type: types.SWITCH,
    field: "fence",
  }),
  hookOption({
    name: "before",
    help: "a shell line to run first; if it fails, so does the attempt",
    field: "before",
  }),
  hookOption({
    name: "after",
    help: "a shell line to run last, however the attempt went",
    field: "after",
  }),
];

const PLACEMENT = [
  option({ name: "pool", help: `the pool to run in (${DEFAULT_POOL_HELP})`, type: text("pool"), field: "pool" }),
  option({
    name: "require",
    plural: "requires",
    many: "map",
    help: "run only on an agent with this label; zone=a,b takes either, and zone!=a any other",
    type: types.REQUIREMENT,
    field: "require",
    set: ({ spec }, label) => Object.assign(spec.require, label),
  }),
  option({
    name: "resource",
    plural: "resources",
    many: "map",
    help: "hold this much of the agent, as in cpu=2 or memory=4Gi",
    type: types.AMOUNTS,
    field: "resources",
    set: ({ spec }, amounts) => Object.assign(spec.resources, amounts),
  }),
  option({
    name: "priority",
    help: "higher goes first, and it may be negative (default: 0)",
    type: wholeNumber(-MAX_PRIORITY, MAX_PRIORITY),
    field: "priority",
  }),
  option({
    name: "group",
    help: "take turns with the pool's other jobs of this group (default limit: 1)",
    onlyOnce: true,
    type: types.GROUP,
    field: "group",
    set: ({ spec }, group) => {
      spec.group = create(GroupSchema, group);
    },
  }),
  option({
    name: "needs",
    many: "list",
    help: "wait until this job or batch has succeeded, and get its artifacts; with ID:DIR, in that subfolder",
    type: text("id"),
    field: "needs",
    set: ({ spec }, ids) => spec.needs.push(...ids.split(",").map((id) => id.trim())),
  }),
  ...GRAPH_OPTIONS,
  option({
    name: "queue-timeout",
    help: "give up after this long in the queue",
    type: timeSpan(1, MAX_TIMEOUT_DAYS),
    field: "queueTimeout",
  }),
  option({
    name: "strategy",
    help: `how to choose agents: ${STRATEGIES.join(", ")} (default: the pool's)`,
    type: choice("strategy", STRATEGIES),
    field: "strategy",
    set: ({ spec }, name) => {
      spec.strategy = toStrategy(name);
    },
  }),
  option({
    name: "max-per-agent",
    help: "run at most this many jobs of its name on one agent",
    type: wholeNumber(1),
    field: "maxPerAgent",
  }),
  option({
    name: "exclusive",
    help: "wait for an agent to empty, and share it with no other job",
    type: types.SWITCH,
    field: "exclusive",
  }),
];

const BATCH = [
  option({
    name: "count",
    help: "make a batch of this many members; with each and fill, this many for an agent",
    type: wholeNumber(1, LIMITS.jobsPerSubmission),
    field: "batch.count",
  }),
  option({
    name: "each-line",
    help: "make a member for each line of a file (- is stdin), given as MUSTER_JOB_ITEM and for an argument {}",
    onlyOnce: true,
    findConflict: ({ spec: { batch, strategy } }) =>
      batch ? "count" : isPerAgentStrategy(toStrategyName(strategy)) && `strategy ${toStrategyName(strategy)}`,
    type: text("file"),
    field: "batch.items",
    set: async ({ spec }, file, files) => {
      spec.batch = create(BatchSpecSchema, { items: await files.readItems(file) });
    },
  }),
  ...SWEEP_OPTIONS,
  option({
    name: "placeholder",
    help: "with --each-line, put the item wherever this text is in an argument, and leave {} alone",
    needsItems: true,
    onlyOnce: true,
    type: text("text"),
    field: "batch.placeholder",
  }),
  option({
    name: "max-parallel",
    help: "run at most this many members at once",
    needsBatch: true,
    type: wholeNumber(1),
    field: "batch.maxParallel",
  }),
  option({
    name: "max-failures",
    help: "cancel the unstarted members once this many have gone wrong",
    needsBatch: true,
    type: wholeNumber(1),
    field: "batch.maxFailures",
  }),
  option({
    name: "all-or-nothing",
    help: "start all members together, or none",
    needsBatch: true,
    findConflict: ({ spec: { group, batch, retries } }) =>
      group ? "group" : batch?.maxParallel ? "max-parallel" : retries !== 0 && "retries",
    type: types.SWITCH,
    field: "batch.allOrNothing",
  }),
  option({
    name: "skip-offline",
    help: "with each and fill, leave out the agents that are offline",
    needsBatch: true,
    type: types.SWITCH,
    field: "batch.skipOffline",
  }),
];

const FILES = [
  option({
    name: "input",
    plural: "inputs",
    many: "list",
    help: "put this file, or this folder's contents, in the job's folder; with PATH:DIR, in that subfolder",
    type: text("path"),
    field: "inputs",
    set: async ({ inputs }, path, files) => inputs.push(...(await files.resolveInput(path))),
  }),
  option({
    name: "artifact",
    plural: "artifacts",
    many: "list",
    help: "save the files that match, however the job ends",
    type: types.GLOB,
    field: "artifacts",
    set: ({ spec }, glob) => spec.artifacts.push(glob),
  }),
  option({
    name: "workdir",
    help: "run in this existing folder on the agent, which is never cleaned",
    findConflict: ({ inputs, spec }) => (spec.image ? "image" : inputs.length > 0 && "input"),
    type: types.FOLDER_ON_AGENT,
    field: "workdir",
  }),
  option({
    name: "resume",
    help: "start each retry with the last attempt's artifacts, such as a checkpoint",
    needsOption: "artifact",
    findConflict: ({ spec }) => Boolean(spec.workdir) && "workdir",
    type: types.SWITCH,
    field: "resume",
  }),
  ...GIT_OPTIONS,
  ...CACHE_OPTIONS,
];

/** Each entry is a flag of `run` and `schedule create`, a key of job files, and a property of their JSON Schema. */
export const OPTIONS_BY_HEADING = {
  "Job:": JOB,
  "Placement:": PLACEMENT,
  "Batch:": BATCH,
  "Files:": FILES,
  "Secrets:": SECRET_OPTIONS,
  "Long-running jobs:": SERVICE_OPTIONS,
};

/** The options are applied in this order, which `findConflict` relies on. */
export const JOB_OPTIONS: JobOption[] = Object.values(OPTIONS_BY_HEADING).flat();

type FieldWithOption = (typeof OPTIONS_BY_HEADING)[keyof typeof OPTIONS_BY_HEADING][number]["field"];
type MustBeNone<Fields extends never> = Fields;

/**
 * If this does not compile, no option sets the field that the error names. Add one to the tables above. Only `run` itself
 * sets `interactive`, since a job file or a schedule has no stdin to give. Only the server sets `revision`.
 */
export type FieldsWithoutOption = MustBeNone<Exclude<OptionField, FieldWithOption | "interactive" | "revision">>;
