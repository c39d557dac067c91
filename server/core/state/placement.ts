// What jobs ask for and what agents offer. The stores read and write these, and the scheduler matches them.

import type { Requirements } from "../../../model/requirements.js";
import type { Labels, Resources } from "../../../model/resources.js";
import type { Feature } from "../../../model/spec/features.js";
import type { PlacementStrategy } from "../../../model/strategies.js";
import type { Trust } from "../../base/access/trust.js";

/** What a job asks of an agent. It is stored as JSON on the job's row, without the keys that have their default. */
export interface Demand {
  /** Whose share of the pool the job counts against. As part of the demand, it gives each user queues of their own. */
  userId?: string;
  /** Defaults to "operator". */
  trust?: Trust;
  require?: Requirements;
  resources?: Resources;
  features?: Feature[];
  priority?: number;
  strategy?: PlacementStrategy;
  maxPerAgent?: number;
  exclusive?: true;
  /** For an all-or-nothing batch: its number of members. */
  together?: number;
  /** The IDs of the agents that have had the job, and could not begin it. */
  excludedAgents?: string[];
}

export interface PlacementRequest {
  name: string;
  pool: string;
  demand: Demand;
  targetAgentId: string | null;
  /** The agent that last failed the job, which gets it again only if no other has room. */
  avoidAgentId: string | null;
}

/** An agent, as the scheduler sees it. */
export interface SchedulerAgent {
  id: string;
  name: string;
  pool: string;
  /** The default strategy of the agent's pool. */
  strategy: PlacementStrategy;
  concurrency: number;
  labels: Labels;
  resources: Resources;
  features: string[];
  isBuiltIn: boolean;
  /** How many jobs the agent wants to prefetch, beyond its slots. */
  prefetch: number;
  /** The lowest priority among the agent's jobs that could still be taken back. */
  lowestPriority: number | null;
  /** The agent's allocated and running jobs. */
  jobs: { name: string; resources: Resources | null; exclusive?: boolean }[];
}

/** An agent with what is needed to explain why it takes no work, if it takes none. */
export interface AgentWithStatus extends SchedulerAgent {
  online: boolean;
  open: boolean;
  /** The agent is draining, and will not take another job. */
  leaving: boolean;
  paused: boolean;
  unfitReason: string;
}

/** What a pool that can add machines may offer to the jobs that wait in it. */
export interface CapacityForecast {
  /** Lists the agents that the pool could add. */
  listPossibleAgents(request: PlacementRequest): AgentWithStatus[];
  /** A clause on the progress of adding machines, or empty. */
  status: string;
}
