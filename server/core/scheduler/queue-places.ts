// A waiting job's place is where it would come if its pool's waiting jobs were given a slot each, and none ended meanwhile.
import { counted } from "../../../model/units.js";
import type { Queries } from "../../platform/db/database.js";
import type { JobRow } from "../state/job-store.js";
import type { SchedulerAgent } from "../state/placement.js";
import { inFairOrder, type Shares } from "./fair-share.js";
import { Fleet } from "./fit.js";
import { readQueues } from "./queues.js";
import { selectQueueSeqs } from "./store.js";

// These bound what a reason costs, however many jobs and queues there are.
const MAX_PLACES = 1000;
const MAX_JOBS_READ = 5000;
const MAX_QUEUES = 500;

/** Returns a function that adds to the reason of a job that waits for room in the pool, or replaces it. */
export async function preparePlaces(db: Queries, pool: string, agents: SchedulerAgent[]) {
  const { heads, shares, queueCount } = await readQueues(db, { pool, limit: MAX_QUEUES });
  const fleet = new Fleet(agents);
  const queues = queueCount < MAX_QUEUES ? heads.filter((head) => fleet.couldTake(head)) : [];
  // No job can be among the first `length` of the pool unless it is among as many of its own queue.
  const length = Math.min(MAX_PLACES, Math.floor(MAX_JOBS_READ / queues.length));
  const seqs = await selectQueueSeqs(db, queues, length);
  const waiting = queues.flatMap(({ demand }, index) => (seqs[index] ?? []).map((seq) => ({ pool, demand, seq })));
  const places = new Map<number, number>();
  const expected = shares.copy();
  for (const job of inFairOrder(waiting, expected)) {
    if (places.size === length) break;
    places.set(job.seq, places.size + 1);
    expected.serve(job);
  }

  return (job: JobRow, reason: string): string => {
    const limit = explainUserLimit(job, shares);
    if (limit) return limit;
    if (job.demand.together || waiting.length < 2) return reason;
    const place = places.get(job.seq);
    if (place) return `${reason}; it is number ${place} in the queue`;
    return places.size === length ? `${reason}; ${length} or more jobs are ahead of it` : reason;
  };
}

function explainUserLimit(job: JobRow, shares: Shares): string | undefined {
  if (shares.countRoom(job) >= (job.demand.together ?? 1)) return undefined;
  const most = shares.maxPerUser.get(job.pool) ?? 0;
  const limit = `pool ${job.pool} runs at most ${counted(most, "job")} of one user at a time`;
  if ((job.demand.together ?? 1) > most) return `needs room for all ${job.demand.together} members at once; ${limit}`;
  return `waiting for other jobs of ${job.submittedBy} to end; ${limit}`;
}
