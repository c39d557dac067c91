import { create } from "@bufbuild/protobuf";
import { refusal } from "../../../../model/refusal.js";
import { type Terraform_PlanOptions, Terraform_PlanOptionsSchema } from "../../../../proto/gen/muster/v1/job_pb.js";
import type { Context } from "../../../core/state/context.js";
import { findSpec } from "../../../core/state/specs.js";
import type { Queries } from "../../../platform/db/database.js";
import type { WorkspaceRow } from "../store/workspace-store.js";

/** The uploaded files and the options that make up a plan's configuration. */
export interface PlanInputs {
  inputs: string[];
  options: Terraform_PlanOptions;
}

/**
 * Returns the workspace's last applied files and variables, or those of `scheduled` if nothing has ever been applied.
 * `purpose` completes the refusal "has no configuration to".
 */
export async function findLastApplied(
  context: Context,
  db: Queries,
  { name, driftSpecId, driftObstacle }: WorkspaceRow,
  scheduled: PlanInputs,
  purpose = "check for drift",
): Promise<PlanInputs & { wasTargeted?: boolean }> {
  const refuse = (why: string, remedy = "apply one, or plan one that has no changes") =>
    refusal("wrong_state", `workspace ${name} has no configuration to ${purpose}, as ${why}; ${remedy}`);
  if (driftObstacle) throw refuse(driftObstacle);
  if (!driftSpecId && scheduled.inputs.length === 0) throw refuse("nothing has been applied in it");
  if (!driftSpecId) return scheduled;

  const { inputs, kind } = await findSpec(context, db, driftSpecId);
  const applied = (kind.case === "terraform" && kind.value.options) || create(Terraform_PlanOptionsSchema);
  if (applied.destroy && applied.targets.length === 0) throw refuse("its last apply destroyed everything", "apply one");
  // These options narrowed one particular run and are not part of the configuration, so the schedule's values
  // replace them.
  const { destroy, targets, replace, refreshOnly, skipRefresh } = scheduled.options;
  return {
    inputs,
    options: { ...applied, destroy, targets, replace, refreshOnly, skipRefresh },
    wasTargeted: applied.targets.length > 0,
  };
}
