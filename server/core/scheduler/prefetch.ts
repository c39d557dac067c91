// Prefetching: allocating jobs to an agent beyond its slots, so that it has its next job at hand when a slot comes free.
//
// Without it, each job would wait for its predecessor's result to be stored, for a scheduling pass and for an order. For
// jobs of a few milliseconds, that is most of their time.
//
// With each StartJobs, an agent asks for as many extra jobs as it finished in the last `PREFETCH.windowMs`. The API and
// the agents table call that number `appetite`. The request expires after one window, so an agent with long jobs
// prefetches nothing. A prefetched job is an ordinary allocation, which can be taken back until it starts.
//
// The cost is that a prefetched job may wait on one agent while a slot is free on another. Two rules bound that: the
// agent returns a job that has waited `PREFETCH.maxWaitMs`, and a pass takes back those that hold up a more urgent job.
//
// An agent may also claim some of these jobs, which dispatch/claims.ts explains.
import type { LockedJob } from "../state/job-store.js";
import type { Kinds } from "../state/kinds.js";
import type { SchedulerAgent } from "../state/placement.js";
import { inFairOrder, Shares } from "./fair-share.js";
import { isSuitable } from "./fit.js";
import { type Placement, place, type QueuedJob } from "./place.js";
import type { Reservations } from "./reservations.js";

type AnyPlacement<Job> = Placement<Job> & { isPrefetched?: true };

/** Fills the free slots first, and then the agents' prefetch requests. */
export function placeAll<Job extends QueuedJob>(
  waiting: Job[],
  agents: SchedulerAgent[],
  held = new Shares(),
  reservations?: Reservations,
): AnyPlacement<Job>[] {
  const shares = held.copy();
  const inSlots = place(waiting, agents, shares, reservations);
  return [...inSlots, ...placePrefetched(waiting, agents, inSlots, shares)];
}

/**
 * Counts how many jobs of a queue to read beyond the free slots. If they cannot be prefetched, one is still read, so that
 * it keeps later jobs from being prefetched past it.
 */
export function countPrefetchRoom(head: QueuedJob, agents: SchedulerAgent[]): number {
  const room = agents
    .filter((agent) => isSuitable(agent, head))
    .reduce((sum, agent) => sum + Math.min(agent.prefetch, countRoom(agent)), 0);
  // The head's group says nothing about the other jobs of its queue.
  return isPrefetchable({ ...head, groupName: null }) ? room : Math.min(room, 1);
}

/** Finds the agents whose prefetched jobs would start before a more urgent job, each with that job's priority. */
export function findOutrankedPrefetches(
  agents: SchedulerAgent[],
  heads: QueuedJob[],
): { agentId: string; priority: number }[] {
  return agents.flatMap((agent) => {
    const { id, jobs, concurrency, lowestPriority } = agent;
    if (jobs.length <= concurrency || lowestPriority === null) return [];
    const priority = heads.reduce(
      (highest, head) => (isSuitable(agent, head) ? Math.max(highest, head.demand.priority ?? 0) : highest),
      lowestPriority,
    );
    return priority > lowestPriority ? { agentId: id, priority } : [];
  });
}

function placePrefetched<Job extends QueuedJob>(
  waiting: Job[],
  agents: SchedulerAgent[],
  placed: Placement<Job>[],
  shares: Shares,
): AnyPlacement<Job>[] {
  let candidates = agents.filter(({ prefetch }) => prefetch > 0).map((agent) => ({ agent, room: countRoom(agent) }));
  if (candidates.length === 0) return [];
  for (const candidate of candidates) {
    const own = placed.filter(({ agent }) => agent === candidate.agent);
    candidate.room = own.some(({ job }) => job.demand.exclusive) ? 0 : candidate.room - own.length;
  }
  const placedJobs = new Set(placed.map(({ job }) => job));
  const placements: AnyPlacement<Job>[] = [];
  const left = waiting.filter((job) => !placedJobs.has(job));
  for (const job of inFairOrder(left, shares)) {
    if (!shares.allows(job)) {
      if (agents.some((agent) => isSuitable(agent, job))) shares.waitBehind(job);
      continue;
    }
    const suitable = candidates.filter(({ agent, room }) => room > 0 && isSuitable(agent, job));
    if (!isPrefetchable(job)) {
      // This job is waiting for a slot on one of these agents, so no later job may take that slot first.
      candidates = candidates.filter((candidate) => !suitable.includes(candidate));
    } else if (suitable.length > 0) {
      const roomiest = suitable.reduce((a, b) => (b.room > a.room ? b : a));
      roomiest.room--;
      shares.serve(job, roomiest.agent);
      placements.push({ job, agent: roomiest.agent, isPrefetched: true });
    }
  }
  return placements;
}

/** A job is prefetched only if it needs a slot and nothing else, and its start cannot depend on how another job ends. */
function isPrefetchable({ demand, groupName, stopsEarly, avoidAgentId }: QueuedJob): boolean {
  const { resources, maxPerAgent, together, exclusive } = demand;
  return !(resources || maxPerAgent || together || exclusive || groupName || stopsEarly || avoidAgentId);
}

/** Whether a job that is being prefetched may be claimed too. It must have a retry to spare for its machine's death. */
export function isClaimable({ retries, attempt, kind }: LockedJob, kinds: Kinds): boolean {
  return retries !== 0 && attempt === 0 && kinds[kind].claimable;
}

function countRoom({ concurrency, prefetch, jobs }: SchedulerAgent): number {
  return jobs.some(({ exclusive }) => exclusive) ? 0 : Math.max(0, concurrency + prefetch - jobs.length);
}
