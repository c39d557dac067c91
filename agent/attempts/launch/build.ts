import { hostname } from "node:os";
import { resolve } from "node:path";
import { durationMs } from "@bufbuild/protobuf/wkt";
import { type AllocationId, toAllocationKey } from "../../../model/ids.js";
import { formatSize, MiB } from "../../../model/units.js";
import { VERSION } from "../../../model/version.js";
import type { Grant } from "../../../proto/gen/muster/v1/agent_service_pb.js";
import { Interactive } from "../../../proto/gen/muster/v1/job_pb.js";
import { locateAttemptRoot, locateCredentialsFolder } from "../../data-folder/layout.js";
import { linkShortTemp } from "../../data-folder/short-temp.js";
import type { StepCommand, StepWrapper } from "../../executors/common/executor.js";
import type { JobContext, PreparedJob } from "../../kinds/common/kind.js";
import type { Launch } from "../../supervisor/common/protocol.js";
import { listSecretValues } from "../credentials/credentials.js";
import { buildAgentHooks, buildJobHooks, toShellArgv } from "../services/hooks.js";
import type { JobHost } from "../services/host.js";

/** Everything that preparation has gathered for an attempt's launch. */
export interface LaunchInputs {
  allocation: AllocationId;
  grant: Grant;
  wrapper: StepWrapper;
  context: JobContext;
  prepared: PreparedJob;
  /** The variables that carry the job's secrets and identities. Undefined if it has none. */
  credentialsEnv: Record<string, string> | undefined;
  /** Lines for the top of the job's stderr. */
  messages: string[];
  /** The job's GPUs. Undefined on an agent that has none. */
  gpus: string[] | undefined;
  scratch: string[];
  /** How many bytes of the job's stderr the agent has written during preparation. */
  logStart: number;
}

// An interactive job whose client has gone while it was queued holds its slot and resources this long.
const CLIENT_WAIT_MS = 60_000;

const STDIN_BY_INTERACTIVE: Record<Interactive, StepCommand["stdin"]> = {
  [Interactive.UNSPECIFIED]: undefined,
  [Interactive.PIPE]: "pipe",
  [Interactive.TERMINAL]: "terminal",
};

/** Builds the message that tells the supervisor what to run for an attempt. */
export function buildLaunch(host: JobHost, inputs: LaunchInputs): Launch {
  const { allocation, grant, wrapper, context, prepared, credentialsEnv, messages, gpus, scratch, logStart } = inputs;
  const { spec, folder, temp } = context;
  const { attempt, member } = grant;
  const marker = { MUSTER_JOB_ID: allocation.jobId, MUSTER_JOB_ATTEMPT: String(attempt) };
  const jobVariables = {
    ...marker,
    MUSTER_JOB_POOL: spec.pool,
    MUSTER_JOB_AGENT: host.agentName,
    MUSTER_JOB_URL: host.endpoint.url,
    MUSTER_JOB_TOKEN: grant.jobToken,
    MUSTER_JOB_INDEX: String(member?.index ?? 0),
    MUSTER_JOB_COUNT: String(member?.count ?? 1),
    ...(member?.item !== undefined && { MUSTER_JOB_ITEM: member.item }),
    // By default CUDA numbers the fastest GPU first, whereas nvidia-smi and container engines use bus order.
    ...(gpus && { CUDA_VISIBLE_DEVICES: gpus.join(","), CUDA_DEVICE_ORDER: "PCI_BUS_ID" }),
  };
  const shortTemp = linkShortTemp(temp);
  const env = {
    ...wrapper.environment,
    TMPDIR: shortTemp ?? temp,
    ...spec.env,
    ...credentialsEnv,
    ...prepared.env,
    ...jobVariables,
  };
  const credentials = credentialsEnv && locateCredentialsFolder(context.key);
  const hasFixedPath = prepared.fixedPath ? wrapper.offerFixedPath(prepared.fixedPath) : false;
  const fixedPath = hasFixedPath ? prepared.fixedPath : undefined;
  const access = {
    root: locateAttemptRoot(context.key),
    folder,
    fixedPath,
    temp,
    shortTemp,
    readable: [...(prepared.readable ?? []), ...(credentials ? [credentials] : [])],
  };
  const buildStep = (argv: string[], cwd = folder, stdin?: StepCommand["stdin"]) =>
    wrapper.wrap({ argv, cwd, env, stdin }, access);
  const cwd = prepared.cwd ? resolve(fixedPath ?? folder, prepared.cwd) : fixedPath;
  const stdin = STDIN_BY_INTERACTIVE[spec.interactive];
  const temporaryPaths = [...(credentials ? [credentials] : []), ...wrapper.temporaryPaths];
  const secrets = listSecretValues(grant).map((secret) => secret.toString("base64"));
  const agentHookEnv = { ...host.ownEnvironment, ...jobVariables, MUSTER_JOB_FOLDER: folder };
  const banner = host.debug ? [`host ${hostname()}, version ${VERSION}, executor ${wrapper.description}`] : [];
  return {
    key: toAllocationKey(allocation),
    steps: prepared.commands.map((argv, index, { length }) =>
      buildStep(argv, cwd, index === length - 1 ? stdin : undefined),
    ),
    clientWaitMs: stdin && CLIENT_WAIT_MS,
    hooks: [
      ...(host.hooks ? [buildAgentHooks(host.hooks, agentHookEnv, spec.workdir ? undefined : folder)] : []),
      ...(spec.before || spec.after ? [buildJobHooks(spec, buildStep)] : []),
    ],
    afterStart: spec.afterStart ? toShellArgv(spec.afterStart) : undefined,
    beforeStop: spec.beforeStop ? toShellArgv(spec.beforeStop) : undefined,
    journalsWhenUp: Boolean(spec.ready || spec.afterStart) || undefined,
    marker: Object.entries(marker).map((entry) => entry.join("=")),
    cgroup: wrapper.cgroup,
    outOfMemoryNote: spec.resources.memory ? formatMemoryNote(allocation.jobId, spec.resources.memory) : undefined,
    scratch,
    secrets: secrets.length > 0 ? secrets : undefined,
    maskedTexts: prepared.maskedTexts?.length ? prepared.maskedTexts : undefined,
    temporaryPaths: temporaryPaths.length > 0 ? temporaryPaths : undefined,
    logStart,
    preamble: [...banner, ...messages].map((line) => `muster: ${line}\n`).join(""),
    stopSignal: spec.stopSignal,
    graceMs: spec.grace ? durationMs(spec.grace) : 0,
    timeoutMs: spec.timeout && durationMs(spec.timeout),
    logLimit: Number(grant.logLimit) - logStart,
  };
}

function formatMemoryNote(jobId: string, limit: number): string {
  const retry = `muster job retry ${jobId} --resource memory=${Math.ceil((2 * limit) / MiB)}Mi`;
  return `a process was killed for lack of memory, of which the job may use ${formatSize(limit)}; for more: ${retry}`;
}
