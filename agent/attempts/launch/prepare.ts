import { access, constants, stat } from "node:fs/promises";
import { toJson } from "@bufbuild/protobuf";
import { getErrorCode } from "../../../model/errors.js";
import { toAllocationKey } from "../../../model/ids.js";
import { formatResources } from "../../../model/resources.js";
import { quoted } from "../../../model/text.js";
import type { Grant } from "../../../proto/gen/muster/v1/agent_service_pb.js";
import { type JobSpec, JobSpecSchema } from "../../../proto/gen/muster/v1/job_pb.js";
import { locateAttemptRoot, locateExecutorFolder, makeInnerTemp, type WorkFolders } from "../../data-folder/layout.js";
import { allowFolderReuse } from "../../data-folder/spare-folders.js";
import type { Executor, PrepareRequest } from "../../executors/common/executor.js";
import { getKind } from "../../kinds/kinds.js";
import { appendJournal, type Journal } from "../../supervisor/common/journal.js";
import type { Launch } from "../../supervisor/common/protocol.js";
import { deliverCredentials, describeCredentials } from "../credentials/credentials.js";
import { buildJobContext } from "../services/job-context.js";
import type { AttemptServices, OwnedAllocation } from "../services/services.js";
import { buildLaunch } from "./build.js";
import { EarlyLog } from "./early-log.js";
import { giveFoldersToAccount, reclaimFolders } from "./ownership.js";
import { buildSetupContext } from "./setup.js";

/**
 * Reserves a granted attempt's resources, has its kind set up its folder, and records in the journal what a later agent
 * would need to adopt it. It is safe to repeat, and rejects soon after the signal aborts. The caller releases the
 * resources.
 */
export async function prepareLaunch(
  services: AttemptServices,
  allocation: OwnedAllocation,
  grant: Grant,
  { folder, temp }: WorkFolders,
  { executor, signal, messages }: { executor: Executor; signal: AbortSignal; messages: string[] },
): Promise<{ launch: Launch } & Journal> {
  const { host, resourceTracker, log } = services;
  const { spec, jobToken, member, confinement } = grant;
  if (!spec) throw new Error("the server sent no spec");
  const key = toAllocationKey(allocation);
  const kind = getKind(spec);
  const { account } = host.executors.policy;
  const refusal = executor.findRefusal(spec, confinement);
  if (refusal) throw new Error(`agent ${host.agentName} ${refusal}`);
  if (spec.workdir) await checkWorkdir(spec, host.agentName);
  if (account) await reclaimFolders(key, account);

  // An exclusive job has the whole agent, and so all its GPUs, unless it asks for a number of them.
  const takesAllGpus = spec.exclusive && resourceTracker.gpus.length > 0;
  const resources = takesAllGpus ? { gpu: resourceTracker.gpus.length, ...spec.resources } : spec.resources;
  const noteWait = () =>
    log.info({ job: allocation.jobId }, `waiting for ${formatResources(resources)}, held by an earlier attempt`);
  const wantsResources = Object.keys(resources).length > 0;
  const reserved = wantsResources ? await resourceTracker.acquire(key, resources, signal, noteWait) : undefined;

  const gpus = resourceTracker.gpus.length > 0 ? (reserved?.gpus ?? []) : undefined;
  const earlyLog = new EarlyLog(key, Number(grant.logLimit));
  const outlivesLoss = kind.lossPolicy?.outlivesLoss(spec) || undefined;
  const request: PrepareRequest = {
    attempt: allocation,
    spec,
    confinement,
    gpus,
    mustNotBeKilled: outlivesLoss === true,
    temp,
    privateFolder: locateExecutorFolder(key),
    reportProgress: earlyLog.writeLine,
    signal,
  };
  const wrapper = await executor.prepare(request);
  if (wrapper.isUnconfined) allowFolderReuse(key);

  const say = (line: string) => void messages.push(line);
  const context = buildJobContext(
    services,
    allocation,
    { spec, folder: spec.workdir || folder, temp, say, signal },
    jobToken,
  );
  const prepared = await kind.prepare(context, member?.item);
  if (prepared.fixedPath) await makeInnerTemp(folder);
  const credentials = describeCredentials(grant);
  const credentialsEnv = credentials && (await deliverCredentials(context, grant, prepared, account));
  if (account) await giveFoldersToAccount(key, account, signal);
  const setup = buildSetupContext(services, context, grant, { executor, request, wrapper });
  const notes = (await kind.completeFolder?.(setup)) ?? prepared.notes;
  const collectSpec = kind.toCollect(spec);
  const toCollect = collectSpec && toJson(JobSpecSchema, collectSpec);
  const scratch = toCollect ? [] : [locateAttemptRoot(key)];
  const launch = buildLaunch(host, {
    allocation,
    grant,
    wrapper,
    context,
    prepared,
    credentialsEnv,
    messages,
    gpus,
    scratch,
    logStart: earlyLog.length,
  });
  const { stopSignal, graceMs, steps } = launch;
  const entry: Journal = {
    holding: reserved,
    credentials,
    toCollect,
    notes,
    outlivesLoss,
    gracefulStop: outlivesLoss && { stopSignal, graceMs, depth: steps.at(-1)?.depth ?? 0 },
  };
  if (reserved || toCollect || credentials) appendJournal(key, entry);
  return { launch, ...entry };
}

/** Without this check, a bad `workdir` would make the launch fail as if the program were missing. */
async function checkWorkdir({ workdir }: JobSpec, agentName: string): Promise<void> {
  let problem: string;
  try {
    if ((await stat(workdir)).isDirectory()) return await access(workdir, constants.X_OK);
    problem = "is not a folder";
  } catch (error) {
    problem = getErrorCode(error) === "ENOENT" ? "does not exist" : `cannot be entered (${getErrorCode(error)})`;
  }
  const remedy = "set it up there, or choose the agent with --require";
  throw new Error(`its --workdir ${quoted(workdir)} ${problem} on agent ${agentName}; ${remedy}`);
}
