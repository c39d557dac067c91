import { isBatchId } from "../../../model/ids.js";
import { quoted } from "../../../model/text.js";
import type { Queries } from "../../platform/db/database.js";
import type { Context } from "../state/context.js";
import { formatGroupKey, selectTurnHolders } from "../state/group-store.js";
import { getSpecId, type JobRow } from "../state/job-store.js";
import { selectOpenNeeds } from "../state/need-store.js";
import { describeNeeded } from "../state/need-wording.js";
import type { AgentWithStatus } from "../state/placement.js";
import { findObstacle } from "./explain.js";
import { Fleet } from "./fit.js";
import { explainWaitWithForecast } from "./forecast.js";
import { groupBy } from "./group-by.js";
import { toQueueKey } from "./place.js";
import { addPlace, findLine, type Line } from "./queue-places.js";
import { isPartial, mayUseSample, SAMPLE_SIZE } from "./sample.js";
import { selectAgentsWithStatus } from "./store.js";

type Reader = Pick<Context, "forecasts" | "settings"> & { db: Queries };

/**
 * Returns a function that gives each row's reason. Why a job waits is computed when it is read, so that it is current
 * and costs a scheduling pass nothing.
 */
export async function prepareReasons(reader: Reader, rows: JobRow[]): Promise<(row: JobRow) => string> {
  const { db } = reader;
  const isDue = (row: JobRow) =>
    row.state === "queued" && row.notBefore === null && !row.awaitsTurn && !row.awaitsRelease;
  const awaitsTurn = (row: JobRow) => row.state === "queued" && row.awaitsTurn;
  const [agents, needs, holders] = await Promise.all([
    selectAgentsToExplain(db, rows.filter(isDue)),
    selectOpenNeeds(db, [...new Set(rows.filter(({ state }) => state === "blocked").map(getSpecId))]),
    selectTurnHolders(db, rows.filter(awaitsTurn)),
  ]);
  const explained = new Map<string, string>();
  // A job that no agent could take has no place in the queue.
  const inLine = listOnePerQueue(rows.filter(isDue)).filter((row) => !findObstacle(row, agents));
  const lineByQueue = new Map<string, Line>();
  const openAgents = agents.filter(({ open }) => open);
  for (const ofPool of groupBy(inLine, ({ pool }) => pool)) {
    const queues = ofPool.map(({ queue }) => queue);
    const line = await findLine(db, ofPool[0].pool, queues, openAgents);
    for (const row of ofPool) lineByQueue.set(toQueueKey(row), line);
  }

  return (row) => {
    if (isAwaitingRelease(row)) return explainRelease(getSpecId(row));
    if (row.state === "blocked") {
      const open = needs.get(getSpecId(row));
      if (!open) return "all that it needs has ended";
      return `waiting for ${describeNeeded(open)}${open.count > 1 ? `, and ${open.count - 1} more` : ""}`;
    }
    if (awaitsTurn(row)) {
      const group = isBatchId(row.groupName ?? "") ? "its batch" : `group ${quoted(row.groupName ?? "")}`;
      const holder = holders.get(formatGroupKey(row));
      const limit = Math.min(row.groupLimit ?? 1, holder?.limit ?? Number.POSITIVE_INFINITY);
      return `waiting for its turn in ${group}, which runs ${limit} at a time${holder ? `; ${holder.id} has one` : ""}`;
    }
    if (!isDue(row)) return row.reason;
    const reason = explained.get(toQueueKey(row)) ?? explainWaitWithForecast(row, agents, reader);
    explained.set(toQueueKey(row), reason);
    const line = lineByQueue.get(toQueueKey(row));
    return line ? addPlace(line, row, reason) : reason;
  };
}

/** A running job may have the mark too, but then it applies only to the job's next attempt. */
export function isAwaitingRelease({ awaitsRelease, state, endedAt }: JobRow): boolean {
  return awaitsRelease && state !== "running" && endedAt === null;
}

export function explainRelease(what: string): string {
  return `it was unfinished in a restored backup, and may have run since; cancel it, or: muster job release ${what}`;
}

/**
 * If a sample of a large pool has room for every job, the other agents would not change the reasons, and are not read.
 */
async function selectAgentsToExplain(db: Queries, due: JobRow[]): Promise<AgentWithStatus[]> {
  const pools = [...new Set(due.map(({ pool }) => pool))];
  const sample = await selectAgentsWithStatus(db, pools, SAMPLE_SIZE);
  if (!isPartial(sample)) return sample;
  const fleet = new Fleet(sample.filter(({ open }) => open));
  const onePerQueue = listOnePerQueue(due);
  return mayUseSample(onePerQueue, sample) && onePerQueue.every((row) => fleet.countRoom(row) > 0)
    ? sample
    : selectAgentsWithStatus(db, pools);
}

function listOnePerQueue(rows: JobRow[]): JobRow[] {
  return [...new Map(rows.map((row) => [toQueueKey(row), row])).values()];
}
