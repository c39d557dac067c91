import type { PlacementRequest, SchedulerAgent } from "../state/placement.js";
import { inFairOrder, Shares, sortByPriority } from "./fair-share.js";
import { type AgentLoad, Fleet } from "./fit.js";
import { groupBy } from "./group-by.js";
import { Reservations } from "./reservations.js";
import { chooseAgent } from "./strategies.js";

export interface QueuedJob extends PlacementRequest {
  seq: number;
  /** Jobs with the same pool and queue have the same demand, and so fit on the same agents. */
  queue: string;
  batchId: string | null;
  groupName: string | null;
  /** The job's batch stops after some number of failures. */
  stopsEarly: boolean;
  waitedMs: number;
  /** Since when the job keeps its turn, which reservations.ts explains. */
  reservedAt?: Date | null;
  /** How many members of an all-or-nothing batch this entry stands for. Defaults to 1. */
  count?: number;
}

export interface Placement<Job> {
  job: Job;
  agent: SchedulerAgent;
}

/** The jobs of a unit that are in one queue, and the agents that they may go to. */
export interface Part<Job> {
  jobs: [Job, ...Job[]];
  loads: AgentLoad[];
}

/**
 * Places jobs on agents, by priority, fair share and age, and adds them to `shares`. A job that has to wait for room
 * reserves it, unless no agent could ever take it.
 */
export function place<Job extends QueuedJob>(
  waiting: Job[],
  agents: SchedulerAgent[],
  shares = new Shares(),
  reservations = new Reservations(),
): Placement<Job>[] {
  const fleet = new Fleet(agents);
  const loadsByQueue = new Map<string, AgentLoad[]>();
  const blockedQueues = new Set<string>();
  const placements: Placement<Job>[] = [];
  let freeSlots = agents.reduce((sum, { concurrency, jobs }) => sum + Math.max(0, concurrency - jobs.length), 0);
  if (freeSlots === 0) return [];
  const units = listUnits(waiting).map((unit) => {
    const [{ pool, demand, seq, reservedAt }] = unit;
    return { pool, demand, seq, reservedAt, unit };
  });
  for (const { unit } of inFairOrder(units, shares)) {
    const [first] = unit;
    if (blockedQueues.has(toQueueKey(first)) || shares.countRoom(first) === 0) continue;
    const parts = groupBy(unit, toQueueKey).map((jobs) => {
      const loads = loadsByQueue.get(toQueueKey(jobs[0])) ?? fleet.listEligible(jobs[0]);
      loadsByQueue.set(toQueueKey(jobs[0]), loads);
      return { jobs, loads };
    });
    const couldEverStart = () => parts.every((part) => hasRoom(part, (load) => load.toIdle()));
    if (!shares.allows(first)) {
      if (couldEverStart()) shares.waitBehind(first);
      continue;
    }
    if (parts.every((part) => hasRoom(part, (load) => load))) {
      for (const placement of parts.flatMap(placePart)) {
        placements.push(placement);
        shares.serve(placement.job, placement.agent);
      }
      freeSlots -= unit.length;
      if (freeSlots === 0) break;
      continue;
    }
    blockedQueues.add(toQueueKey(first));
    if (first.demand.together && !couldEverStart()) continue;
    for (const part of parts) {
      reservations.noteKeptOut(part);
      if (first.demand.together) reservations.reserveForMembers(first, part);
      else reservations.reserveForJob(part);
    }
  }
  return placements;
}

export function toQueueKey({ pool, queue }: Pick<QueuedJob, "pool" | "queue">): string {
  return `${pool} ${queue}`;
}

/**
 * Lists the units that are placed as one: a job, or an all-or-nothing batch whose members are all present.
 */
function listUnits<Job extends QueuedJob>(waiting: Job[]): [Job, ...Job[]][] {
  const members = waiting
    .filter(({ demand }) => demand.together)
    .flatMap((job) => Array<Job>(job.count ?? 1).fill(job));
  const batches = groupBy(sortByPriority(members), ({ batchId }) => batchId);
  const singles = waiting.filter(({ demand }) => !demand.together).map((job): [Job] => [job]);
  return [...singles, ...batches.filter((unit) => unit.length === unit[0].demand.together)];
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
