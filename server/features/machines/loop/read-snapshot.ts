import { create } from "@bufbuild/protobuf";
import { type MachineSpec, MachineSpecSchema } from "../../../../proto/gen/muster/v1/machine_service_pb.js";
import { selectPoolLimits } from "../../../base/pools/store.js";
import { sortByPriority } from "../../../core/scheduler/fair-share.js";
import { isSuitable } from "../../../core/scheduler/fit.js";
import { readShares } from "../../../core/scheduler/snapshot.js";
import { selectAgentsWithStatus, selectQueueHeads } from "../../../core/scheduler/store.js";
import type { PlacementRequest, SchedulerAgent } from "../../../core/state/placement.js";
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
  const heads = await selectQueueHeads(tx, { pool });
  const parked = await selectParkedQueues(tx, profile, MAX_PARKED_JOBS);
  if (heads.length + parked.length === 0) return { agents: [], queues: [] };

  const agents = (await selectAgentsWithStatus(tx, [pool])).filter(({ open }) => open);
  const mayRun = (head: PlacementRequest) =>
    zones.some((zone) => isSuitable(buildOptimisticAgent(profile, zone, head), head)) ||
    agents.some((agent) => isSuitable(agent, head));
  const slots = agents.reduce((sum, agent) => sum + agent.concurrency, max * concurrency);
  const due = sortByPriority(heads.filter(mayRun)).slice(0, MAX_QUEUES);
  const counts = await countQueues(tx, due, slots);
  const queues = new Map(parked.filter(mayRun).map((queue) => [queue.queue, queue]));
  for (const [index, head] of due.entries())
    queues.set(head.queue, { ...head, count: (counts[index] ?? 0) + (queues.get(head.queue)?.count ?? 0) });
  const allowed = await applyUserLimit(tx, pool, sortByPriority([...queues.values()]));
  return { agents, queues: allowed.slice(0, MAX_QUEUES) };
}

/** Leaves out the jobs that the pool's limit for each user holds back, since machines are of no use to those. */
async function applyUserLimit(tx: Queries, pool: string, queues: WaitingQueue[]): Promise<WaitingQueue[]> {
  const [limits] = await selectPoolLimits(tx, [pool]);
  if (!limits?.maxPerUser) return queues;
  const shares = await readShares(tx, queues, new Map([[pool, limits.maxPerUser]]));
  const allowed: WaitingQueue[] = [];
  for (const queue of queues) {
    if (!shares.allows(queue)) {
      shares.waitBehind(queue);
      continue;
    }
    const count = Math.min(queue.count, shares.countRoom(queue));
    shares.hold(queue, undefined, count);
    allowed.push({ ...queue, count });
  }
  return allowed;
}
