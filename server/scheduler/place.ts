import { eligible, type Host, Load, type Wish } from "./fit.js";
import { choose, shareWith } from "./strategies.js";

export interface Waiting extends Wish {
  seq: number;
  /** Jobs of one pool and queue fit in the same places. */
  queue: string;
  batchId: string | null;
  waitedMs: number;
  /** How many members of an all-or-nothing batch it stands for, where it is not only itself. */
  count?: number;
}

export interface Placement<Job> {
  job: Job;
  agent: Host;
}

// The agent that is closest to having room may be held by a job that never ends.
const WIDEN_EVERY_MS = 60_000;

/**
 * Gives jobs to agents, by priority and then by age. A job that has to wait for room keeps the jobs behind it from
 * taking that room as it comes free. One that no agent could take holds up nothing.
 */
export function place<Job extends Waiting>(waiting: Job[], agents: Host[]): Placement<Job>[] {
  const loads = agents.map((agent) => new Load(agent));
  const stuck = new Set<string>();
  const placements: Placement<Job>[] = [];
  for (const unit of unitsOf(waiting)) {
    const [first] = unit;
    if (stuck.has(queueOf(first))) continue;
    const placed = addAll(unit, (job) => choose(eligible(loads, job), job));
    placements.push(...placed);
    if (placed.length > 0) continue;
    stuck.add(queueOf(first));
    if (first.demand.together) reserveForBatch(unit, loads);
    else reserveForJob(first, loads);
  }
  return placements;
}

/** How many jobs of its queue could be placed if nothing else were waiting. */
export function roomFor(head: Waiting, agents: Host[]): number {
  const loads = agents.map((agent) => new Load(agent));
  return eligible(loads, head).reduce((sum, load) => sum + load.roomFor(head), 0);
}

export function queueOf({ pool, queue }: Pick<Waiting, "pool" | "queue">): string {
  return `${pool} ${queue}`;
}

/** What is placed as one, in order: a job, or an all-or-nothing batch of which every member is there. */
function unitsOf<Job extends Waiting>(waiting: Job[]): [Job, ...Job[]][] {
  const inOrder = waiting.toSorted((a, b) => (b.demand.priority ?? 0) - (a.demand.priority ?? 0) || a.seq - b.seq);
  const units = new Map<unknown, Job[]>();
  for (const job of inOrder) {
    const key = job.demand.together ? job.batchId : job;
    const unit = units.get(key) ?? [];
    units.set(key, unit);
    for (let copies = job.count ?? 1; copies > 0; copies--) unit.push(job);
  }
  return [...units.values()].filter((unit): unit is [Job, ...Job[]] => unit.length === (unit[0]?.demand.together ?? 1));
}

/** Adds every job to the agent that is picked for it, or none at all. */
function addAll<Job extends Waiting>(unit: Job[], pick: (job: Job) => Load | undefined): Placement<Job>[] {
  const added: { job: Job; load: Load }[] = [];
  for (const job of unit) {
    const load = pick(job);
    if (!load) break;
    load.add(job);
    added.push({ job, load });
  }
  if (added.length === unit.length) return added.map(({ job, load }) => ({ job, agent: load.host }));
  for (const { job, load } of added) load.add(job, -1);
  return [];
}

/** It needs no slot kept for it: whichever job gives back the last of the resources gives back a slot too. */
function reserveForJob(job: Waiting, loads: Load[]): void {
  const { resources, maxPerAgent = Number.POSITIVE_INFINITY } = job.demand;
  if (!resources) return;
  const candidates = eligible(loads, job).filter((load) => load.countOf(job.name) < maxPerAgent);
  const closest = candidates.sort((a, b) => shareWith(a, job) - shareWith(b, job));
  for (const load of closest.slice(0, 1 + job.waitedMs / WIDEN_EVERY_MS)) load.setAside(resources);
}

function reserveForBatch(members: Waiting[], loads: Load[]): void {
  const emptied = new Map(loads.map((load) => [load, new Load(load.host, [])]));
  addAll(members, (member) => {
    const candidates = eligible(loads, member).filter((load) => emptied.get(load)?.roomFor(member));
    const load =
      choose(candidates, member) ?? candidates.sort((a, b) => shareWith(a, member) - shareWith(b, member))[0];
    if (load) emptied.get(load)?.add(member);
    return load;
  });
}
