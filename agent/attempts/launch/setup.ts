// Runs a command that sets up a job's folder, such as git, before the launch. It is confined as the job's steps are.
import { durationMs } from "@bufbuild/protobuf/wkt";
import { execa } from "execa";
import { toAllocationKey } from "../../../model/ids.js";
import { formatDuration, MiB } from "../../../model/units.js";
import { pause } from "../../../model/waiting.js";
import type { Grant } from "../../../proto/gen/muster/v1/agent_service_pb.js";
import { locateAttemptRoot } from "../../data-folder/layout.js";
import type { Executor, PrepareRequest, StepWrapper } from "../../executors/common/executor.js";
import {
  type JobContext,
  PROGRAM_MISSING,
  type SetupCommand,
  type SetupContext,
  type SetupResult,
} from "../../kinds/common/kind.js";
import type { Step } from "../../supervisor/common/protocol.js";
import { sendSignal } from "../../supervisor/processes/processes.js";
import { applyCgroup, countOutOfMemoryKills, type JobCgroup, removeCgroup } from "../../system/job-cgroup.js";
import type { AttemptServices } from "../services/services.js";

// A remote that trickles, or that answers only keep-alives, would otherwise hold the job's slot for ever.
const DEFAULT_LIMIT_MS = 30 * 60_000;

/** The job's executor, with what it was asked to prepare and what it answered. */
interface PreparedExecutor {
  executor: Executor;
  request: PrepareRequest;
  wrapper: StepWrapper;
}

export function buildSetupContext(
  { host, reaper }: AttemptServices,
  context: JobContext,
  grant: Grant,
  { executor, request, wrapper }: PreparedExecutor,
): SetupContext {
  const { spec, folder, temp, signal } = context;
  const { attempt, confinement, reportProgress } = request;
  const marker = { MUSTER_JOB_ID: attempt.jobId, MUSTER_JOB_ATTEMPT: String(grant.attempt) };
  const access = { root: locateAttemptRoot(toAllocationKey(attempt)), folder, temp, readable: [] };
  const timeoutMs = spec.timeout && durationMs(spec.timeout);
  const run = ({ environment, wrap, cgroup }: StepWrapper, { argv, env }: SetupCommand) => {
    const step = wrap({ argv, cwd: folder, env: { ...environment, ...env, TMPDIR: temp, ...marker } }, access);
    const start = () => runStep(step, signal, timeoutMs);
    return cgroup ? runInCgroup(cgroup, start) : start();
  };

  async function runConfined(command: SetupCommand): Promise<SetupResult> {
    // An earlier agent may have died in the middle of this command.
    await reaper.kill({ leader: undefined, marker: Object.entries(marker).map((entry) => entry.join("=")) });
    const withJobVariables = { ...command, env: { ...spec.env, ...command.env } };
    const result = await run(wrapper, withJobVariables).finally(() => executor.remove(attempt));
    // Many images lack the program. It then runs isolated on the machine, as any job of the same submitter could.
    const machine = host.executors.get(undefined);
    if (result.exitCode !== PROGRAM_MISSING || executor === machine || machine.findRefusal(spec, confinement))
      return result;
    return run(await machine.prepare(request), command);
  }

  return {
    ...context,
    item: grant.member?.item,
    trust: grant.trust,
    secrets: grant.secrets,
    imageId: wrapper.imageId,
    owner: host.executors.policy.account,
    reportProgress,
    runConfined,
  };
}

/** The supervisor does this for the job's own steps. */
async function runInCgroup(cgroup: JobCgroup, start: () => Promise<SetupResult>): Promise<SetupResult> {
  try {
    applyCgroup(cgroup);
    const result = await start();
    if (countOutOfMemoryKills(cgroup.folders) === 0) return result;
    return { exitCode: undefined, stderr: "it ran out of memory; ask for more with --resource memory" };
  } finally {
    await removeCgroup(cgroup.folders);
  }
}

export async function runStep({ argv, cwd, env }: Step, signal: AbortSignal, timeoutMs?: number): Promise<SetupResult> {
  signal.throwIfAborted();
  const [program = "", ...args] = argv;
  const child = execa(program, args, {
    cwd,
    env,
    extendEnv: false,
    // A wrapper may report its command's end on descriptor 3.
    stdio: ["ignore", "ignore", "pipe", "pipe"],
    maxBuffer: MiB,
    detached: true,
    reject: false,
  });
  const kill = () => child.pid !== undefined && sendSignal(-child.pid, "SIGKILL");
  signal.addEventListener("abort", kill);
  const ended = new AbortController();
  const timeUp = pause(timeoutMs ?? DEFAULT_LIMIT_MS, ended.signal).then(() => true);
  const isLate = await Promise.race([timeUp, child.then(() => false)]);
  ended.abort();
  if (isLate) kill();
  const { exitCode, stderr, signal: killedBy, code } = await child;
  signal.removeEventListener("abort", kill);
  signal.throwIfAborted();
  if (isLate) {
    const limit = timeoutMs
      ? `the job's --timeout of ${formatDuration(timeoutMs)}`
      : `${formatDuration(DEFAULT_LIMIT_MS)}; to allow more, give the job a --timeout`;
    return { exitCode: undefined, stderr: `it took longer than ${limit}` };
  }
  return { exitCode, stderr: exitCode === undefined ? `it did not run to its end (${killedBy ?? code})` : stderr };
}
