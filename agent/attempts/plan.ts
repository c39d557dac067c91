import { hostname } from "node:os";
import { durationMs } from "@bufbuild/protobuf/wkt";
import { type AllocationId, allocationKey } from "../../model/ids.js";
import { VERSION } from "../../model/version.js";
import type { Grant } from "../../proto/gen/muster/v1/agent_service_pb.js";
import type { Executor } from "../executors/executor.js";
import { kindOf } from "../kinds/kinds.js";
import type { Launch } from "../supervisor/protocol.js";
import type { WorkFolders } from "./folders.js";

/** What is the same for every job on this agent. */
export interface Host {
  agentName: string;
  serverUrl: string;
  environment: Record<string, string>;
  executor: Executor;
  debug: boolean;
}

/** Prepares a granted attempt, and turns it into the data that the supervisor works from. */
export async function planLaunch(
  host: Host,
  allocation: AllocationId,
  grant: Grant,
  { folder, temp }: WorkFolders,
): Promise<Launch> {
  const { spec, attempt, member } = grant;
  if (!spec) throw new Error("the server sent no spec");
  const commands = await kindOf(spec).prepare({ spec, folder, item: member?.item });
  const marker = { MUSTER_JOB_ID: allocation.jobId, MUSTER_JOB_ATTEMPT: String(attempt) };
  const env = {
    ...host.environment,
    TMPDIR: temp,
    ...spec.env,
    ...marker,
    MUSTER_JOB_POOL: spec.pool,
    MUSTER_JOB_AGENT: host.agentName,
    MUSTER_JOB_URL: host.serverUrl,
    MUSTER_JOB_TOKEN: grant.jobToken,
    MUSTER_JOB_INDEX: String(member?.index ?? 0),
    MUSTER_JOB_COUNT: String(member?.count ?? 1),
    ...(member?.item !== undefined && { MUSTER_JOB_ITEM: member.item }),
  };
  return {
    key: allocationKey(allocation),
    steps: commands.map((argv) => host.executor.wrap({ argv, cwd: folder, env })),
    marker: Object.entries(marker).map((entry) => entry.join("=")),
    scratch: [folder, temp],
    preamble: host.debug ? `muster: host ${hostname()}, version ${VERSION}, executor ${host.executor.name}\n` : "",
    stopSignal: spec.stopSignal,
    graceMs: spec.grace ? durationMs(spec.grace) : 0,
    timeoutMs: spec.timeout && durationMs(spec.timeout),
    logLimit: Number(grant.logLimit),
  };
}
