import { formatUrlFlags } from "../../../model/network.js";
import { getLabelName, meetsRequirements } from "../../../model/requirements.js";
import { countFits, formatAmount, formatLabels, formatResources, getAmount } from "../../../model/resources.js";
import { describeMissingFeature } from "../../../model/spec/features.js";
import { counted } from "../../../model/units.js";
import type { AgentWithStatus, PlacementRequest, SchedulerAgent } from "../state/placement.js";
import { explainUnisolated } from "./confinement.js";
import { AgentLoad, Fleet, hasFeatures, isAllowed, isSuitable } from "./fit.js";

export interface ExplainedRequest extends PlacementRequest {
  targetAgentName: string | null;
}

const VALUES_SHOWN = 5;

/** Says why a job that could start has no agent yet. */
export function explainWait(job: ExplainedRequest, agents: AgentWithStatus[], serverUrl?: string): string {
  return findObstacle(job, agents, serverUrl) ?? explainNoRoom(job, agents);
}

/** Says why no agent could take the job even if it were idle. Returns undefined if one could. */
export function findObstacle(job: ExplainedRequest, agents: AgentWithStatus[], serverUrl = "URL"): string | undefined {
  const { pool, demand, targetAgentId, targetAgentName } = job;
  const remedy = `start one with: muster agent ${formatUrlFlags(serverUrl)} --token "$(muster token create --agent-pool ${pool})"`;
  const online = agents.filter(
    (agent) => agent.online && agent.pool === pool && (targetAgentId ?? agent.id) === agent.id,
  );
  if (online.length === 0) {
    const isListed = agents.some(({ id }) => id === targetAgentId);
    const absence = isListed ? "is offline" : "has left the pool; cancel the job if it will not return";
    if (targetAgentId) return `waiting for agent ${targetAgentName}, which ${absence}`;
    return `no agent is online in pool ${pool}; ${remedy}`;
  }
  const allowed = online.filter((agent) => isAllowed(agent, demand));
  if (allowed.length === 0) return explainUnisolated(pool, online, demand.features);
  // An agent may have the labels and resources, and be ruled out only by the job's trust. The checks below would then
  // wrongly say that no agent has them.
  const barred = online.filter((agent) => isSuitable(agent, { ...job, demand: { ...demand, trust: "owner" } }));
  if (barred.length > 0 && !allowed.some((agent) => isSuitable(agent, job)))
    return `among the agents that suit it, ${explainUnisolated(pool, barred, demand.features)}`;
  const untried = allowed.filter(({ id }) => !demand.excludedAgents?.includes(id));
  if (untried.length === 0) return `none of the agents that are online in pool ${pool} could begin it; ${remedy}`;
  const able = untried.filter((agent) => hasFeatures(agent, demand));
  if (able.length === 0) return explainMissingFeature(job, untried);
  const suitable = able.filter((agent) => isSuitable(agent, job));
  if (suitable.length === 0) {
    const among = able.length < untried.length ? `, among those with ${demand.features?.join(" and ")}` : "";
    return (explainMissingLabels(job, able) ?? explainMissingResources(job, able)) + among;
  }

  const open = suitable.filter((agent) => agent.open);
  if (open.length === 0) {
    if (targetAgentId)
      return `waiting for agent ${targetAgentName}, which takes no work: ${explainClosedAgents(suitable)}`;
    const which = suitable.length < online.length ? " that suits it" : "";
    return `no agent in pool ${pool}${which} takes work: ${explainClosedAgents(suitable)}; see: muster agent list`;
  }
  const most = open.reduce((sum, agent) => sum + new AgentLoad(agent, []).countRoom(job), 0);
  if (!targetAgentId && most < (demand.together ?? 1)) {
    return `needs room for all ${demand.together} members at once; the agents in pool ${pool} can hold ${most}`;
  }
  return undefined;
}

function explainMissingFeature(
  { pool, demand: { features = [] } }: PlacementRequest,
  agents: SchedulerAgent[],
): string {
  const missing = features.find((feature) => !agents.some((agent) => agent.features.includes(feature)));
  return `no agent in pool ${pool} ${missing ? describeMissingFeature(missing) : `has ${features.join(" and ")}`}`;
}

/** Every agent meets a `!=` on a label that none has, so a typo there would send the job where it was meant not to go. */
export function findNeedlessExclusion(
  { pool, demand }: PlacementRequest,
  agents: SchedulerAgent[],
): string | undefined {
  const ofPool = agents.filter((agent) => agent.pool === pool);
  const name = Object.keys(demand.require ?? {})
    .filter((key) => key !== getLabelName(key))
    .map(getLabelName)
    .find((name) => ofPool.length > 0 && !ofPool.some(({ labels }) => Object.hasOwn(labels, name)));
  return name && `no agent in pool ${pool} has the label ${name}, so ${name}!= excludes none`;
}

