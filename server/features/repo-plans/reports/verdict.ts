// What a plan comes to, in the terms of a commit status. No text here may hold a value or a resource's address.
import { describePlanChanges } from "../../../../model/plans.js";
import { isBlocking, isPending } from "../../../../model/policies.js";
import { counted } from "../../../../model/units.js";
import { type Plan, PlanStatus } from "../../../../proto/gen/muster/v1/terraform_service_pb.js";

export interface Verdict {
  state: "pending" | "success" | "failure" | "error";
  description: string;
  /** What can still change it: the server's own work, or only a person. Otherwise it is final. */
  awaits?: "server" | "person";
}

export type ReportedPlan = Pick<Plan, "status" | "summary" | "policies"> & {
  /** Why it is stale, or else why the server could not apply it. */
  obstacle: string | null;
  isSuperseded: boolean;
  isHeld: boolean;
  isOverridden: boolean;
};

export function judgePlan(plan: ReportedPlan): Verdict {
  const { status, obstacle, summary, policies, isSuperseded } = plan;
  const changes = describePlanChanges(plan);
  switch (status) {
    case PlanStatus.PLANNING:
      return { state: "pending", description: "Planning", awaits: "server" };
    case PlanStatus.FAILED:
      return { state: "failure", description: "The plan failed; its page has the engine's errors" };
    case PlanStatus.CANCELED:
      return { state: "error", description: isSuperseded ? "Superseded" : "The plan was canceled" };
    case PlanStatus.APPLYING:
      return { state: "pending", description: `Applying: ${changes}`, awaits: "server" };
    case PlanStatus.APPLIED:
      return {
        state: "success",
        description: `Applied${plan.isOverridden ? ", overriding a policy" : ""}: ${changes}`,
      };
    case PlanStatus.APPLY_FAILED:
      // The agent of a lost apply may yet report that it succeeded.
      return {
        state: "failure",
        description: "The apply did not succeed",
        awaits: isSuperseded ? undefined : "person",
      };
    case PlanStatus.APPLY_CANCELED:
      return { state: "error", description: "The apply was canceled, and may have made some of its changes" };
    case PlanStatus.DISCARDED:
      return { state: "error", description: "The plan was discarded" };
    case PlanStatus.STALE:
      if (summary?.hasChanges)
        return {
          state: "error",
          description: `Not applied, since ${obstacle}${isSuperseded ? "" : "; to plan again: muster tf plan --from-repo"}`,
        };
  }
  if (policies.some(isPending)) return { state: "pending", description: "Checking policies", awaits: "server" };
  const blocking = policies.filter(isBlocking).map(({ policy }) => policy);
  const awaits = status === PlanStatus.BLOCKED ? "person" : undefined;
  if (blocking.length > 0)
    return { state: "failure", description: `Blocked by policy ${blocking.join(", ")}: ${changes}`, awaits };
  if (status === PlanStatus.PROPOSED || !summary?.hasChanges)
    return { state: "success", description: `Planned: ${changes}` };
  if (obstacle) return { state: "error", description: `Not applied: ${obstacle}`, awaits: "person" };
  if (plan.isHeld)
    return { state: "pending", description: `Waits for earlier workspaces: ${changes}`, awaits: "person" };
  return { state: "pending", description: `Waits to be applied: ${changes}`, awaits: "person" };
}

export function judgeRefusal(problem: string): Verdict {
  return { state: "error", description: `Not planned: ${problem}` };
}

export interface WorkspaceVerdict extends Verdict {
  workspace: string;
  /** Of the dashboard's page that explains it. */
  path: string;
}

/** Sums up a pull request's plans in one status, which links to the first that has not passed. */
export function summarize(verdicts: WorkspaceVerdict[], isComplete: boolean): Verdict & { path: string } {
  const failed = verdicts.filter(({ state }) => state === "failure" || state === "error");
  const pending = verdicts.filter(({ state }) => state === "pending");
  const path = (failed[0] ?? pending[0] ?? verdicts[0])?.path ?? "workspaces";
  const is = (state: Verdict["state"], description: string) => ({ state, description, path });
  const all = counted(verdicts.length, "workspace");
  if (!isComplete) return is("pending", "A pull request of this commit has yet to be planned");
  if (verdicts.length === 0) return is("success", "No workspace is touched");
  const names = failed.map(({ workspace }) => workspace).join(", ");
  if (failed.length > 0) return is("failure", `${failed.length} of ${all} did not pass: ${names}`);
  return pending.length > 0 ? is("pending", `Planning ${all}`) : is("success", `Planned ${all}`);
}
