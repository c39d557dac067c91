// Schedules fire one after another, so a tick must not wait long for another host, such as a git repository's.
import { pause } from "../../../model/waiting.js";
import type { Context } from "../../core/state/context.js";
import { pinJobs } from "../../core/submit/pin.js";
import type { ValidatedJob } from "../../core/submit/validate.js";
import type { DueSchedule } from "./store.js";

const FIRST_WAIT_MS = 250;
// A result that no pass has taken by then is out of date, as after a pause or a change of leader.
const RESULT_KEPT_MS = 10_000;

/** By schedule, revision and due time, the pinning that an earlier pass began. */
const underWay = new Map<string, Promise<ValidatedJob[]>>();

/** Resolves with undefined if the jobs are not pinned yet. The tick then stays due, and a later pass gets the result. */
export async function pinTick(context: Context, schedule: DueSchedule, jobs: ValidatedJob[]) {
  const key = `${schedule.id} ${schedule.revision} ${schedule.nextTickAt.getTime()}`;
  const earlier = underWay.get(key);
  const pinning = earlier ?? pinJobs(context, { kind: "tick", tokenId: schedule.tokenId }, jobs);
  const forget = () => underWay.get(key) === pinning && underWay.delete(key);
  const settled = new AbortController();
  const onSettled = () => settled.abort();
  pinning.then(onSettled, onSettled);
  await pause(earlier ? 0 : FIRST_WAIT_MS, settled.signal);
  if (settled.signal.aborted) {
    forget();
    return pinning;
  }
  if (earlier) return undefined;
  underWay.set(key, pinning);
  settled.signal.addEventListener("abort", () => setTimeout(forget, RESULT_KEPT_MS).unref());
  return undefined;
}
