import { describeCounts } from "../../../model/batches.js";
import { type Schedule, type Tick, TickOutcome } from "../../../proto/gen/muster/v1/schedule_service_pb.js";
import { Badge } from "../../components/badge.js";

export function ScheduleBadge({ schedule: { obstacle, paused, lastTick, lastResult } }: { schedule: Schedule }) {
  if (obstacle) return <Badge label="Cannot fire" tone="bad" />;
  if (paused) return <Badge label="Paused" tone="warn" />;
  if (lastTick?.outcome === TickOutcome.REFUSED) return <Badge label="Refused" tone="bad" />;
  return hasFailures(lastResult) ? <Badge label="Failing" tone="bad" /> : <Badge label="Active" tone="good" />;
}

/** Shows how a tick's jobs ended, with a link to its pipeline, or without one to the first that failed. */
export function TickResult({ tick }: { tick: Tick | undefined }) {
  if (!tick?.jobs) return <span class="muted">{tick?.outcome === TickOutcome.FIRED ? "No longer kept" : "–"}</span>;
  return (
    <a
      href={tick.pipelineId ? `pipelines/${tick.pipelineId}` : `jobs/${tick.jobId}`}
      class={hasFailures(tick) ? "toned" : undefined}
      data-tone="bad"
    >
      {describeCounts(tick.jobs) || "No jobs"}
    </a>
  );
}

function hasFailures(tick: Tick | undefined): boolean {
  const { failed = 0, timedOut = 0, lost = 0, allowedFailures = 0 } = tick?.jobs ?? {};
  return failed + timedOut + lost > allowedFailures;
}
