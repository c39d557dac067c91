import { isBatchId } from "../../model/ids.js";
import { releaseBatch, stopBatch } from "../batches/store.js";
import type { Context } from "../context.js";
import { lockJobs } from "../jobs/store.js";
import { type Move, moveJobs, release, SLICE } from "../jobs/transitions.js";
import { claimVerdicts } from "./store.js";
import { canceledForWantOf } from "./wording.js";

/** Queues what has all that it needs, and cancels what never will. */
export function settleNeeds(context: Context): Promise<void> {
  return context.db.transaction(
    async (tx) => {
      const refusals = new Map<string, string | undefined>();
      for (const { waiterId, outcome, ...needed } of await claimVerdicts(tx, SLICE)) {
        if (outcome) refusals.set(waiterId, outcome === "succeeded" ? undefined : canceledForWantOf(needed, outcome));
      }
      const ids = [...refusals.keys()].sort();
      const blocked = (await lockJobs(tx, ids)).filter(({ state }) => state === "blocked");
      const moves = blocked.map((job): Move => {
        const cause = refusals.get(job.id);
        return cause ? { job, to: "canceled", cause } : release(job);
      });
      moveJobs(context, tx, moves);
      for (const id of ids.filter(isBatchId)) {
        const cause = refusals.get(id);
        if (cause) stopBatch(tx, id, { cause });
        else releaseBatch(tx, id);
      }
    },
    { lock: "needs" },
  );
}
