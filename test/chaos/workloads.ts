import { AGENTS, GPUS, SLOTS } from "./cluster.js";
import { type PlannedJob, plainJob } from "./job-mix.js";
import type { Random } from "./random.js";

// This timeout matters only for members that wait for one that was lost.
const RENDEZVOUS_TIMEOUT_MS = 15_000;

/** Jobs that constrain each other, to be submitted together. */
export function planWorkload(prefix: string, random: Random): PlannedJob[] {
  const brief = (name: string, ties: PlannedJob["ties"], rest: Partial<PlannedJob> = {}): PlannedJob => {
    return { ...plainJob(`${prefix}-${name}`), ticks: random.between(1, 3), ties, ...rest };
  };
  const times = (count: number, make: (index: number) => PlannedJob) =>
    Array.from({ length: count }, (_, n) => make(n));
  const group = { name: prefix, limit: random.between(1, 2) };
  const [build, rolling] = [`${prefix}-build`, `${prefix}-rolling`];
  const rollingExit = random.pick([0, 3]);
  return [
    ...times(4, (n) => brief(`turn-${n}`, { group }, { fenced: true, retries: n % 2, exit: random.pick([0, 0, 1]) })),
    ...times(5, (n) => brief(`gpu-${n}`, { gpus: random.between(1, GPUS), agent: random.pick(AGENTS.slice(0, 2)) })),
    brief("build", { saves: true }, { exit: random.percent(20) ? 2 : 0 }),
    brief("rolling", { needs: [build], batch: { count: 5, maxParallel: 2, maxFailures: 2 } }, { exit: rollingExit }),
    brief("ship", { needs: [build, rolling] }),
    brief("gang", { batch: { count: 4, allOrNothing: true } }, { timeoutMs: RENDEZVOUS_TIMEOUT_MS }),
    // These are more than their agent has slots for, so some are claimed ahead while the faults are on.
    brief("burst", { agent: AGENTS[2], batch: { count: 2 * SLOTS } }, { retries: 2, fenced: true, silent: true }),
    { ...plainJob(`${prefix}-alone`), ticks: 2, ties: { agent: AGENTS[1], exclusive: true } },
  ];
}
