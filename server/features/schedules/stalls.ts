import type { Token } from "../../../proto/gen/muster/v1/token_service_pb.js";
import type { Context } from "../../core/state/context.js";
import { selectNow } from "../../platform/db/clock.js";
import type { Transaction } from "../../platform/db/database.js";
import { computeNextTick } from "./cron.js";
import { explainDeadToken } from "./describe.js";
import { selectIdsWithDeadTokens, selectScheduleNamesByToken, storeStall } from "./stall-store.js";
import {
  type DueSchedule,
  recordTickIfStillDue,
  selectDueSchedules,
  selectSchedule,
  type TickResult,
} from "./store.js";

const SCHEDULES_PER_QUERY = 500;

/** Records a tick that should have fired and did not. */
export function recordStalledTick({ db }: Context, schedule: DueSchedule, result: TickResult & { reason: string }) {
  return db.transaction((tx) => {
    storeStall(tx, schedule, result.outcome, result.reason);
    return recordTickIfStillDue(tx, schedule, result);
  });
}

/** Announces a revoked or expired token right away, since the schedule's next tick may be a month off. */
export async function announceDeadTokens({ db }: Context): Promise<void> {
  for (const id of await selectIdsWithDeadTokens(db)) {
    await db.transaction(async (tx) => {
      const schedule = await selectSchedule(tx, id);
      if (!schedule?.nextTickAt) return;
      storeStall(tx, { ...schedule, nextTickAt: schedule.nextTickAt }, "refused", explainDeadToken(schedule));
    });
  }
}

/** Adds to each token the names of the schedules that would stop if it were revoked. */
export async function addScheduleNames({ db }: Context, tokens: Token[]): Promise<Token[]> {
  const names = await selectScheduleNamesByToken(
    db,
    tokens.map(({ id }) => id),
  );
  return tokens.map((token) => ({ ...token, schedules: names.get(token.id) ?? [] }));
}

/** Skips the ticks that came due between a backup and its restore, because they may have fired already. */
export async function skipRestoredTicks(tx: Transaction): Promise<void> {
  const now = await selectNow(tx);
  const reason = "it was due before a restore, and may have fired already";
  for (;;) {
    const due = await selectDueSchedules(tx, now, SCHEDULES_PER_QUERY);
    for (const schedule of due) {
      storeStall(tx, schedule, "skipped", reason);
      await recordTickIfStillDue(tx, schedule, {
        outcome: "skipped",
        reason,
        nextTickAt: computeNextTick(schedule, now),
      });
    }
    if (due.length < SCHEDULES_PER_QUERY) return;
  }
}
