import { describeEmptyPlan, RARER_COUNTS } from "../../../model/plans.js";
import { type Plan, PlanStatus, type PlanSummary } from "../../../proto/gen/muster/v1/terraform_service_pb.js";
import { Badge, type BadgeStyle, STATE_STYLES, type Tone } from "../../components/badge.js";

const PLAN_STYLES: Record<PlanStatus, BadgeStyle> = {
  [PlanStatus.UNSPECIFIED]: { label: "Unknown", tone: "quiet" },
  [PlanStatus.PLANNING]: { ...STATE_STYLES.running, label: "Planning" },
  [PlanStatus.FAILED]: STATE_STYLES.failed,
  [PlanStatus.READY]: { ...STATE_STYLES.queued, label: "Changes pending" },
  [PlanStatus.CHECKING]: { ...STATE_STYLES.running, label: "Checking policies" },
  [PlanStatus.BLOCKED]: { ...STATE_STYLES.failed, label: "Blocked by policy" },
  [PlanStatus.PROPOSED]: { label: "Pull request", tone: "quiet" },
  [PlanStatus.STALE]: { label: "Stale", tone: "quiet" },
  [PlanStatus.DISCARDED]: { ...STATE_STYLES.canceled, label: "Discarded" },
  [PlanStatus.APPLYING]: { ...STATE_STYLES.running, label: "Applying" },
  [PlanStatus.APPLIED]: { ...STATE_STYLES.succeeded, label: "Applied" },
  [PlanStatus.APPLY_FAILED]: { ...STATE_STYLES.failed, label: "Apply failed" },
  [PlanStatus.APPLY_CANCELED]: STATE_STYLES.canceled,
  [PlanStatus.CANCELED]: STATE_STYLES.canceled,
};

const EMPTY_PLAN_STYLES: Record<ReturnType<typeof describeEmptyPlan>, BadgeStyle> = {
  "in sync": { ...STATE_STYLES.succeeded, label: "In sync" },
  "partial, no changes": { label: "Partial, no changes", tone: "quiet" },
  "nothing to destroy": { label: "Nothing to destroy", tone: "quiet" },
  "no changes": { label: "No changes", tone: "quiet" },
};

export function getPlanStyle(plan: Plan): BadgeStyle {
  const { status, summary } = plan;
  if (status === PlanStatus.READY && !summary?.hasChanges) return EMPTY_PLAN_STYLES[describeEmptyPlan(plan)];
  const style = PLAN_STYLES[status];
  return summary?.partial ? { ...style, label: `${style.label}, partial` } : style;
}

export function PlanBadge({ plan }: { plan: Plan }) {
  return <Badge {...getPlanStyle(plan)} />;
}

/** With `inWords`, each count has its verb beside it, and otherwise only its sign. */
export function ChangeCounts({ summary, inWords }: { summary: PlanSummary; inWords?: boolean }) {
  const usual = [
    ["add", "create"],
    ["change", "update"],
    ["destroy", "delete"],
  ] as const;
  const rarer = RARER_COUNTS.filter((verb) => summary[verb] > 0).map((verb) => [verb, verb] as const);
  return (
    <span class={inWords ? "counts" : "row mono"}>
      {[...usual, ...rarer].map(([verb, action]) => {
        const { sign, tone } = getActionStyle(action);
        const count = summary[verb];
        return (
          <span key={verb} class="toned" data-tone={count > 0 ? tone : "quiet"} title={`${count} to ${verb}`}>
            {inWords ? (
              <>
                <strong>{count}</strong> to {verb}
              </>
            ) : (
              sign + count
            )}
          </span>
        );
      })}
    </span>
  );
}

const ACTION_STYLES = new Map<string, { sign: string; tone: Tone }>([
  ["create", { sign: "+", tone: "good" }],
  ["update", { sign: "~", tone: "warn" }],
  ["replace", { sign: "±", tone: "bad" }],
  ["delete", { sign: "−", tone: "bad" }],
  ["import", { sign: "←", tone: "busy" }],
  ["move", { sign: "→", tone: "busy" }],
  ["forget", { sign: "∅", tone: "warn" }],
  ["read", { sign: "≤", tone: "busy" }],
  ["invoke", { sign: "»", tone: "warn" }],
]);

/** An action that Muster does not know is shown as dangerous, so that it gets a close look. */
export function getActionStyle(action: string): { sign: string; tone: Tone } {
  return ACTION_STYLES.get(action) ?? { sign: "?", tone: "bad" };
}
