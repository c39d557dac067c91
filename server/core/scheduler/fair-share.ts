// Fair share: within a priority, the next slot goes to the waiting user who holds least of the pool. Between users who
// hold equally much, it goes to the one who was served longest ago, so that they take turns even on a single slot.
//
// Only the present counts, and nothing is stopped to even out shares. None of this does I/O.
import { getAmount } from "../../../model/resources.js";
import type { Demand, PlacementRequest, SchedulerAgent } from "../state/placement.js";

type OwnedJob = Pick<PlacementRequest, "pool" | "demand">;
type WaitingJob = OwnedJob & { seq: number };
type AgentSize = Pick<SchedulerAgent, "concurrency" | "resources">;

interface Holding {
  /** How many jobs are allocated or running, and how many slots they are worth. */
  jobs: number;
  slots: number;
  /** Only the order of these matters. It is 0 for a user who has never been served. */
  servedAt: number;
}

const NOTHING: Holding = { jobs: 0, slots: 0, servedAt: 0 };

/** What each user holds of each pool. */
export class Shares {
  #holdings = new Map<string, Holding>();
  #lastServedAt = 0;

  /** `maxPerUser` has the pools that limit their users. */
  constructor(readonly maxPerUser: ReadonlyMap<string, number> = new Map()) {}

  copy(): Shares {
    const copy = new Shares(this.maxPerUser);
    copy.#holdings = new Map(this.#holdings);
    copy.#lastServedAt = this.#lastServedAt;
    return copy;
  }

  getHolding(userKey: string): Holding {
    return this.#holdings.get(userKey) ?? NOTHING;
  }

  /** Counts how many more jobs the job's user may have in its pool. */
  countRoom(job: OwnedJob): number {
    const most = this.maxPerUser.get(job.pool);
    return most === undefined ? Number.POSITIVE_INFINITY : Math.max(0, most - this.getHolding(toUserKey(job)).jobs);
  }

  /** Counts jobs that the user has on such an agent. Without an agent, each is worth one slot. */
  hold(job: OwnedJob, agent?: AgentSize, count = 1): void {
    const held = this.getHolding(toUserKey(job));
    const slots = count * (agent ? weigh(job.demand, agent) : 1);
    this.#holdings.set(toUserKey(job), { ...held, jobs: held.jobs + count, slots: held.slots + slots });
  }

  markServed(job: OwnedJob, servedAt = this.#lastServedAt + 1): void {
    this.#holdings.set(toUserKey(job), { ...this.getHolding(toUserKey(job)), servedAt });
    this.#lastServedAt = Math.max(this.#lastServedAt, servedAt);
  }

  /** Counts a job that the user gets now. */
  serve(job: OwnedJob, agent?: AgentSize): void {
    this.hold(job, agent);
    this.markServed(job);
  }
}

export function toUserKey({ pool, demand }: OwnedJob): string {
  return `${pool} ${demand.userId ?? ""}`;
}

export function sortByPriority<Job extends Pick<WaitingJob, "demand" | "seq">>(waiting: Job[]): Job[] {
  return waiting.toSorted((a, b) => getPriority(b) - getPriority(a) || a.seq - b.seq);
}

/**
 * Yields the jobs in the order in which they are due. Each user's come by priority and then by age. Whose is next depends
 * on `shares` at that moment, so serve a job there before asking for the next.
 */
export function* inFairOrder<Job extends WaitingJob>(waiting: Job[], shares: Shares): Generator<Job> {
  // Each user's jobs are kept last first, so that the next can be popped.
  const lines = new Map<string, Job[]>();
  for (const job of sortByPriority(waiting).reverse()) {
    const line = lines.get(toUserKey(job)) ?? [];
    line.push(job);
    lines.set(toUserKey(job), line);
  }
  for (;;) {
    let next: { job: Job; holding: Holding; line: Job[] } | undefined;
    for (const [userKey, line] of lines) {
      const job = line.at(-1);
      const candidate = job && { job, holding: shares.getHolding(userKey), line };
      if (candidate && (!next || compare(candidate, next) < 0)) next = candidate;
    }
    if (!next) return;
    next.line.pop();
    yield next.job;
  }
}

function compare(a: { job: WaitingJob; holding: Holding }, b: typeof a): number {
  return (
    getPriority(b.job) - getPriority(a.job) ||
    a.holding.slots - b.holding.slots ||
    a.holding.servedAt - b.holding.servedAt ||
    a.job.seq - b.job.seq
  );
}

function getPriority({ demand }: Pick<WaitingJob, "demand">): number {
  return demand.priority ?? 0;
}

/**
 * A job is worth as many of its agent's slots as the largest share that it takes of one of its resources, and at least
 * one. Whole numbers keep sums exact, so that equal holdings compare as equal.
 */
function weigh({ resources = {}, exclusive }: Demand, agent: AgentSize): number {
  if (exclusive) return agent.concurrency;
  const shares = Object.entries(resources).map(([name, amount]) => amount / getAmount(agent.resources, name));
  return Math.max(1, Math.round(agent.concurrency * Math.min(1, Math.max(0, ...shares))));
}
