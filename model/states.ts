import { AgentStatus } from "../proto/gen/muster/v1/fleet_service_pb.js";
import { JobState } from "../proto/gen/muster/v1/job_pb.js";

/** States go by these names in the database, in the CLI and in prose. */
export type JobStateName = Lowercase<Exclude<keyof typeof JobState, "UNSPECIFIED">>;
export type AgentStatusName = Lowercase<Exclude<keyof typeof AgentStatus, "UNSPECIFIED">>;
export type FinalStateName = Exclude<JobStateName, "blocked" | "queued" | "allocated" | "running">;

const JOB_MOVES: Record<JobStateName, readonly JobStateName[]> = {
  blocked: ["queued", "canceled"],
  queued: ["allocated", "timed_out", "canceled"],
  allocated: ["queued", "running", "canceled"],
  running: ["queued", "succeeded", "failed", "timed_out", "lost", "canceled"],
  succeeded: [],
  failed: [],
  timed_out: [],
  lost: [],
  canceled: [],
};

/** The moves within one session. Registering starts over from any status. */
const AGENT_MOVES: Record<AgentStatusName, readonly AgentStatusName[]> = {
  idle: ["busy", "unknown", "exited"],
  busy: ["idle", "unknown", "exited"],
  unknown: ["idle", "busy", "errored", "exited"],
  errored: [],
  exited: [],
};

export const JOB_STATES = Object.keys(JOB_MOVES) as JobStateName[];
export const AGENT_STATUSES = Object.keys(AGENT_MOVES) as AgentStatusName[];
export const LIVE_JOB_STATES = JOB_STATES.filter((state) => !isFinal(state));

export function jobMayMove(from: JobStateName, to: JobStateName): boolean {
  return JOB_MOVES[from].includes(to);
}

export function agentMayMove(from: AgentStatusName, to: AgentStatusName): boolean {
  return AGENT_MOVES[from].includes(to);
}

export function isFinal(state: JobStateName): state is FinalStateName {
  return JOB_MOVES[state].length === 0;
}

export function isOnline(status: AgentStatusName): boolean {
  return status === "idle" || status === "busy";
}

export function jobStateOf(name: JobStateName): JobState {
  return JobState[name.toUpperCase() as Uppercase<JobStateName>];
}

export function jobStateName(state: JobState): JobStateName {
  return JobState[state].toLowerCase() as JobStateName;
}

export function agentStatusOf(name: AgentStatusName): AgentStatus {
  return AgentStatus[name.toUpperCase() as Uppercase<AgentStatusName>];
}

export function agentStatusName(status: AgentStatus): AgentStatusName {
  return AgentStatus[status].toLowerCase() as AgentStatusName;
}

export function hasEnded(job: { state: JobState }): boolean {
  return isFinal(jobStateName(job.state));
}
