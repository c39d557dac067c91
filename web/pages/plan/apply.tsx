import { Check, ShieldOff, Trash2 } from "lucide-preact";
import { describePlanChanges, isPendingStatus } from "../../../model/plans.js";
import { destroysImport } from "../../../model/review/explain.js";
import { printable } from "../../../model/text.js";
import { counted } from "../../../model/units.js";
import { type Plan, PlanStatus } from "../../../proto/gen/muster/v1/terraform_service_pb.js";
import { Action } from "../../components/action.js";
import { Field } from "../../components/form.js";
import { Notice } from "../../components/notice.js";
import { client } from "../../data/client.js";
import { ChangeHeading } from "./changes.js";

export const PARTIAL_PLAN_NOTICE =
  "This plan is partial: it leaves out some of the configuration, where changes may be pending.";

const MAX_CHANGES_IN_DIALOG = 100;

interface PlanActionsProps {
  plan: Plan;
  mayApply: boolean;
  mayOverride: boolean;
}

export function PlanActions({ plan, mayApply, mayOverride }: PlanActionsProps) {
  const { id, workspace, status, summary } = plan;
  if (!isPendingStatus(status) && status !== PlanStatus.STALE) return null;
  const isOffered = mayApply && summary?.hasChanges && !plan.needsOtherApprover;
  // There is no idempotency key. A plan is applied only once anyway, and after a cancel a key would return the canceled
  // apply.
  const submitApply = (overridePolicy?: string) =>
    client.jobs.submitJobs({ jobs: [{ kind: { case: "terraform", value: { planId: id, overridePolicy } } }] });
  return (
    <>
      <Action
        label="Discard"
        icon={Trash2}
        confirmation={{
          title: "Discard this plan?",
          body: <p>It can then never be applied, and its files are deleted. Nothing changes in {workspace}.</p>,
          verb: "Discard the plan",
          isDangerous: true,
          run: () => client.terraform.discardPlan({ id }),
        }}
      />
      {isOffered && status === PlanStatus.BLOCKED && mayOverride && (
        <Action
          label="Override and apply"
          icon={ShieldOff}
          confirmation={{
            title: `Override policies, and apply to ${workspace}?`,
            body: (
              <>
                <Notice tone="bad">{printable(plan.reason)}</Notice>
                <Consequences plan={plan} />
                <Field
                  label="Reason"
                  name="reason"
                  hint="It is shown on the plan, and kept in the audit trail."
                  required
                />
              </>
            ),
            verb: "Override and apply",
            isDangerous: true,
            run: (form) => submitApply(String(form.get("reason"))),
          }}
        />
      )}
      {isOffered && status === PlanStatus.READY && (
        <Action
          label="Apply"
          icon={Check}
          primary
          confirmation={{
            title: `Apply this plan to ${workspace}?`,
            body: <Consequences plan={plan} />,
            verb: "Apply the plan",
            isDangerous: Boolean(summary?.destroy),
            run: () => submitApply(),
          }}
        />
      )}
    </>
  );
}

/** Shows the plan's counts, and lists the changes that are hardest to undo. */
function Consequences({ plan }: { plan: Plan }) {
  const { changes = [], failedChecks = 0 } = plan.summary ?? {};
  const notable = changes
    .filter(
      ({ action, importId, previousAddress }) =>
        !["create", "update", "read"].includes(action) || importId !== undefined || previousAddress,
    )
    .sort((a, b) => rankByRisk(b) - rankByRisk(a));
  return (
    <>
      <p>
        <strong>{printable(describePlanChanges(plan))}.</strong> Exactly this plan is applied, and you are recorded as
        its approver.
      </p>
      {failedChecks > 0 && <Notice tone="warn">{counted(failedChecks, "check")} failed.</Notice>}
      {notable.length > 0 && (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: a list that scrolls must be reachable by keyboard.
        <ul class="changes brief" tabIndex={0} aria-label="Changes to check">
          {notable.slice(0, MAX_CHANGES_IN_DIALOG).map((change, index) => (
            <li key={index} class="change">
              <ChangeHeading change={change} />
            </li>
          ))}
          {notable.length > MAX_CHANGES_IN_DIALOG && <li class="change muted">The page lists the rest.</li>}
        </ul>
      )}
    </>
  );
}

function rankByRisk(change: Parameters<typeof destroysImport>[0]): number {
  if (destroysImport(change)) return 2;
  return change.action === "delete" || change.action === "replace" ? 1 : 0;
}

export function awaitsApply({ status, summary }: Plan): boolean {
  return status === PlanStatus.READY && Boolean(summary?.hasChanges);
}

export function isPartial({ summary, options }: Plan): boolean {
  return summary?.partial ?? Boolean(options?.targets.length);
}
