// A small submission allocates its own jobs in its own transaction, which saves them a commit and a scheduling pass.
//
// It takes the passes' lock, reads what a pass would, and lets `chooseAllocations` decide, so any replica may do it. It
// waits for nothing: it only tries the lock, and moves only its own rows, which nobody else can see yet. Whenever a pass
// would do anything else first, it leaves its jobs to that pass.
import { type Database, type Transaction, tryLock } from "../../platform/db/database.js";
import type { Context } from "../state/context.js";
import type { JobRow } from "../state/job-store.js";
import type { NewJob } from "../state/submission-store.js";
import { chooseAllocations, SCHEDULE_LOCK, storeAllocations } from "./allocate.js";
import type { QueueFront } from "./fronts.js";
import { findOutrankedPrefetches } from "./prefetch.js";
import { isPartial, MAX_JOBS_PER_SAMPLE, mayUseSample, SAMPLE_SIZE } from "./sample.js";
import { completeSnapshot } from "./snapshot.js";
import { selectOpenAgents, selectQueueHeads, selectUnsettled } from "./store.js";

// Each queue costs a lookup, which a pass makes once for many submissions.
const MAX_QUEUES = 200;
// In a pool with a backlog every try fails, so after this many in a row, submissions try only once in each rest.
const MAX_MISSES = 8;
const REST_MS = 250;

const missesByDatabase = new WeakMap<Database, Map<string, { count: number; at: number }>>();

/**
 * Call it as soon as the jobs' insert has been issued, so that both share a round trip. Returns the inserted rows, with
 * any allocations that it has made.
 */
export async function allocateAtSubmission(
  context: Context,
  tx: Transaction,
  jobs: NewJob[],
  inserting: Promise<JobRow[]>,
): Promise<JobRow[]> {
  const pool = jobs[0]?.pool;
  const isDueInPool = (job: NewJob) => job.pool === pool && job.state === "queued" && job.groupName === null;
  const isSuited = jobs.length <= MAX_JOBS_PER_SAMPLE && jobs.every(isDueInPool);
  if (!context.allocatesAtSubmission || pool === undefined || !isSuited) return inserting;

  const missesByPool = missesByDatabase.get(context.db) ?? new Map<string, { count: number; at: number }>();
  missesByDatabase.set(context.db, missesByPool);
  const misses = missesByPool.get(pool) ?? { count: 0, at: 0 };
  if (misses.count >= MAX_MISSES && performance.now() - misses.at < REST_MS) return inserting;
  const rows = await tryToAllocate(context, tx, pool, inserting);
  if (rows.some(({ state }) => state === "allocated")) missesByPool.delete(pool);
  else missesByPool.set(pool, { count: misses.count + 1, at: performance.now() });
  return rows;
}

async function tryToAllocate(context: Context, tx: Transaction, pool: string, inserting: Promise<JobRow[]>) {
  const [rows, hasLock, unsettled, agents, heads] = await Promise.all([
    inserting,
    tryLock(tx, SCHEDULE_LOCK),
    selectUnsettled(tx),
    selectOpenAgents(tx, { pool, sampleSize: SAMPLE_SIZE }),
    selectQueueHeads(tx, { pool, limit: MAX_QUEUES }),
  ]);
  const needsPass =
    Object.values(unsettled).includes(true) ||
    heads.length === MAX_QUEUES ||
    findOutrankedPrefetches(agents, heads).length > 0 ||
    (isPartial(agents) && !mayUseSample(heads, agents));
  if (!hasLock || needsPass) return rows;

  // A queue that begins with one of these jobs has no older one. If any other queue has a chance, a pass must decide.
  const isOwn = (front: QueueFront) => rows.some(({ seq }) => seq === front.seq);
  const snapshot = await completeSnapshot(tx, agents, heads);
  const { allocations: moves } = await chooseAllocations(context, snapshot, rows.length, async (fronts) =>
    fronts.every(isOwn) ? rows : [],
  );
  storeAllocations(context, tx, moves);
  return rows.map((row): JobRow => {
    const move = moves.find(({ job }) => job.id === row.id);
    if (!move) return row;
    const { to, cause, agentId = null, agentName = null } = move;
    return { ...row, state: to, reason: cause, agentId, agentName };
  });
}
