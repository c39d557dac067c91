import { AggregatorRegistry } from "prom-client";
import type { User } from "../../base/access/callers.js";
import { listWholePools } from "../../base/access/rights.js";
import { selectPoolNames } from "../../base/pools/store.js";
import { selectListedAgents } from "../../core/state/agent-store.js";
import { selectHeldWorkspaces } from "../../features/terraform/store/workspace-store.js";
import type { Queries } from "../../platform/db/database.js";
import type { LiveJobCounter } from "../activity/live-job-counter.js";
import { buildGauges } from "./gauges.js";
import type { ReplicaMetrics } from "./replica-metrics.js";

interface Sources {
  db: Queries;
  liveJobs: LiveJobCounter;
  metrics: ReplicaMetrics;
}

/** Renders the metrics in Prometheus's text format. A user gets the series of only the pools that it may see whole. */
export async function renderMetrics({ db, liveJobs, metrics }: Sources, user: User): Promise<string> {
  const own = listWholePools(user);
  const [pools, jobs, agents, held] = await Promise.all([
    selectPoolNames(db, own),
    liveJobs.count(db),
    selectListedAgents(db, own),
    selectHeldWorkspaces(db, own),
  ]);
  for (const pool of pools) metrics.addPool(pool);
  const shown = new Set<unknown>(own === null ? [...pools, undefined] : pools);
  const families = [
    ...(await buildGauges({ pools, jobs, agents, held }).getMetricsAsJSON()),
    ...(await metrics.registry.getMetricsAsJSON()),
  ].map((metric) => ({ ...metric, values: metric.values.filter(({ labels }) => shown.has(labels.pool)) }));
  // Aggregating is the only way that prom-client offers to turn filtered values back into text.
  return AggregatorRegistry.aggregate([families.filter(({ values }) => values.length > 0)]).metrics();
}
