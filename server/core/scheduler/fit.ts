import { meetsRequirements } from "../../../model/requirements.js";
import { countFits, type Resources, sumResources } from "../../../model/resources.js";
import type { Demand, PlacementRequest, SchedulerAgent } from "../state/placement.js";
import { mayRunOn } from "./confinement.js";

/** The slots and resources in use on one agent, which grow as a pass places jobs on it. */
export class AgentLoad {
  jobs: number;
  /** More than `jobs` if an exclusive job has the agent, or waits for it. */
  slots: number;
  used: Resources;
  /** The score that a strategy last computed for the agent. It is valid until the load changes. */
  cachedScore: { request: PlacementRequest; score: number[] | undefined } | undefined;
  readonly #names = new Map<string, number>();

  constructor(
    readonly agent: SchedulerAgent,
    jobs = agent.jobs,
  ) {
    this.jobs = jobs.length;
    this.slots = jobs.length;
    if (jobs.some(({ exclusive }) => exclusive)) this.takeAllSlots();
    this.used = sumResources(jobs.map(({ resources }) => resources ?? {}));
    for (const { name } of jobs) this.#names.set(name, this.countNamed(name) + 1);
  }

  toIdle(): AgentLoad {
    return new AgentLoad(this.agent, []);
  }

  copy(): AgentLoad {
    const copy = this.toIdle();
    copy.jobs = this.jobs;
    copy.slots = this.slots;
    copy.used = this.used;
    for (const [name, count] of this.#names) copy.#names.set(name, count);
    return copy;
  }

  countNamed(name: string): number {
    return this.#names.get(name) ?? 0;
  }

  /** Counts how many more such jobs the agent has slots and resources for. */
  countRoom({ name, demand }: PlacementRequest): number {
    const { concurrency, resources } = this.agent;
    const underCap = (demand.maxPerAgent ?? Number.POSITIVE_INFINITY) - this.countNamed(name);
    const fitting = countFits(demand.resources ?? {}, resources, this.used);
    const freeSlots = demand.exclusive ? Number(this.slots === 0) : concurrency - this.slots;
    return Math.max(0, Math.min(freeSlots, underCap, fitting));
  }

  add({ name, demand }: PlacementRequest, count = 1): void {
    this.jobs += count;
    this.slots += count;
    if (demand.exclusive && count > 0) this.takeAllSlots();
    this.#names.set(name, this.countNamed(name) + count);
    this.reserve(demand.resources, count);
  }

  /** For an exclusive job that has the agent, or waits for it to empty. */
  takeAllSlots(): void {
    this.cachedScore = undefined;
    this.slots = Math.max(this.slots, this.agent.concurrency);
  }

  /** Reserves resources without taking a slot, even beyond what is free. */
  reserve(resources: Resources | undefined, count = 1): void {
    this.cachedScore = undefined;
    if (!resources) return;
    const amounts = Object.entries(resources).map(([name, amount]) => [name, amount * count]);
    this.used = sumResources([this.used, Object.fromEntries(amounts)]);
  }
}

/** Whether the agent could take the job if it had nothing else to do. */
export function isSuitable(agent: SchedulerAgent, { pool, demand, targetAgentId }: PlacementRequest): boolean {
  return (
    agent.pool === pool &&
    (targetAgentId ?? agent.id) === agent.id &&
    !demand.excludedAgents?.includes(agent.id) &&
    isAllowed(agent, demand) &&
    hasFeatures(agent, demand) &&
    meetsRequirements(agent.labels, demand.require ?? {}) &&
    countFits(demand.resources ?? {}, agent.resources) > 0
  );
}

/** Whether the job would be isolated there, or may run unisolated. */
export function isAllowed(agent: SchedulerAgent, { trust, features }: Demand): boolean {
  return mayRunOn(agent, trust ?? "operator", features);
}

export function hasFeatures(agent: SchedulerAgent, { features }: Demand): boolean {
  return features?.every((feature) => agent.features.includes(feature)) ?? true;
}

/** The loads of the agents that one pass may use. */
export class Fleet {
  readonly #loads: AgentLoad[];
  readonly #byId: Map<string, AgentLoad[]>;

  constructor(agents: SchedulerAgent[]) {
    this.#loads = agents.map((agent) => new AgentLoad(agent));
    this.#byId = new Map(this.#loads.map((load) => [load.agent.id, [load]]));
  }

  /** Lists the agents that are suitable for the job, whether or not they have room. */
  listEligible(request: PlacementRequest): AgentLoad[] {
    return this.#listCandidates(request).filter(({ agent }) => isSuitable(agent, request));
  }

  couldTake(request: PlacementRequest): boolean {
    return this.#listCandidates(request).some(({ agent }) => isSuitable(agent, request));
  }

  /** Counts how many such jobs there is room for now. */
  countRoom(request: PlacementRequest): number {
    return this.listEligible(request).reduce((sum, load) => sum + load.countRoom(request), 0);
  }

  #listCandidates({ targetAgentId }: PlacementRequest): AgentLoad[] {
    return targetAgentId === null ? this.#loads : (this.#byId.get(targetAgentId) ?? []);
  }
}
