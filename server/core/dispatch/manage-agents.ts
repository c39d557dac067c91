import { create } from "@bufbuild/protobuf";
import { isOnline, toAgentStatus } from "../../../model/agent-statuses.js";
import { refusal } from "../../../model/refusal.js";
import { sumResources } from "../../../model/resources.js";
import { quoted } from "../../../model/text.js";
import { type Agent, AgentEventSchema, AgentSchema } from "../../../proto/gen/muster/v1/fleet_service_pb.js";
import type { User } from "../../base/access/callers.js";
import { listWholePools, requireFound } from "../../base/access/rights.js";
import { audit } from "../../base/audit/audit.js";
import { resolvePoolFilter } from "../../base/pools/access.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { toTimestamp } from "../../platform/db/timestamps.js";
import {
  type AgentFlags,
  type AgentRow,
  insertAgentEvent,
  type ListedAgent,
  lockAgent,
  lockAgentsOfToken,
  selectLatestAgentEvents,
  selectListedAgents,
  storeFlags,
} from "../state/agent-store.js";
import type { Context } from "../state/context.js";
import { announceRoom } from "../state/room.js";
import { loseAgentJobs } from "./finish-jobs.js";
import { takeBackAllocations } from "./orders.js";
import { findClosedReason, hasLiveSession, moveAgent } from "./session.js";

const EVENTS_SHOWN = 50;

const FLAG_CHANGES = {
  paused: () => ({ paused: true }),
  resumed: () => ({ paused: false, draining: false }),
  // For an agent that has exited, the drain is already complete.
  drained: (agent) => (agent.status === "exited" ? { paused: true } : { draining: true }),
  removed: () => ({ removed: true }),
} satisfies Record<string, (agent: AgentRow) => Partial<AgentFlags>>;

const VERBS = { paused: "pause", resumed: "resume", drained: "drain", removed: "remove" };

export async function listAgents({ db }: Context, user: User, pool: string): Promise<Agent[]> {
  return (await selectListedAgents(db, await resolvePoolFilter(db, user, pool))).map(describeAgent);
}

export async function getAgent({ db }: Context, user: User, idOrName: string): Promise<Agent> {
  const agent = await findAgent(db, user, idOrName);
  const events = (await selectLatestAgentEvents(db, agent.id, EVENTS_SHOWN)).map(({ time, status, cause }) =>
    create(AgentEventSchema, { time: toTimestamp(time), status: toAgentStatus(status), cause }),
  );
  return { ...describeAgent(agent), events };
}

/** Sets an operator's flags. Running attempts are left alone, even by a removal. */
export function changeAgentFlags(
  context: Context,
  user: User,
  idOrName: string,
  change: keyof typeof FLAG_CHANGES,
): Promise<Agent> {
  return context.db.transaction(async (tx) => {
    const found = await findAgent(tx, user, idOrName);
    const locked = { ...found, ...(await lockAgent(tx, found.id)) };
    const agent = { ...locked, ...FLAG_CHANGES[change](locked) };
    await storeFlags(tx, agent.id, agent);
    await insertAgentEvent(tx, agent.id, `${change} by ${user.name}`);
    audit(tx, user, {
      action: `agent.${VERBS[change]}`,
      subject: agent.id,
      pool: agent.pool,
      detail: quoted(agent.name),
    });
    const closed = findClosedReason(agent);
    if (closed) await takeBackAllocations(context, tx, agent.id, closed);
    tx.afterCommit(() => {
      context.notifier.send(`agent:${agent.id}`);
      announceRoom(context.notifier, agent.id);
    });
    return describeAgent(agent);
  });
}

/**
 * Acts on a pool token's revocation. Its agents drain, or with `evictedBy`, are cut off and lose their jobs at once.
 */
export async function dismissAgentsOfToken(context: Context, tx: Transaction, tokenId: string, evictedBy?: string) {
  tx.afterCommit(() => context.notifier.send("agents"));
  for (const agent of await lockAgentsOfToken(tx, tokenId)) {
    tx.afterCommit(() => context.notifier.send(`agent:${agent.id}`));
    if (evictedBy === undefined) {
      if (hasLiveSession(agent)) await insertAgentEvent(tx, agent.id, "draining, because its token was revoked");
      await takeBackAllocations(context, tx, agent.id, "its token was revoked");
      continue;
    }
    const cause = `was evicted by ${evictedBy}`;
    if (isOnline(agent.status)) await moveAgent(tx, agent, "unknown", "it was cut off");
    if (agent.status === "unknown") await moveAgent(tx, agent, "errored", `it ${cause}`);
    await loseAgentJobs(context, tx, agent.id, `agent ${agent.name} ${cause}`, agent.leaseUntil);
  }
}

async function findAgent(db: Queries, user: User, idOrName: string): Promise<ListedAgent> {
  const matches = await selectListedAgents(db, listWholePools(user, "viewer"), idOrName);
  // An agent chooses its own name, so a name must never shadow an ID.
  const agent = matches.find(({ id }) => id === idOrName) ?? (matches.length === 1 ? matches[0] : undefined);
  const notFound = () => refusal("not_found", `there is no agent ${quoted(idOrName)}; see: muster agent list`);
  if (agent || matches.length === 0) return requireFound(user, agent, ({ pool }) => ({ pool }), notFound);
  throw refusal(
    "invalid",
    `${matches.length} agents are named ${quoted(idOrName)}; give an ID from: muster agent list`,
  );
}

function describeAgent(row: ListedAgent): Agent {
  return create(AgentSchema, {
    id: row.id,
    name: row.name,
    pool: row.pool,
    concurrency: row.concurrency,
    session: row.session,
    slotsInUse: row.slotsInUse,
    paused: row.paused,
    unfitReason: row.unfitReason,
    version: row.version,
    tokenId: row.tokenId,
    disconnected: row.disconnected && hasLiveSession(row),
    labels: row.labels,
    features: row.features,
    resources: row.resources,
    resourcesInUse: sumResources(row.held),
    status: toAgentStatus(row.status),
    draining: row.draining || (hasLiveSession(row) && (row.leaving || row.revoked)),
    lastHeardAt: toTimestamp(row.heardAt),
  });
}
