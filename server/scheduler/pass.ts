import type { Context } from "../context.js";
import { type Move, moveJobs } from "../jobs/transitions.js";
import { demands, place } from "./place.js";
import { lockQueueHeads, selectOpenAgents } from "./store.js";

const MOST_JOBS_PER_QUEUE = 500;

/**
 * Allocates what fits now, and returns whether another pass could place more.
 * Passes take turns across replicas and count capacity afresh, so two leaders cannot overfill an agent.
 */
export function scheduleOnce(context: Context): Promise<boolean> {
  return context.db.transaction(
    async (tx) => {
      const agents = await selectOpenAgents(tx);
      const wanted = demands(agents, MOST_JOBS_PER_QUEUE);
      if (wanted.length === 0) return false;
      const waiting = await lockQueueHeads(tx, wanted);
      const moves = place(waiting, agents).map(({ job, agent }): Move => {
        return {
          job,
          to: "allocated",
          cause: `allocated to agent ${agent.name}`,
          agentId: agent.id,
          agentName: agent.name,
        };
      });
      moveJobs(context, tx, moves);
      return moves.length > 0 && (moves.length < waiting.length || waiting.length >= MOST_JOBS_PER_QUEUE);
    },
    { lock: "schedule" },
  );
}
