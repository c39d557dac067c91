import type { PlacementRequest, SchedulerAgent } from "../state/placement.js";
import { inFairOrder, Shares, sortByPriority, toUserKey } from "./fair-share.js";
import { type AgentLoad, Fleet } from "./fit.js";
import { chooseAgent, computeShare } from "./strategies.js";

export interface QueuedJob extends PlacementRequest {
  seq: number;
  /** Jobs with the same pool and queue have the same demand, and so fit on the same agents. */
  queue: string;
  batchId: string | null;
  groupName: string | null;
  /** The job's batch stops after some number of failures. */
  stopsEarly: boolean;
  waitedMs: number;
  /** How many members of an all-or-nothing batch this entry stands for. Defaults to 1. */
  count?: number;
}

export interface Placement<Job> {
  job: Job;
  agent: SchedulerAgent;
}

/** The jobs of a unit that are in one queue, and the agents that they may go to. */
interface Part<Job> {
  jobs: [Job, ...Job[]];
  loads: AgentLoad[];
}

// A waiting job reserves room on one more agent after each such interval, since the first may be held by a job that
// never ends.
const WIDEN_RESERVATION_MS = 60_000;

/**
 * Places jobs on agents, by priority, fair share and age, and adds them to `shares`. A job that has to wait for room
 * reserves it, so that the jobs behind it do not take that room as it comes free. A job that no agent could ever take
 * reserves nothing.
 */
export function place<Job extends QueuedJob>(
  waiting: Job[],
  agents: SchedulerAgent[],
  shares = new Shares(),
): Placement<Job>[] {
  const fleet = new Fleet(agents);
  const loadsByQueue = new Map<string, AgentLoad[]>();
  const blockedQueues = new Set<string>();
  const limitedUsers = new Set<string>();
  const placements: Placement<Job>[] = [];
  let freeSlots = agents.reduce((sum, { concurrency, jobs }) => sum + Math.max(0, concurrency - jobs.length), 0);
  const units = listUnits(waiting).map((unit) => ({
    pool: unit[0].pool,
    demand: unit[0].demand,
    seq: unit[0].seq,
    unit,
  }));
  for (const { unit } of inFairOrder(units, shares)) {
    if (freeSlots === 0) break;
    const [first] = unit;
    if (blockedQueues.has(toQueueKey(first)) || limitedUsers.has(toUserKey(first))) continue;
    if (unit.length > shares.countRoom(first)) {
      // The user's later jobs wait behind it, unless it is a batch that the limit would never let start.
      if (unit.length <= (shares.maxPerUser.get(first.pool) ?? 0)) limitedUsers.add(toUserKey(first));
      continue;
    }
    const parts = groupBy(unit, toQueueKey).map((jobs) => {
      const loads = loadsByQueue.get(toQueueKey(jobs[0])) ?? fleet.listEligible(jobs[0]);
      loadsByQueue.set(toQueueKey(jobs[0]), loads);
      return { jobs, loads };
    });
    if (parts.every((part) => hasRoom(part, (load) => load))) {
      for (const placement of parts.flatMap(placePart)) {
        placements.push(placement);
        shares.serve(placement.job, placement.agent);
      }
      freeSlots -= unit.length;
      continue;
    }
    blockedQueues.add(toQueueKey(first));
    if (!first.demand.together) parts.forEach(reserveForJob);
    else if (parts.every((part) => hasRoom(part, (load) => load.toIdle()))) parts.forEach(reserveForMembers);
  }
  return placements;
}

export function toQueueKey({ pool, queue }: Pick<QueuedJob, "pool" | "queue">): string {
  return `${pool} ${queue}`;
}

/**
 * Lists, in order, the units that are placed as one: a job, or an all-or-nothing batch whose members are all present.
 */
function listUnits<Job extends QueuedJob>(waiting: Job[]): [Job, ...Job[]][] {
  const jobs = sortByPriority(waiting).flatMap((job) => Array<Job>(job.count ?? 1).fill(job));
  const units = groupBy(jobs, (job) => (job.demand.together ? job.batchId : job));
  return units.filter((unit) => unit.length === (unit[0].demand.together ?? 1));
}

function groupBy<Item>(items: Item[], getKey: (item: Item) => unknown): [Item, ...Item[]][] {
  const groups = new Map<unknown, [Item, ...Item[]]>();
  for (const item of items) {
    const group = groups.get(getKey(item));
    if (group) group.push(item);
    else groups.set(getKey(item), [item]);
  }
  return [...groups.values()];
}

/** The jobs are all alike, and no two parts of a unit share an agent, so counting is enough. */
function hasRoom({ jobs, loads }: Part<QueuedJob>, view: (load: AgentLoad) => AgentLoad): boolean {
  let missing = jobs.length;
  for (const load of loads) {
    missing -= view(load).countRoom(jobs[0]);
    if (missing <= 0) return true;
  }
  return false;
}

function placePart<Job extends QueuedJob>({ jobs, loads }: Part<Job>): Placement<Job>[] {
  return jobs.flatMap((job) => {
    const load = chooseAgent(loads, job);
    load?.add(job);
    return load ? { job, agent: load.agent } : [];
  });
}

/**
 * Reserves only resources and no slot, since the job that frees the last of the resources frees a slot too. An exclusive
 * job reserves the whole agent.
 */
function reserveForJob({ jobs: [job], loads }: Part<QueuedJob>): void {
  const { resources, exclusive, maxPerAgent = Number.POSITIVE_INFINITY } = job.demand;
  if (!resources && !exclusive) return;
  const candidates = loads.filter((load) => load.countNamed(job.name) < maxPerAgent);
  for (const load of sortClosestFirst(candidates, job).slice(0, 1 + countExtraAgents(job))) {
    if (exclusive) load.takeAllSlots();
    else load.reserve(resources);
  }
}

/** Reserves the room that is free now, and the rest on the agents that are closest to having it. */
function reserveForMembers({ jobs, loads }: Part<QueuedJob>): void {
  const [member] = jobs;
  const agents = sortClosestFirst(loads, member).map((load) => {
    const free = load.countRoom(member);
    return { load, free, busy: load.toIdle().countRoom(member) - free };
  });
  let wanted = jobs.length;
  for (const { load, free } of agents) {
    load.add(member, Math.min(free, wanted));
    wanted -= Math.min(free, wanted);
  }
  const missing = wanted;
  let extra = countExtraAgents(member);
  for (const { load, busy } of agents.filter(({ busy }) => busy > 0)) {
    if (wanted <= 0) {
      if (extra === 0) return;
      extra--;
    }
    load.add(member, Math.min(busy, wanted > 0 ? wanted : missing));
    wanted -= busy;
  }
}

function sortClosestFirst(loads: AgentLoad[], job: QueuedJob): AgentLoad[] {
  const shares = loads.map((load) => ({ load, share: computeShare(load, job) }));
  return shares.sort((a, b) => a.share - b.share).map(({ load }) => load);
}

function countExtraAgents({ waitedMs }: QueuedJob): number {
  return Math.max(0, Math.floor(waitedMs / WIDEN_RESERVATION_MS));
}