function explainMissingLabels(
  { pool, demand: { require = {} } }: PlacementRequest,
  agents: SchedulerAgent[],
): string | undefined {
  if (agents.some(({ labels }) => meetsRequirements(labels, require))) return undefined;
  const missing = Object.entries(require).flatMap(([key, value]) => {
    if (agents.some(({ labels }) => meetsRequirements(labels, { [key]: value }))) return [];
    const name = getLabelName(key);
    const values = [...new Set(agents.flatMap(({ labels }) => (Object.hasOwn(labels, name) ? [labels[name]] : [])))];
    if (values.length === 0) return `needs ${key}=${value}; no agent in pool ${pool} has the label ${name}`;
    const shown = [...values.sort().slice(0, VALUES_SHOWN), ...(values.length > VALUES_SHOWN ? ["others"] : [])];
    return `needs ${key}=${value}; the agents in pool ${pool} have ${name}=${shown.join(", ")}`;
  });
  return missing.join("; ") || `needs ${formatLabels(require)}; no agent in pool ${pool} has all of these`;
}

function explainMissingResources(
  { pool, demand: { require = {}, resources = {} } }: PlacementRequest,
  agents: SchedulerAgent[],
): string {
  const labelled = agents.filter(({ labels }) => meetsRequirements(labels, require));
  const which = labelled.length < agents.length ? `agent with ${formatLabels(require)}` : "agent";
  const missing = listShortages(
    resources,
    labelled.map((agent) => new AgentLoad(agent, [])),
  );
  const lines = missing.map(({ wanted, most }) => `needs ${wanted}; the most any ${which} has is ${most}`);
  return lines.join("; ") || `needs ${formatResources(resources)}; no ${which} in pool ${pool} has all of these`;
}

/** Lists the resources of which no agent has enough free. */
function listShortages(resources: Record<string, number>, loads: AgentLoad[]): { wanted: string; most: string }[] {
  return Object.entries(resources).flatMap(([name, amount]) => {
    const free = loads.map(({ agent, used }) => getAmount(agent.resources, name) - getAmount(used, name));
    const most = free.reduce((a, b) => Math.max(a, b), 0);
    if (countFits({ [name]: amount }, { [name]: most }) > 0) return [];
    return { wanted: formatResources({ [name]: amount }), most: formatAmount(name, most) };
  });
}

function explainClosedAgents(agents: AgentWithStatus[]): string {
  const paused = agents.filter((agent) => agent.paused).length;
  const unfit = agents.filter((agent) => !agent.paused && agent.unfitReason);
  const draining = agents.length - paused - unfit.length;
  const example = unfit[0] && `${unfit.length} unfit (${unfit[0].name}: ${unfit[0].unfitReason})`;
  return [paused && `${paused} paused`, draining && `${draining} draining`, example].filter(Boolean).join(", ");
}

function explainNoRoom(job: ExplainedRequest, agents: AgentWithStatus[]): string {
  const { pool, demand, name } = job;
  const loads = new Fleet(agents.filter((agent) => agent.open)).listEligible(job);
  const room = loads.reduce((sum, load) => sum + load.countRoom(job), 0);
  if (demand.together) {
    const progress = job.targetAgentId ? "" : `; there is room for ${Math.min(room, demand.together)} now`;
    return `waiting for room for all ${demand.together} members at once${progress}`;
  }
  if (room > 0) return `waiting behind other jobs of pool ${pool}`;
  if (demand.exclusive) {
    const agent = job.targetAgentId ? `agent ${job.targetAgentName}` : `an agent in pool ${pool}`;
    return `waiting for ${agent} to empty`;
  }

  const uncapped = loads.filter((load) => load.countNamed(name) < (demand.maxPerAgent ?? Number.POSITIVE_INFINITY));
  if (uncapped.length === 0)
    return `waiting for an agent with fewer than ${counted(demand.maxPerAgent ?? 0, "job")} of this name`;
  const resources = demand.resources ?? {};
  if (!uncapped.some(({ agent, used }) => countFits(resources, agent.resources, used) > 0)) {
    const lines = listShortages(resources, uncapped).map(
      ({ wanted, most }) => `waiting for ${wanted}; the most any agent has free is ${most}`,
    );
    return lines.join("; ") || `waiting for ${formatResources(resources)} to be free on one agent`;
  }
  if (job.targetAgentId) return `waiting for a free slot on agent ${job.targetAgentName}`;
  const slots = counted(
    loads.reduce((sum, { agent }) => sum + agent.concurrency, 0),
    "slot",
  );
  return `waiting for a free slot in pool ${pool}, which has ${slots}${demand.require || demand.resources ? " for it" : ""}`;
}
