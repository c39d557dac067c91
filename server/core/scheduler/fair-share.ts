// Fair share: within a priority, the next slot goes to the waiting user who holds least of the pool. Between users who
// hold equally much, it goes to the one who was served longest ago, so that they take turns even on a single slot.
//
// Only the present counts, and nothing is stopped to even out shares. None of this does I/O.
import { getAmount } from "../../../model/resources.js";
import type { Demand, PlacementRequest, SchedulerAgent } from "../state/placement.js";
import { groupBy } from "./group-by.js";

export type OwnedJob = Pick<PlacementRequest, "pool" | "demand">;
type WaitingJob = OwnedJob & { seq: number; reservedAt?: Date | null };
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
  readonly #waitingUsers = new Set<string>();

  /** `maxPerUser` has the pools that limit their users. */
  constructor(readonly maxPerUser: ReadonlyMap<string, number> = new Map()) {}

  /** Copies the holdings, but not whom `waitBehind` has stopped. */
  copy(): Shares {
    const copy = new Shares(this.maxPerUser);
    copy.#holdings = new Map(this.#holdings);
    copy.#lastServedAt = this.#lastServedAt;
    return copy;
  }

  getHolding(job: OwnedJob): Holding {
    return this.#holdings.get(toUserKey(job)) ?? NOTHING;
  }

  /** Counts how many more jobs the job's user may have in its pool. */
  countRoom(job: OwnedJob): number {
    const most = this.maxPerUser.get(job.pool);
    if (most === undefined) return Number.POSITIVE_INFINITY;
    return this.#waitingUsers.has(toUserKey(job)) ? 0 : Math.max(0, most - this.getHolding(job).jobs);
  }

  /** Whether the user's limit has room for the job, or for all of its all-or-nothing batch. */
  allows(job: OwnedJob): boolean {
    return this.countRoom(job) >= (job.demand.together ?? 1);
  }

  /** Keeps the user's later jobs behind one that the limit has no room for yet, unless it never will have. */
  waitBehind(job: OwnedJob): void {
    if ((job.demand.together ?? 1) <= (this.maxPerUser.get(job.pool) ?? 0)) this.#waitingUsers.add(toUserKey(job));
  }

  /** Counts jobs that the user has on such an agent. Without an agent, each is worth one slot. */
  hold(job: OwnedJob, agent?: AgentSize, count = 1): void {
    const held = this.getHolding(job);
    const slots = count * (agent ? weigh(job.demand, agent) : 1);
    this.#holdings.set(toUserKey(job), { jobs: held.jobs + count, slots: held.slots + slots, servedAt: held.servedAt });
  }

  markServed(job: OwnedJob): void {
    const { jobs, slots } = this.getHolding(job);
    this.#holdings.set(toUserKey(job), { jobs, slots, servedAt: ++this.#lastServedAt });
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
 * Yields the jobs in the order in which they are due. Within a priority, those that keep their turn come first (see
 * reservations.ts). Whose job is next depends on `shares` at that moment, so serve a job there before asking for the next.
 */
export function* inFairOrder<Job extends WaitingJob>(waiting: Job[], shares: Shares): Generator<Job> {
  for (const equals of groupBy(sortByPriority(waiting), getPriority)) {
    yield* equals.filter((job) => job.reservedAt).sort((a, b) => Number(a.reservedAt) - Number(b.reservedAt));
    yield* takeTurns(
      equals.filter((job) => !job.reservedAt),
      shares,
    );
  }
}

/** A user's next job, followed by the later ones. */
interface Line<Job> {
  job: Job;
  holding: Holding;
  later: Iterator<Job, undefined>;
}

function* takeTurns<Job extends WaitingJob>(oldestFirst: Job[], shares: Shares): Generator<Job> {
  const toLine = (job: Job, later: Line<Job>["later"]): Line<Job> => ({ job, holding: shares.getHolding(job), later });
  const lines = groupBy(oldestFirst, toUserKey).map((jobs) => toLine(jobs[0], jobs.slice(1).values()));
  // The line that is due comes last. A turn changes only its own user's holding, so the other lines stay in order.
  lines.sort((a, b) => compare(b, a));
  for (let due = lines.pop(); due; due = lines.pop()) {
    yield due.job;
    const { value: job } = due.later.next();
    if (!job) continue;
    const line = toLine(job, due.later);
    lines.splice(lines.findLastIndex((other) => compare(line, other) < 0) + 1, 0, line);
  }
}

function compare(a: Line<WaitingJob>, b: Line<WaitingJob>): number {
  return a.holding.slots - b.holding.slots || a.holding.servedAt - b.holding.servedAt || a.job.seq - b.job.seq;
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
