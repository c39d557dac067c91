// Finds and updates the schedules that plan a Terraform workspace.
import { create } from "@bufbuild/protobuf";
import { type JobSpec, Terraform_PlanOptionsSchema, TerraformSchema } from "../../../proto/gen/muster/v1/job_pb.js";
import {
  type Workspace_RefusedTick,
  Workspace_RefusedTickSchema,
} from "../../../proto/gen/muster/v1/terraform_service_pb.js";
import type { User } from "../../base/access/callers.js";
import { createCipherSource } from "../../base/secrets/cipher.js";
import type { Context } from "../../core/state/context.js";
import { openSpec, readSpecOutline, replaceSpec } from "../../core/state/specs.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { lockSchedule, selectSchedule, selectScheduleSpecs, selectSchedules, storeSchedulePools } from "./store.js";

export async function findRefusedTicks(db: Queries, user: User, workspace: string): Promise<Workspace_RefusedTick[]> {
  const ticks: Workspace_RefusedTick[] = [];
  for (const schedule of await selectSchedules(db, user)) {
    if (schedule.lastOutcome !== "refused" || schedule.nextTickAt === null) continue;
    const specs = (await selectScheduleSpecs(db, schedule)).map(readSpecOutline);
    if (specs.some((spec) => plansWorkspace(workspace, spec)))
      ticks.push(create(Workspace_RefusedTickSchema, { schedule: schedule.name, reason: schedule.lastReason }));
  }
  return ticks;
}

/** Moves a workspace's schedules to its new pool, because a schedule's pools decide who may see and manage it. */
export function moveSchedules(context: Context, tx: Transaction, workspace: string, pool: string): Promise<void> {
  // The schedule's uploaded files belong to the old pool, so they are dropped. No tick would plan them after a move anyway.
  return changePlans(context, tx, workspace, (spec) => ({ ...spec, pool, inputs: [] }));
}

/**
 * Drops the files and variables that a deleted workspace's schedules have, since a later workspace of the same name may
 * be another team's. No tick would plan them after an undelete anyway.
 */
export function emptySchedules(context: Context, tx: Transaction, workspace: string): Promise<void> {
  return changePlans(context, tx, workspace, (spec) => {
    const given = spec.kind.case === "terraform" ? spec.kind.value.options : undefined;
    const { destroy, targets, replace, refreshOnly, skipRefresh } = given ?? create(Terraform_PlanOptionsSchema);
    const options = { destroy, targets, replace, refreshOnly, skipRefresh };
    return { ...spec, inputs: [], kind: { case: "terraform", value: create(TerraformSchema, { workspace, options }) } };
  });
}

async function changePlans(context: Context, tx: Transaction, workspace: string, change: (spec: JobSpec) => JobSpec) {
  const getCipher = createCipherSource(context, tx);
  for (const listed of await selectSchedules(tx)) {
    const outlines = (await selectScheduleSpecs(tx, listed)).map(readSpecOutline);
    if (!outlines.some((spec) => plansWorkspace(workspace, spec))) continue;
    await lockSchedule(tx, listed.id);
    // Its jobs may have been replaced while this waited for the lock.
    const schedule = await selectSchedule(tx, listed.id);
    if (schedule?.id !== listed.id) continue;
    const pools = new Set<string>();
    for (const stored of await selectScheduleSpecs(tx, schedule)) {
      const spec = await openSpec(getCipher, stored);
      const changed = plansWorkspace(workspace, spec) ? change(spec) : spec;
      if (changed !== spec) await replaceSpec(context, tx, { id: stored.id, spec: changed });
      pools.add(changed.pool);
    }
    await storeSchedulePools(tx, schedule.id, [...pools].sort());
  }
}

function plansWorkspace(workspace: string, { kind }: JobSpec): boolean {
  return kind.case === "terraform" && kind.value.workspace === workspace;
}
