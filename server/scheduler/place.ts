/** An agent that takes work, whether or not it has a slot free. */
export interface OpenAgent {
  id: string;
  name: string;
  pool: string;
  concurrency: number;
  inUse: number;
  /** The built-in agent, whose jobs can reach the server's files. */
  adminOnly: boolean;
}

/** What decides where a job may go. Jobs with the same needs form one queue. */
export interface Needs {
  pool: string;
  byAdmin: boolean;
}

export interface WaitingJob extends Needs {
  avoidAgentId: string | null;
}

/** The head of one queue: as many jobs as there is room for. */
export interface Demand extends Needs {
  room: number;
  /** Jobs that avoid this agent cannot be placed now, and must not hide the ones behind them. */
  skipAvoiding: string | null;
}

/** Gives each job, in order, to the least loaded agent that may take it. */
export function place<Job extends WaitingJob>(waiting: Job[], agents: OpenAgent[]): { job: Job; agent: OpenAgent }[] {
  const loads = agents.map((agent) => ({ ...agent }));
  return waiting.flatMap((job) => {
    const suitable = loads.filter((agent) => suits(agent, job));
    const others = suitable.filter(({ id }) => id !== job.avoidAgentId);
    const free = (others.length > 0 ? others : suitable).filter((agent) => roomOn(agent) > 0);
    if (free.length === 0) return [];
    const agent = free.reduce((best, next) => (isLessLoaded(next, best) ? next : best));
    agent.inUse++;
    return [{ job, agent }];
  });
}

/** What is worth reading from the queues, so that a pass costs what it can place and not what is waiting. */
export function demands(agents: OpenAgent[], most: number): Demand[] {
  const pools = [...new Set(agents.map(({ pool }) => pool))];
  return pools
    .flatMap((pool) => [true, false].map((byAdmin) => ({ pool, byAdmin })))
    .flatMap((needs) => {
      const suitable = agents.filter((agent) => suits(agent, needs));
      const free = suitable.filter((agent) => roomOn(agent) > 0);
      const room = Math.min(
        most,
        free.reduce((sum, agent) => sum + roomOn(agent), 0),
      );
      const skipAvoiding = free.length === 1 && suitable.length > 1 ? (free[0]?.id ?? null) : null;
      return room > 0 ? [{ ...needs, room, skipAvoiding }] : [];
    });
}

function suits(agent: OpenAgent, { pool, byAdmin }: Needs): boolean {
  return agent.pool === pool && (byAdmin || !agent.adminOnly);
}

function roomOn(agent: OpenAgent): number {
  return agent.concurrency - agent.inUse;
}

function isLessLoaded(a: OpenAgent, b: OpenAgent): boolean {
  const difference = a.inUse * b.concurrency - b.inUse * a.concurrency;
  return difference === 0 ? roomOn(a) > roomOn(b) : difference < 0;
}
