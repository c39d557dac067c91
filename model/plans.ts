import { Engine, type Terraform_PlanOptions, type Terraform_Source } from "../proto/gen/muster/v1/job_pb.js";
import {
  type Plan,
  type Plan_AbortedApply,
  PlanStatus,
  type PlanSummary,
  type Workspace,
} from "../proto/gen/muster/v1/terraform_service_pb.js";

/** The optional figures are missing from an event that Muster 0.1.0 recorded. */
export type PlanCounts = Pick<PlanSummary, "add" | "change" | "destroy"> &
  Partial<Pick<PlanSummary, (typeof RARER_COUNTS)[number] | "partial">>;

export const RARER_COUNTS = ["import", "move", "forget", "read", "invoke"] as const;

/** The figures of a summary, as a webhook's receiver gets them. */
export function toPlanCounts(summary: PlanSummary): Required<PlanCounts> {
  const { add, change, destroy, move, forget, read, invoke, partial = false } = summary;
  return { add, change, destroy, import: summary.import, move, forget, read, invoke, partial };
}

export function formatPlanCounts(tally: PlanCounts): string {
  const rarer = RARER_COUNTS.filter((verb) => tally[verb]).map((verb) => `, ${tally[verb]} to ${verb}`);
  const counts = `${tally.add} to add, ${tally.change} to change, ${tally.destroy} to destroy${rarer.join("")}`;
  return tally.partial ? `${counts} (a partial plan)` : counts;
}

/** Whether a plan is made and could yet be applied, though that may take a policy's verdict or an override. */
export function isPendingStatus(status: PlanStatus): boolean {
  return status === PlanStatus.READY || status === PlanStatus.CHECKING || status === PlanStatus.BLOCKED;
}

export function describePlanChanges({ summary }: Pick<Plan, "summary">): string {
  if (!summary) return "";
  if (!summary.hasChanges) return summary.partial ? "no changes in what it covers (a partial plan)" : "no changes";
  const touchesResources =
    summary.add + summary.change + summary.destroy > 0 || RARER_COUNTS.some((verb) => summary[verb]);
  return formatPlanCounts(summary) + (touchesResources ? "" : "; only outputs or the state change");
}

/** Only a complete, ordinary plan with no changes shows that its workspace is in sync. */
export function describeEmptyPlan({
  summary,
  destroy,
  refreshOnly,
}: Plan): "in sync" | "partial, no changes" | "nothing to destroy" | "no changes" {
  if (summary?.partial) return "partial, no changes";
  if (destroy) return "nothing to destroy";
  return summary?.partial === false && !refreshOnly ? "in sync" : "no changes";
}

/** Lists why drift may be going unreported: a tick made no plan, or its plan has changes and cannot be applied. */
export function listDriftProblems({ refusedTicks, latestPlan }: Workspace): string[] {
  const problems = refusedTicks.map(
    ({ schedule, reason }) => `schedule ${schedule} made no plan at its last tick: ${reason}`,
  );
  if (latestPlan?.schedule && latestPlan.status === PlanStatus.STALE && latestPlan.summary?.hasChanges)
    problems.push(`the plan of schedule ${latestPlan.schedule} has changes, but ${latestPlan.reason}`);
  return problems;
}

export function describeAbortedApply({ id, approvedBy, reason }: Omit<Plan_AbortedApply, "$typeName">): string {
  return `apply ${id}, approved by ${approvedBy}, never began, and nothing was changed: ${reason}`;
}

export function describePlanKind({ destroy, refreshOnly }: Plan): string {
  if (destroy) return "Destroy plan";
  return refreshOnly ? "Refresh-only plan" : "Plan";
}

/** Says who made the plan, and what set it off if they did not do it by hand. */
export function describePlanOrigin({ plannedBy, schedule, afterWorkspace, revision }: Plan): string {
  if (revision?.pullRequest && !afterWorkspace) return `${plannedBy}, for #${revision.pullRequest.number}`;
  if (schedule) return `${plannedBy}, through schedule ${schedule}`;
  return afterWorkspace ? `${plannedBy}, after ${afterWorkspace}` : plannedBy;
}

export function describeAutoApply({ settings }: Workspace): string {
  if (!settings?.autoApply) return "";
  return settings.requireApproval ? "On, but approval is required" : "On";
}

/** Lists the workspaces that have a change on their branch which no plan will apply, each with the remedy. */
export function listBehindNotices(workspaces: Workspace[]): string[] {
  const problem = "has a change on its branch whose plan has failed or gone stale";
  return workspaces
    .filter(({ behindBranch }) => behindBranch)
    .map(({ name }) => `workspace ${name} ${problem}; plan it again with: muster tf plan --from-repo -w ${name}`);
}

/** Lists the plans that a push or another workspace's apply has called for, and that the workspace lacks. */
export function listDuePlanNotices(workspace: Workspace): string[] {
  const due = workspace.duePlans
    .filter(({ reason }) => reason !== "")
    .map(({ upstream, reason }) => `an apply in workspace ${upstream} has set off a plan, but ${reason}`);
  return [...listBehindNotices([workspace]), ...due];
}

/** Names the program that asked for a plan through a `cloud` block or a `remote` backend, if one did. */
export function formatCaller({ callerEngine, callerVersion }: Terraform_PlanOptions): string {
  return callerEngine ? `${toEngineName(callerEngine)} ${callerVersion}`.trim() : "";
}

export function formatCommit({ commit, dirty }: Terraform_Source): string {
  return commit && commit.slice(0, 12) + (dirty ? ", with uncommitted changes" : "");
}

export function formatWorkspaceEngine({ settings }: Workspace): string {
  return `${toEngineName(settings?.engine?.engine)} ${settings?.engine?.version ?? ""}`.trim();
}

export function toEngineName(engine: Engine | undefined): string {
  return engine ? (Engine[engine]?.toLowerCase() ?? "unknown") : "any";
}
