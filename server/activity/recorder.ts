import { isFinal } from "../../model/states.js";
import type { Queries } from "../db/database.js";
import type { Move } from "../jobs/transitions.js";
import { addCounts, type Counts, noCounts } from "./store.js";

/** Counts this replica's moves in memory, so that the charts cost a move no statement. */
export class Recorder {
  #unsaved = new Map<string, Counts>();

  count({ job, to }: Move): void {
    if (to === "running") {
      const counts = this.#countsOf(job.pool);
      counts.started++;
      counts.totalWaitMs += job.elapsedMs ?? 0;
      counts.longestWaitMs = Math.max(counts.longestWaitMs, job.elapsedMs ?? 0);
    } else if (isFinal(to)) {
      this.#countsOf(job.pool)[to === "timed_out" ? "timedOut" : to]++;
    }
  }

  /** Adds what it has counted to the database. If that fails, the counts wait for the next time. */
  async save(db: Queries): Promise<void> {
    const saving = [...this.#unsaved].map(([pool, counts]) => ({ pool, ...counts }));
    this.#unsaved = new Map();
    try {
      await addCounts(db, saving);
    } catch (error) {
      for (const { pool, longestWaitMs, ...sums } of saving) {
        const counts = this.#countsOf(pool);
        counts.longestWaitMs = Math.max(counts.longestWaitMs, longestWaitMs);
        for (const key of Object.keys(sums) as (keyof typeof sums)[]) counts[key] += sums[key];
      }
      throw error;
    }
  }

  #countsOf(pool: string): Counts {
    const counts = this.#unsaved.get(pool) ?? noCounts();
    this.#unsaved.set(pool, counts);
    return counts;
  }
}
