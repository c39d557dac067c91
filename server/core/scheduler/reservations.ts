// A job that has to wait for room reserves it, so that the jobs behind it do not take that room as it comes free.
//
// Reservations last for one pass, and the next makes them again. But the fair order changes between passes: a user who is
// kept out of reserved room holds less and less, would come first at last, and would take it. The room would then stand
// idle again and again, and never be enough. So a job that has kept another user out keeps its turn until it starts.
import { toUserKey } from "./fair-share.js";
import type { AgentLoad } from "./fit.js";
import type { Part, QueuedJob } from "./place.js";
import { computeShare } from "./strategies.js";

// A waiting job reserves room on one more agent after each such interval, since the first may be held by a job that
// never ends.
const WIDEN_RESERVATION_MS = 60_000;

export class Reservations {
  /** The jobs that have come to keep their turn in this pass. */
  readonly keepingTurn = new Set<QueuedJob>();
  /** For a job that reservations keep out, one of them. */
  readonly keptOut = new Map<QueuedJob, { by: QueuedJob; agentName: string }>();
  /** For each agent, its load before and after each reservation. */
  readonly #made = new Map<AgentLoad, { job: QueuedJob; before: AgentLoad; after: AgentLoad }[]>();

  /** Finds whose reservations have taken the room that these jobs would have had. */
  noteKeptOut({ jobs: [waiting], loads }: Part<QueuedJob>): void {
    for (const load of loads) {
      const last = this.#made.get(load)?.find(({ after }) => after.countRoom(waiting) === 0);
      if (!last || last.before.countRoom(waiting) === 0) continue;
      this.keptOut.set(waiting, { by: last.job, agentName: load.agent.name });
      if (!last.job.reservedAt && toUserKey(last.job) !== toUserKey(waiting)) this.keepingTurn.add(last.job);
    }
  }

  /**
   * Reserves only resources and no slot, since the job that frees the last of the resources frees a slot too. An exclusive
   * job reserves the whole agent.
   */
  reserveForJob({ jobs: [job], loads }: Part<QueuedJob>): void {
    const { resources, exclusive, maxPerAgent = Number.POSITIVE_INFINITY } = job.demand;
    if (!resources && !exclusive) return;
    const candidates = loads.filter((load) => load.countNamed(job.name) < maxPerAgent);
    for (const load of sortClosestFirst(candidates, job).slice(0, 1 + countExtraAgents(job)))
      this.#record(job, load, () => (exclusive ? load.takeAllSlots() : load.reserve(resources)));
  }

  /** Reserves the room that is free now, and the rest on the agents that are closest to having it. */
  reserveForMembers(first: QueuedJob, { jobs, loads }: Part<QueuedJob>): void {
    const [member] = jobs;
    const reserve = (load: AgentLoad, count: number) => {
      if (count > 0) this.#record(first, load, () => load.add(member, count));
    };
    const agents = sortClosestFirst(loads, member).map((load) => {
      const free = load.countRoom(member);
      return { load, free, busy: load.toIdle().countRoom(member) - free };
    });
    let wanted = jobs.length;
    for (const { load, free } of agents) {
      reserve(load, Math.min(free, wanted));
      wanted -= Math.min(free, wanted);
    }
    const missing = wanted;
    let extra = countExtraAgents(member);
    for (const { load, busy } of agents.filter(({ busy }) => busy > 0)) {
      if (wanted <= 0) {
        if (extra === 0) return;
        extra--;
      }
      reserve(load, Math.min(busy, wanted > 0 ? wanted : missing));
      wanted -= busy;
    }
  }

  #record(job: QueuedJob, load: AgentLoad, reserve: () => void): void {
    const before = load.copy();
    reserve();
    const made = this.#made.get(load) ?? [];
    made.push({ job, before, after: load.copy() });
    this.#made.set(load, made);
  }
}

/** An exclusive job waits for every job of the agent, and leaves the fewest slots idle on a small one. */
function sortClosestFirst(loads: AgentLoad[], job: QueuedJob): AgentLoad[] {
  if (job.demand.exclusive)
    return loads.toSorted((a, b) => a.jobs - b.jobs || a.agent.concurrency - b.agent.concurrency);
  const shares = loads.map((load) => ({ load, share: computeShare(load, job) }));
  return shares.sort((a, b) => a.share - b.share).map(({ load }) => load);
}

function countExtraAgents({ waitedMs }: QueuedJob): number {
  return Math.max(0, Math.floor(waitedMs / WIDEN_RESERVATION_MS));
}
