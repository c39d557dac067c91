import { counted } from "../../model/units.js";
import type { WaitingJob } from "./place.js";

/** The online agents of one pool. Slots count only on those that take work. */
export interface Capacity {
  slots: number;
  adminOnlySlots: number;
  openAgents: number;
  paused: number;
  draining: number;
  unfit: number;
  unfitExample: string | null;
}

/** Why a job that is due has no agent yet. */
export function explainWait(job: WaitingJob, capacity: Capacity | undefined, serverUrl = "URL"): string {
  const { pool } = job;
  const remedy = `start one with: muster agent --url ${serverUrl} --token "$(muster token create --agent-pool ${pool})"`;
  if (!capacity) return `no agent is online in pool ${pool}; ${remedy}`;
  const { paused, draining, unfit, unfitExample } = capacity;
  if (capacity.slots === 0) {
    const excuses = [
      paused && `${paused} paused`,
      draining && `${draining} draining`,
      unfit && `${unfit} unfit (${unfitExample})`,
    ];
    return `no agent in pool ${pool} takes work: ${excuses.filter(Boolean).join(", ")}; see: muster agent list`;
  }
  const slots = capacity.slots - (job.byAdmin ? 0 : capacity.adminOnlySlots);
  if (slots === 0) return `the built-in agent takes only admins' jobs, and pool ${pool} has no other; ${remedy}`;
  if (job.avoidAgentId !== null && capacity.openAgents > 1) {
    return `waiting for a free slot in pool ${pool}, on an agent other than the one that had it last`;
  }
  return `waiting for a free slot in pool ${pool}, which has ${counted(slots, "slot")}`;
}
