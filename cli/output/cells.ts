import { type Duration, durationMs, type Timestamp, timestampDate, timestampMs } from "@bufbuild/protobuf/wkt";
import { type AgentStatusName, agentStatusName, type JobStateName, jobStateName } from "../../model/states.js";
import { formatDuration } from "../../model/units.js";
import type { AgentStatus } from "../../proto/gen/muster/v1/fleet_service_pb.js";
import type { Job, JobState } from "../../proto/gen/muster/v1/job_pb.js";
import type { Cell } from "./print.js";

const COLOURS = {
  blocked: "yellow",
  queued: "yellow",
  allocated: "cyan",
  running: "cyan",
  succeeded: "green",
  failed: "red",
  timed_out: "red",
  lost: "red",
  canceled: "dim",
  idle: "green",
  busy: "cyan",
  unknown: "yellow",
  errored: "red",
  exited: "dim",
} as const satisfies Record<JobStateName | AgentStatusName, string>;

export function stateCell(state: JobState): Cell {
  return { text: jobStateName(state), colour: COLOURS[jobStateName(state)] };
}

export function statusCell(status: AgentStatus): Cell {
  return { text: agentStatusName(status), colour: COLOURS[agentStatusName(status)] };
}

export function took({ startedAt, endedAt }: Pick<Job, "startedAt" | "endedAt">): string {
  return startedAt && endedAt ? formatDuration(timestampMs(endedAt) - timestampMs(startedAt)) : "";
}

export function span(duration: Duration | undefined): string {
  return duration ? formatDuration(durationMs(duration)) : "";
}

export function ago(time: Timestamp | undefined): string {
  const seconds = Math.round((Date.now() - (time ? timestampMs(time) : Date.now())) / 1000);
  return seconds < 1 ? "just now" : `${formatDuration(seconds * 1000)} ago`;
}

export function moment(time: Timestamp | undefined): string {
  return time ? timestampDate(time).toISOString() : "";
}
