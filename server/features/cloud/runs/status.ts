// A run is a plan with its apply. This says where one is, in the protocol's words.
import { isPendingStatus } from "../../../../model/plans.js";
import { PlanStatus } from "../../../../proto/gen/muster/v1/terraform_service_pb.js";
import { getPlanStatus } from "../../terraform/describe/plan.js";
import { readSummaryOutline } from "../../terraform/sealed/messages.js";
import type { PlanRow } from "../../terraform/store/plan-store.js";

export type Phase = "plan" | "apply";
type PhaseStatus = "pending" | "queued" | "running" | "finished" | "errored" | "canceled" | "unreachable";

export interface RunStatus extends Record<Phase, PhaseStatus> {
  /** The engines exit with a failure only for `errored` and `canceled`. */
  run: string;
  hasChanges: boolean;
  isConfirmable: boolean;
  isCancelable: boolean;
  isDiscardable: boolean;
}

export function getRunStatus(row: PlanRow): RunStatus {
  const { status } = getPlanStatus(row);
  const hasChanges = row.summary !== null && readSummaryOutline(row.summary).hasChanges;
  const [run, plan, apply] = translate(row, status, hasChanges);
  // An engine that finds its new plan unconfirmable exits with 0, and follows nothing. So whatever someone else does to the
  // plan in its first seconds, the engine still asks, and learns the outcome from its own answer.
  const isAboutToAsk = row.forApply && row.hasJustEnded;
  return {
    run,
    plan,
    apply,
    hasChanges,
    // At its prompt, an engine takes a run that is no longer confirmable to have been approved elsewhere. So a plan that
    // goes stale there stays confirmable, and the answer "yes" is refused with the reason.
    isConfirmable: hasChanges && (run === "planned" || isPendingStatus(status) || isAboutToAsk),
    isCancelable:
      status === PlanStatus.PLANNING || status === PlanStatus.APPLYING || (run === "planned" && row.forApply),
    isDiscardable: isPendingStatus(status) || status === PlanStatus.STALE,
  };
}

export function hasEnded(status: PhaseStatus): boolean {
  return !["pending", "queued", "running"].includes(status);
}

function translate(row: PlanRow, status: PlanStatus, hasChanges: boolean): [string, PhaseStatus, PhaseStatus] {
  switch (status) {
    case PlanStatus.PLANNING:
      return row.state === "running" ? ["planning", "running", "pending"] : ["plan_queued", "queued", "pending"];
    case PlanStatus.CANCELED:
      return ["canceled", "canceled", "unreachable"];
    case PlanStatus.APPLYING:
      return row.applyState === "running"
        ? ["applying", "finished", "running"]
        : ["apply_queued", "finished", "queued"];
    case PlanStatus.APPLIED:
      return ["applied", "finished", "finished"];
    case PlanStatus.APPLY_FAILED:
      return ["errored", "finished", "errored"];
    case PlanStatus.APPLY_CANCELED:
      return ["canceled", "finished", "canceled"];
    case PlanStatus.PROPOSED:
      return ["planned_and_finished", "finished", "unreachable"];
    case PlanStatus.CHECKING:
    case PlanStatus.BLOCKED:
    case PlanStatus.READY:
    case PlanStatus.STALE:
    case PlanStatus.DISCARDED:
      return translateUnapplied(row, status, hasChanges);
    default:
      return ["errored", "errored", "unreachable"];
  }
}

function translateUnapplied(row: PlanRow, status: PlanStatus, hasChanges: boolean): [string, PhaseStatus, PhaseStatus] {
  if (!hasChanges) return ["planned_and_finished", "finished", "unreachable"];
  const hasApplyFailed = row.lastApplyId !== null || row.autoApplyRefusal !== null;
  const mayGoOn = status === PlanStatus.READY || status === PlanStatus.CHECKING;
  if (hasApplyFailed || (row.autoApply && !mayGoOn)) return ["errored", "finished", "errored"];
  const awaitsAnswer = isPendingStatus(status) || (status === PlanStatus.STALE && row.forApply);
  return awaitsAnswer ? ["planned", "finished", "pending"] : ["discarded", "finished", "unreachable"];
}
