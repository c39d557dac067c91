import { create } from "@bufbuild/protobuf";
import { type MachineSpec, MachineSpecSchema } from "../../../../proto/gen/muster/v1/machine_service_pb.js";
import { sortByPriority } from "../../../core/scheduler/fair-share.js";
import { isSuitable } from "../../../core/scheduler/fit.js";
import type { QueuedJob } from "../../../core/scheduler/place.js";
import { readQueues } from "../../../core/scheduler/queues.js";
import { selectAgentsWithStatus } from "../../../core/scheduler/store.js";
import type { SchedulerAgent } from "../../../core/state/placement.js";
import type { Queries } from "../../../platform/db/database.js";
import { measureUptimeSince, type Uptime } from "../../../platform/db/leadership.js";
import type { Settings } from "../../../platform/settings.js";
import { type AgentProfile, buildAgentProfile, buildOptimisticAgent } from "../decision/agent-profile.js";
import type { MachineView, PoolSnapshot, WaitingQueue } from "../decision/snapshot.js";
import type { MachinePool, MachineTemplate } from "../pool-store.js";
import { computeTemplateDigest, toMs } from "../spec.js";
import { isOutdated } from "../status.js";
import type { MachineRow } from "../store.js";
import { countQueues, selectParkedQueues } from "./demand-store.js";

const MAX_QUEUES = 1000;
const MAX_PARKED_JOBS = 10_000;
// A pool whose spec was removed winds down under this one.
const NO_MACHINES = create(MachineSpecSchema, { max: 0, bootTimeout: { seconds: 600n } });

/** `tx` must be a snapshot transaction, or a job that has just been allocated could be counted twice. */
export async function readPoolSnapshot(
  tx: Queries,
  {
    machinePool,
    templates,
    machines: rows,
  }: { machinePool: MachinePool; templates: MachineTemplate[]; machines: MachineRow[] },
  { heartbeatMs, agentTimeoutMs }: Settings,
  uptime: Uptime,
): Promise<PoolSnapshot> {
  const { pool, spec = NO_MACHINES, capabilities, backoffs } = machinePool;
  const { min, max = 0, spare } = spec;
  const profile = buildAgentProfile(pool, spec, capabilities);
  const timeouts = { idleTimeoutMs: toMs(spec.idleTimeout), bootTimeoutMs: toMs(spec.bootTimeout) };
  const since = (time: Date | number) => measureUptimeSince(uptime, new Date(time));
  const digestProviderSection = (one: MachineSpec) => computeTemplateDigest({ ...one, agent: undefined });
  const former = templates.filter(
    (one) =>
      one.digest !== machinePool.templateDigest && digestProviderSection(one.spec) !== digestProviderSection(spec),
  );
  const machines = rows.map(({ agent, ...row }): MachineView => {
    return {
      ...row,
      inStateMs: since(row.changedAt),
      isOutdated: isOutdated(row, machinePool),
      isOfFormerProvider: former.some(({ digest }) => digest === row.templateDigest),
      agent: agent && { ...agent, idleMs: since(agent.activeAt), silentMs: since(agent.heardAt) },
    };
  });
  return {
    rules: { min, max, spare, heartbeatMs, agentTimeoutMs, ...timeouts },
    profile,
    machines,
    ...(max > 0 ? await readDemand(tx, profile, max) : { agents: [], queues: [] }),
    closedZones: backoffs.filter(({ until }) => until > uptime.until.getTime()).map(({ zone }) => zone),
  };
}

async function readDemand(
  tx: Queries,
  profile: AgentProfile,
  max: number,
): Promise<{ agents: SchedulerAgent[]; queues: WaitingQueue[] }> {
  const { pool, zones, concurrency } = profile;
  const { heads, shares } = await readQueues(tx, { pool });
  const parked = await selectParkedQueues(tx, profile, MAX_PARKED_JOBS);
  if (heads.length + parked.length === 0) return { agents: [], queues: [] };

  const agents = (await selectAgentsWithStatus(tx, [pool])).filter(({ open }) => open);
  const mayRun = (head: QueuedJob) =>
    zones.some((zone) => isSuitable(buildOptimisticAgent(profile, zone, head), head)) ||
    agents.some((agent) => isSuitable(agent, head));
  const slots = agents.reduce((sum, agent) => sum + agent.concurrency, max * concurrency);
  const due = sortByPriority(heads.filter(mayRun)).slice(0, MAX_QUEUES);
  const counts = await countQueues(tx, due, slots);
  const queues = new Map(parked.map((queue) => [queue.queue, queue]));
  for (const [index, head] of due.entries()) {
    // Machines are of no use to the jobs that their user's limit holds back.
    const count = Math.min((counts[index] ?? 0) + (queues.get(head.queue)?.count ?? 0), shares.countRoom(head));
    shares.hold(head, undefined, count);
    queues.set(head.queue, { ...head, count });
  }
  return { agents, queues: sortByPriority([...queues.values()]).slice(0, MAX_QUEUES) };
}
