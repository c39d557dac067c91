import { create } from "@bufbuild/protobuf";
import { quoted } from "../../../model/text.js";
import {
  type Schedule,
  ScheduleSchema,
  type Tick,
  TickOutcome,
  TickSchema,
} from "../../../proto/gen/muster/v1/schedule_service_pb.js";
import { toTimestamp } from "../../platform/db/timestamps.js";
import type { ScheduleRow, TickOutcomeName } from "./store.js";
import type { TickRow } from "./ticks-store.js";

export function describeSchedule(row: ScheduleRow): Schedule {
  const { id, name, cron, timezone, allowOverlap, pools, lastJobIds, lastOutcome } = row;
  const outcome = lastOutcome && toOutcome(lastOutcome);
  return create(ScheduleSchema, {
    id,
    name,
    cron,
    timezone,
    allowOverlap,
    pools,
    lastJobIds,
    lastPipelineId: row.lastPipelineId ?? "",
    paused: row.nextTickAt === null,
    createdBy: row.ownerName,
    person: row.isOwnedByPerson ? row.ownerName : "",
    workspace: row.workspace ?? "",
    createdAt: toTimestamp(row.createdAt),
    nextTickAt: toTimestamp(row.nextTickAt),
    lastTick: outcome ? { time: toTimestamp(row.lastTickAt), outcome, reason: row.lastReason } : undefined,
    obstacle: explainDeadToken(row),
  });
}

export function describeTick({ time, outcome, reason, jobId, pipelineId, scheduleId: _, ...counts }: TickRow): Tick {
  return create(TickSchema, {
    time: toTimestamp(time),
    outcome: toOutcome(outcome),
    reason,
    jobs: jobId === null ? undefined : counts,
    jobId: jobId ?? "",
    pipelineId: pipelineId ?? "",
  });
}

function toOutcome(name: TickOutcomeName): TickOutcome {
  return TickOutcome[name.toUpperCase() as Uppercase<TickOutcomeName>];
}

/** Explains why the schedule cannot fire. Returns an empty string while its token is valid. */
export function explainDeadToken({ name, tokenName, tokenStatus, ownerName, isOwnerDisabled }: ScheduleRow): string {
  if (tokenStatus === "valid") return "";
  const remedy = `take it over with: muster schedule hand-over ${name}`;
  if (isOwnerDisabled) return `its owner ${ownerName} has been disabled; ${remedy}`;
  const problem = tokenStatus === "revoked" ? "was revoked" : "has expired";
  return `its token ${quoted(tokenName)} ${problem}; ${remedy}`;
}
