import { type Duration, durationMs, type Timestamp, timestampDate, timestampMs } from "@bufbuild/protobuf/wkt";
import { type AgentStatusName, agentStatusName, type JobStateName, jobStateName } from "../../model/states.js";
import { commandLine } from "../../model/text.js";
import { roleName } from "../../model/tokens.js";
import { formatDuration } from "../../model/units.js";
import { type Agent, AgentSchema, type AgentStatus } from "../../proto/gen/muster/v1/fleet_service_pb.js";
import { type Job, JobSchema, type JobState } from "../../proto/gen/muster/v1/job_pb.js";
import { PoolSchema } from "../../proto/gen/muster/v1/pool_service_pb.js";
import { type Token, TokenSchema } from "../../proto/gen/muster/v1/token_service_pb.js";
import { type Cell, table, type View } from "./print.js";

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

export const JOB: View<typeof JobSchema> = {
  schema: JobSchema,
  none: "no jobs match; run one with: muster run -- COMMAND",
  columns: {
    ID: (job) => job.id,
    NAME: (job) => job.name,
    POOL: (job) => job.pool,
    STATE: (job) => stateCell(job.state),
    AGENT: (job) => job.agentName,
    SUBMITTED: (job) => ago(job.createdAt),
    TOOK: took,
    REASON: (job) => job.reason,
  },
  fields: {
    ID: (job) => job.id,
    Name: (job) => job.name,
    Command: ({ spec }) => commandLine(spec?.kind.value?.argv ?? []),
    Variables: ({ spec }) => Object.keys(spec?.env ?? {}).join(", "),
    Pool: (job) => job.pool,
    State: (job) => stateCell(job.state),
    Reason: (job) => job.reason,
    "Exit code": (job) => job.exitCode,
    Agent: (job) => job.agentName,
    Timeout: ({ spec }) => span(spec?.timeout),
    Retries: ({ spec }) => spec?.retries || undefined,
    Fenced: ({ spec }) => (spec?.fence ? "yes" : ""),
    Submitted: (job) => `${moment(job.createdAt)} by ${job.submittedBy}`,
    Took: took,
  },
  sections: ({ attempts, events }) => ({
    Attempts: table(
      {
        NUMBER: (attempt) => attempt.number,
        AGENT: (attempt) => attempt.agentName,
        STATE: (attempt) => stateCell(attempt.state),
        TOOK: took,
        REASON: (attempt) => attempt.reason,
      },
      attempts,
    ),
    Events: table(
      { TIME: ({ time }) => moment(time), STATE: ({ state }) => stateCell(state), CAUSE: ({ cause }) => cause },
      events,
    ),
  }),
};

export const AGENT: View<typeof AgentSchema> = {
  schema: AgentSchema,
  none: "no agents are registered; start one with: muster agent --url URL --token TOKEN",
  columns: {
    ID: (agent) => agent.id,
    NAME: (agent) => agent.name,
    POOL: (agent) => agent.pool,
    STATUS: (agent) => statusCell(agent.status),
    SLOTS: (agent) => `${agent.slotsInUse}/${agent.concurrency}`,
    HEARD: (agent) => ago(agent.lastHeardAt),
    NOTES: notesOn,
  },
  fields: {
    ID: (agent) => agent.id,
    Name: (agent) => agent.name,
    Pool: (agent) => agent.pool,
    Status: (agent) => statusCell(agent.status),
    Notes: notesOn,
    Slots: (agent) => `${agent.slotsInUse} of ${agent.concurrency} in use`,
    Heard: (agent) => ago(agent.lastHeardAt),
    Session: (agent) => agent.session,
    Token: (agent) => agent.tokenId,
    Version: (agent) => agent.version,
  },
  sections: ({ events }) => ({
    Events: table(
      { TIME: ({ time }) => moment(time), STATUS: ({ status }) => statusCell(status), CAUSE: ({ cause }) => cause },
      events,
    ),
  }),
};

export const POOL: View<typeof PoolSchema> = {
  schema: PoolSchema,
  none: "this token reaches no pool",
  columns: {
    NAME: (pool) => pool.name,
    AGENTS: (pool) => pool.agentsOnline,
    SLOTS: (pool) => `${pool.jobsActive}/${pool.slots}`,
    QUEUED: (pool) => pool.jobsQueued,
    DESCRIPTION: (pool) => pool.description,
  },
  fields: {
    Name: (pool) => pool.name,
    Description: (pool) => pool.description,
    Agents: (pool) => `${pool.agentsOnline} online`,
    Slots: (pool) => `${pool.jobsActive} of ${pool.slots} in use`,
    Queued: (pool) => pool.jobsQueued,
    Created: (pool) => moment(pool.createdAt),
  },
};

const TOKEN_COLUMNS: View<typeof TokenSchema>["columns"] = {
  ID: (token) => token.id,
  NAME: (token) => token.name,
  REACH: reachOf,
  CREATED: (token) => ago(token.createdAt),
  STATUS: ({ revokedAt, expiresAt }) => {
    if (revokedAt) return { text: "revoked", colour: "dim" };
    if (expiresAt && timestampMs(expiresAt) <= Date.now()) return { text: "expired", colour: "dim" };
    return { text: expiresAt ? `good until ${moment(expiresAt)}` : "good", colour: "green" };
  },
};

export const TOKEN: View<typeof TokenSchema> = {
  schema: TokenSchema,
  none: "no tokens are within this one's pools",
  columns: TOKEN_COLUMNS,
  fields: TOKEN_COLUMNS,
};

export function reachOf({ scope }: Token): string {
  if (scope.case === "agentPool") return `${scope.value.oneAgent ? "one agent" : "agents"} in ${scope.value.pool}`;
  return scope.value ? `${roleName(scope.value.role)} of ${scope.value.pools.join(", ") || "every pool"}` : "";
}

function notesOn({ paused, draining, unfitReason }: Agent): string {
  return [paused && "paused", draining && "draining", unfitReason && `unfit: ${unfitReason}`]
    .filter(Boolean)
    .join(", ");
}

function stateCell(state: JobState): Cell {
  return { text: jobStateName(state), colour: COLOURS[jobStateName(state)] };
}

function statusCell(status: AgentStatus): Cell {
  return { text: agentStatusName(status), colour: COLOURS[agentStatusName(status)] };
}

function took({ startedAt, endedAt }: Pick<Job, "startedAt" | "endedAt">): string {
  return startedAt && endedAt ? formatDuration(timestampMs(endedAt) - timestampMs(startedAt)) : "";
}

function span(duration: Duration | undefined): string {
  return duration ? formatDuration(durationMs(duration)) : "";
}

function ago(time: Timestamp | undefined): string {
  const seconds = Math.round((Date.now() - (time ? timestampMs(time) : Date.now())) / 1000);
  return seconds < 1 ? "just now" : `${formatDuration(seconds * 1000)} ago`;
}

function moment(time: Timestamp | undefined): string {
  return time ? timestampDate(time).toISOString() : "";
}
