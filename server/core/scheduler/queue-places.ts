// A waiting job's place is where it would come if its pool's waiting jobs were given a slot each, and none ended meanwhile.
import { quoted } from "../../../model/text.js";
import { counted } from "../../../model/units.js";
import type { Queries } from "../../platform/db/database.js";
import type { JobRow } from "../state/job-store.js";
import type { SchedulerAgent } from "../state/placement.js";
import { inFairOrder, type Shares } from "./fair-share.js";
import { Fleet } from "./fit.js";
import { place, type QueuedJob } from "./place.js";
import { Reservations } from "./reservations.js";
import { readShares } from "./snapshot.js";
import { selectQueueHeads, selectQueueSeqs } from "./store.js";

// These bound what a reason costs, however many jobs and queues there are.
const MAX_PLACES = 1000;
const MAX_JOBS_READ = 5000;
const MAX_QUEUES = 500;
// Everybody who follows a job in a long line asks for its places, so they share them for a moment.
const LONG_LINE = 50;
const REUSE_MS = 1000;

export interface Line {
  queues: Set<string>;
  jobsRead: number;
  /** By queue, a reservation that keeps its jobs out of room which is free. */
  keptOut: Map<string, { by: QueuedJob; agentName: string }>;
  /** By each job's sequence number. */
  places: Map<number, number>;
  /** Whether more jobs wait behind those that have a place. */
  goesOn: boolean;
  /** What users hold once those jobs have their slots. */
  shares: Shares;
}

const recentLines = new WeakMap<Queries, Map<string, { line: Promise<Line | undefined>; at: number }>>();

/** Works out the places in a pool, for jobs in these of its queues. */
export async function findLine(db: Queries, pool: string, queues: string[], agents: SchedulerAgent[]): Promise<Line> {
  const byPool = recentLines.get(db) ?? new Map<string, { line: Promise<Line | undefined>; at: number }>();
  recentLines.set(db, byPool);
  const recent = byPool.get(pool);
  const known = recent && performance.now() - recent.at < REUSE_MS ? await recent.line : undefined;
  if (known && known.jobsRead >= LONG_LINE && queues.every((queue) => known.queues.has(queue))) return known;
  const line = readLine(db, pool, agents);
  byPool.set(pool, { line: line.catch(() => undefined), at: performance.now() });
  return line;
}

/** Adds to the reason of a job that waits for room in its pool, or replaces it. */
export function addPlace({ places, keptOut, jobsRead, goesOn, shares }: Line, job: JobRow, given: string): string {
  const number = places.get(job.seq);
  if (!number && !shares.allows(job)) return explainUserLimit(job, shares.maxPerUser.get(job.pool) ?? 0);
  const kept = keptOut.get(job.queue);
  const reason = kept ? `${given}; the room on agent ${kept.agentName} is kept for ${quoted(kept.by.name)}` : given;
  if (job.demand.together || jobsRead < 2) return reason;
  if (number) return `${reason}; it is number ${number} in the queue`;
  return goesOn ? `${reason}; ${places.size} or more jobs are ahead of it` : reason;
}

async function readLine(db: Queries, pool: string, agents: SchedulerAgent[]): Promise<Line> {
  const heads = await selectQueueHeads(db, { pool, limit: MAX_QUEUES });
  const fleet = new Fleet(agents);
  const queues = heads.length < MAX_QUEUES ? heads.filter((head) => fleet.couldTake(head)) : [];
  const length = Math.min(MAX_PLACES, Math.floor(MAX_JOBS_READ / queues.length));
  const maxPerUser = heads[0]?.maxPerUser;
  const [seqs, shares] = await Promise.all([
    selectQueueSeqs(db, queues, length),
    readShares(db, heads, new Map(maxPerUser ? [[pool, maxPerUser]] : [])),
  ]);
  const waiting = queues.flatMap(({ demand, batchId, reservedAt }, index) =>
    (seqs[index] ?? []).map((seq, position) => {
      const keepsTurn = position === 0 || demand.together;
      return { pool, demand, batchId, seq, position, reservedAt: keepsTurn ? reservedAt : null };
    }),
  );
  const reservations = new Reservations();
  if (queues.length > 1) place(queues, agents, shares.copy(), reservations);
  const line = {
    keptOut: new Map([...reservations.keptOut].map(([{ queue }, kept]) => [queue, kept])),
    queues: new Set(heads.map(({ queue }) => queue)),
    jobsRead: waiting.length,
    places: new Map(),
    shares,
  };
  const begunBatches = new Set<string | null>();
  for (const job of inFairOrder(waiting, shares)) {
    if (!begunBatches.has(job.batchId) && !shares.allows(job)) {
      shares.waitBehind(job);
      continue;
    }
    if (job.demand.together) begunBatches.add(job.batchId);
    line.places.set(job.seq, line.places.size + 1);
    shares.serve(job);
    // Past the last job that was read of a queue, an unread one may come next.
    if (line.places.size === MAX_PLACES || job.position === length - 1) return { ...line, goesOn: true };
  }
  return { ...line, goesOn: false };
}

function explainUserLimit({ pool, demand, submittedBy }: JobRow, most: number): string {
  const limit = `pool ${pool} runs at most ${counted(most, "job")} of one user at a time`;
  if ((demand.together ?? 1) > most) return `needs room for all ${demand.together} members at once; ${limit}`;
  return `waiting for other jobs of ${submittedBy} to end; ${limit}`;
}
