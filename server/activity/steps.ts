import { create } from "@bufbuild/protobuf";
import { type Duration, durationFromMs, durationMs, timestampFromMs } from "@bufbuild/protobuf/wkt";
import { ActivityStepSchema, type GetActivityRequest } from "../../proto/gen/muster/v1/activity_service_pb.js";
import type { User } from "../access/callers.js";
import type { Context } from "../context.js";
import { poolsToList } from "../pools/pools.js";
import { addCounts, type Counts, noCounts, selectNow, selectSteps } from "./store.js";

const DEFAULT_WINDOW_MS = 3_600_000;
const MOST_STEPS = 120;
// Each is a multiple of one of the stored spans.
const STEP_SECONDS = [10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600];
const LONGEST_STEP_SECONDS = 7200;

export async function getActivity({ db }: Context, user: User, { pool, window }: GetActivityRequest) {
  const [pools, now] = await Promise.all([poolsToList(db, user, pool), selectNow(db)]);
  const windowMs = windowMsOf(window);
  const stepSeconds = STEP_SECONDS.find((seconds) => seconds * 1000 * MOST_STEPS >= windowMs) ?? LONGEST_STEP_SECONDS;
  const stepMs = stepSeconds * 1000;
  const length = Math.ceil(windowMs / stepMs);
  const first = (Math.floor(now.getTime() / stepMs) - length + 1) * stepMs;
  const rows = await selectSteps(db, pools, new Date(first), stepSeconds);
  const stored = new Map<number, Counts>(rows.map((row) => [row.start.getTime(), row]));
  const starts = Array.from({ length }, (_, index) => first + index * stepMs);
  return {
    steps: starts.map((start) => describeStep(start, stored.get(start) ?? noCounts())),
    step: durationFromMs(stepMs),
  };
}

export function windowMsOf(window: Duration | undefined): number {
  return window ? durationMs(window) : DEFAULT_WINDOW_MS;
}

/** Notes how many jobs are queued and active now. */
export async function sampleOnce({ db, observer }: Context): Promise<void> {
  const depths = new Map<string, Counts & { pool: string }>();
  for (const { pool, state, count } of await observer.census.take(db)) {
    if (state === "blocked") continue;
    const depth = depths.get(pool) ?? { ...noCounts(), pool };
    depth[state === "queued" ? "queued" : "active"] += count;
    depths.set(pool, depth);
  }
  await addCounts(db, [...depths.values()]);
}

function describeStep(start: number, { totalWaitMs, longestWaitMs, ...counts }: Counts) {
  const wait = (ms: number) => (counts.started > 0 ? durationFromMs(Math.round(ms)) : undefined);
  return create(ActivityStepSchema, {
    ...counts,
    start: timestampFromMs(start),
    meanWait: wait(totalWaitMs / counts.started),
    longestWait: wait(longestWaitMs),
  });
}
