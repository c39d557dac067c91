import { type Timestamp, timestampDate } from "@bufbuild/protobuf/wkt";
import { describeCounts } from "../../model/batches.js";
import { getArgv } from "../../model/spec/kinds.js";
import { formatCommandLine, truncate } from "../../model/text.js";
import { type Schedule, ScheduleSchema, TickOutcome } from "../../proto/gen/muster/v1/schedule_service_pb.js";
import { formatAgo, formatTimestamp } from "./cells.js";
import { type Cell, formatTable, type ResourceView } from "./print.js";

const MAX_COMMAND_LENGTH = 100;

export const SCHEDULE: ResourceView<typeof ScheduleSchema> = {
  schema: ScheduleSchema,
  none: "there are no schedules; make one with: muster schedule create NAME --cron EXPR -- COMMAND",
  columns: {
    NAME: (schedule) => schedule.name,
    CRON: (schedule) => schedule.cron,
    TIMEZONE: (schedule) => schedule.timezone,
    STATUS: statusCell,
    NEXT: formatNextTick,
    LAST: ({ lastTick }) => lastTick && `${formatOutcome(lastTick.outcome)} ${formatAgo(lastTick.time)}`,
    REASON: ({ obstacle, lastTick }) => obstacle || lastTick?.reason,
  },
  fields: {
    ID: (schedule) => schedule.id,
    Name: (schedule) => schedule.name,
    Cron: (schedule) => schedule.cron,
    "Time zone": (schedule) => schedule.timezone,
    Overlap: ({ allowOverlap }) => (allowOverlap ? "allowed" : "a tick is skipped while earlier jobs are live"),
    Status: statusCell,
    "Next tick": formatNextTick,
    "Last tick": ({ lastTick, timezone }) =>
      lastTick && `${formatLocalTime(lastTick.time, timezone)}, ${formatOutcome(lastTick.outcome)}`,
    Reason: ({ obstacle, lastTick }) => obstacle || lastTick?.reason,
    "Last result": ({ lastResult }) => lastResult?.jobs && describeCounts(lastResult.jobs),
    "Last pipeline": (schedule) => schedule.lastPipelineId,
    "Last jobs": ({ lastJobIds }) => lastJobIds.join(" "),
    Owner: (schedule) => schedule.createdBy,
    Created: (schedule) => formatTimestamp(schedule.createdAt),
  },
  sections: ({ jobs }) => ({
    Jobs: formatTable(
      {
        NAME: (job) => job.name,
        POOL: (job) => job.pool,
        COUNT: (job) => job.batch?.count ?? 1,
        NEEDS: (job) => job.needs.join(", "),
        COMMAND: (job) => truncate(formatCommandLine(getArgv(job)), MAX_COMMAND_LENGTH),
      },
      jobs,
    ),
  }),
};

export function formatNextTick({ nextTickAt, timezone, obstacle }: Schedule): string {
  return obstacle ? "" : formatLocalTime(nextTickAt, timezone);
}

function statusCell({ paused, obstacle }: Schedule): Cell {
  if (obstacle) return { text: "stopped", colour: "red" };
  return paused ? { text: "paused", colour: "yellow" } : { text: "active", colour: "green" };
}

function formatOutcome(outcome: TickOutcome): string {
  return TickOutcome[outcome]?.toLowerCase() ?? "unknown";
}

/**
 * Formats a time in the schedule's own zone, so that it can be compared with the cron expression. The Swedish locale
 * writes dates in ISO order.
 */
function formatLocalTime(time: Timestamp | undefined, timeZone: string): string {
  if (!time) return "";
  try {
    return timestampDate(time).toLocaleString("sv-SE", { timeZone });
  } catch {
    // The server knows a zone that is newer than this Node.
    return formatTimestamp(time);
  }
}
