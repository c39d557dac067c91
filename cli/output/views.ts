import { timestampMs } from "@bufbuild/protobuf/wkt";
import type { AgentStatusName } from "../../model/agent-statuses.js";
import { toAgentStatusName } from "../../model/agent-statuses.js";
import { describeIsolation, describeLimits } from "../../model/isolation.js";
import { formatAmount, formatLabels, getAmount } from "../../model/resources.js";
import { toRoleName } from "../../model/roles.js";
import { toStrategyName } from "../../model/strategies.js";
import { type Agent, AgentSchema, type AgentStatus } from "../../proto/gen/muster/v1/fleet_service_pb.js";
import { PoolSchema } from "../../proto/gen/muster/v1/pool_service_pb.js";
import { type Token, TokenSchema, type UserScope } from "../../proto/gen/muster/v1/token_service_pb.js";
import { formatAgo, formatTimestamp } from "./cells.js";
import { SCALING_FIELDS } from "./machines.js";
import type { Cell } from "./print.js";
import { formatTable, type ResourceView } from "./print.js";

const COLOURS = {
  idle: "green",
  busy: "cyan",
  unknown: "yellow",
  errored: "red",
  exited: "dim",
} as const satisfies Record<AgentStatusName, string>;

export const AGENT: ResourceView<typeof AgentSchema> = {
  schema: AgentSchema,
  none: "no agents are registered; start one with: muster agent --url URL --token TOKEN",
  columns: {
    ID: (agent) => agent.id,
    NAME: (agent) => agent.name,
    POOL: (agent) => agent.pool,
    STATUS: agentStatusCell,
    SLOTS: (agent) => `${agent.slotsInUse}/${agent.concurrency}`,
    RESOURCES: formatResourceUse,
    ISOLATION: (agent) => describeIsolation(agent.features),
    LIMITS: (agent) => describeLimits(agent.features),
    HEARD: (agent) => formatAgo(agent.lastHeardAt),
    NOTES: formatAgentNotes,
  },
  fields: {
    ID: (agent) => agent.id,
    Name: (agent) => agent.name,
    Pool: (agent) => agent.pool,
    Status: agentStatusCell,
    Notes: formatAgentNotes,
    Slots: (agent) => `${agent.slotsInUse} of ${agent.concurrency} in use`,
    Resources: formatResourceUse,
    Labels: (agent) => formatLabels(agent.labels),
    Isolation: (agent) => describeIsolation(agent.features),
    Limits: (agent) => describeLimits(agent.features),
    Features: (agent) => agent.features.join(", "),
    Heard: (agent) => formatAgo(agent.lastHeardAt),
    Session: (agent) => agent.session,
    Token: (agent) => agent.tokenId,
    Version: (agent) => agent.version,
  },
  sections: ({ events }) => ({
    Events: formatTable(
      {
        TIME: ({ time }) => formatTimestamp(time),
        STATUS: ({ status }) => statusCell(status),
        CAUSE: ({ cause }) => cause,
      },
      events,
    ),
  }),
};

export const POOL: ResourceView<typeof PoolSchema> = {
  schema: PoolSchema,
  none: "this token reaches no pool",
  columns: {
    NAME: (pool) => pool.name,
    AGENTS: (pool) => pool.agentsOnline,
    MACHINES: ({ scaling, machineSpec }) => scaling && `${scaling.machines}/${machineSpec?.max ?? 0}`,
    SLOTS: (pool) => `${pool.jobsActive}/${pool.slots}`,
    QUEUED: (pool) => pool.jobsQueued,
    BLOCKED: (pool) => pool.jobsBlocked,
    STRATEGY: (pool) => toStrategyName(pool.strategy),
    DESCRIPTION: (pool) => pool.description,
  },
  fields: {
    Name: (pool) => pool.name,
    Description: (pool) => pool.description,
    Agents: (pool) => `${pool.agentsOnline} online`,
    Slots: (pool) => `${pool.jobsActive} of ${pool.slots} in use`,
    Queued: (pool) => pool.jobsQueued,
    Blocked: (pool) => pool.jobsBlocked,
    Strategy: (pool) => toStrategyName(pool.strategy),
    "Max per user": (pool) => pool.maxPerUser || "unlimited",
    "Max priority": (pool) => pool.maxPriority,
    ...SCALING_FIELDS,
    Created: (pool) => formatTimestamp(pool.createdAt),
  },
};

const TOKEN_COLUMNS: ResourceView<typeof TokenSchema>["columns"] = {
  ID: (token) => token.id,
  NAME: ({ name, parentId, person }) =>
    parentId ? `${name} (a login of ${person || parentId})` : person ? `${name} (${person}'s)` : name,
  REACH: describeScope,
  CREATED: (token) => formatAgo(token.createdAt),
  STATUS: ({ revokedAt, expiresAt }) => {
    if (revokedAt) return { text: "revoked", colour: "dim" };
    if (expiresAt && timestampMs(expiresAt) <= Date.now()) return { text: "expired", colour: "dim" };
    return { text: expiresAt ? `good until ${formatTimestamp(expiresAt)}` : "good", colour: "green" };
  },
};

export const TOKEN: ResourceView<typeof TokenSchema> = {
  schema: TokenSchema,
  none: "no tokens are within this one's reach",
  columns: TOKEN_COLUMNS,
  fields: TOKEN_COLUMNS,
};

export function describeScope({ scope, person }: Token): string {
  if (scope.case === "agentPool") return `${scope.value.oneAgent ? "one agent" : "agents"} in ${scope.value.pool}`;
  return scope.value ? `${person ? "at most " : ""}${describeUserScope(scope.value)}` : "";
}

export function describeUserScope({ role, pools, workspaces }: UserScope): string {
  const inPools = pools.join(", ") || "every pool";
  const reach = workspaces.length > 0 ? `workspaces ${workspaces.join(", ")} in ${inPools}` : inPools;
  return `${toRoleName(role)} of ${reach}`;
}

function agentStatusCell({ status, disconnected }: Agent): Cell {
  return disconnected ? { text: "disconnected", colour: "yellow" } : statusCell(status);
}

function formatAgentNotes({ paused, draining, unfitReason }: Agent): string {
  return [paused && "paused", draining && "draining", unfitReason && `unfit: ${unfitReason}`]
    .filter(Boolean)
    .join(", ");
}

function formatResourceUse({ resources, resourcesInUse }: Agent): string {
  const use = (name: string, total: number) =>
    `${formatAmount(name, getAmount(resourcesInUse, name))}/${formatAmount(name, total)}`;
  return Object.entries(resources)
    .map(([name, total]) => `${name} ${use(name, total)}`)
    .join(", ");
}

function statusCell(status: AgentStatus): Cell {
  return { text: toAgentStatusName(status), colour: COLOURS[toAgentStatusName(status)] };
}
