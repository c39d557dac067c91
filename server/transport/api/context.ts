import type { ForecastStore } from "../../features/machines/status.js";
import type { RepoContext } from "../../features/repos/common/consumer.js";
import type { LiveJobCounter } from "../../operations/activity/live-job-counter.js";
import type { ReplicaMetrics } from "../../operations/metrics/replica-metrics.js";

/** The core's context, and what this replica keeps in memory for the charts and the metrics. */
export interface ServerContext extends RepoContext {
  readonly forecasts: ForecastStore["forecasts"];
  readonly liveJobs: LiveJobCounter;
  readonly metrics: ReplicaMetrics;
}
