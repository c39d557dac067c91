import type { HandlerContext, ServiceImpl } from "@connectrpc/connect";
import { refusal } from "../../../model/refusal.js";
import type { TerraformService } from "../../../proto/gen/muster/v1/terraform_service_pb.js";
import type { Context } from "../../core/state/context.js";
import { getPlanWithMessages } from "../../features/policies/results.js";
import { findRefusedTicks } from "../../features/schedules/workspaces.js";
import { discardPlan, listPlans, readPlan, savePlan } from "../../features/terraform/plans/plans.js";
import { writePart } from "../../features/terraform/sealed/files.js";
import { getOutputs } from "../../features/terraform/state/outputs.js";
import { recoverState } from "../../features/terraform/state/recovery.js";
import { listStates, pushState, readState, saveAppliedState } from "../../features/terraform/state/states.js";
import {
  deleteWorkspace,
  listDeletedWorkspaces,
  undeleteWorkspace,
} from "../../features/terraform/workspaces/deleted-workspaces.js";
import { lockWorkspace, unlockWorkspace } from "../../features/terraform/workspaces/locks.js";
import * as workspaces from "../../features/terraform/workspaces/workspaces.js";
import { getCaller } from "./authenticator.js";

export function createTerraformService(context: Context): ServiceImpl<typeof TerraformService> {
  const user = (call: HandlerContext) => getCaller(call, "user");
  const either = (call: HandlerContext) => getCaller(call, "user", "job");
  return {
    createWorkspace: async (request, call) => ({
      workspace: await workspaces.createWorkspace(context, user(call), request),
    }),
    updateWorkspace: async (request, call) => ({
      workspace: await workspaces.updateWorkspace(context, user(call), request),
    }),
    async getWorkspace({ name }, call) {
      const workspace = await workspaces.getWorkspace(context, user(call), name);
      return { workspace: { ...workspace, refusedTicks: await findRefusedTicks(context.db, user(call), name) } };
    },
    listWorkspaces: async (_request, call) => ({ workspaces: await workspaces.listWorkspaces(context, user(call)) }),
    deleteWorkspace: (request, call) => deleteWorkspace(context, user(call), request).then(() => ({})),
    listDeletedWorkspaces: async (_request, call) => ({ workspaces: await listDeletedWorkspaces(context, user(call)) }),
    undeleteWorkspace: async (request, call) => ({ workspace: await undeleteWorkspace(context, user(call), request) }),
    lockWorkspace: async (request, call) => ({ lock: await lockWorkspace(context, user(call), request) }),
    unlockWorkspace: async (request, call) => ({ lock: await unlockWorkspace(context, user(call), request) }),
    async planBranch({ workspace }, call) {
      const { planBranch } = await import("../../features/repo-plans/branch.js");
      return { job: await planBranch(context, user(call), workspace) };
    },
    getPlan: async ({ id }, call) => ({ plan: await getPlanWithMessages(context, user(call), id) }),
    listPlans: (request, call) => listPlans(context, user(call), request),
    discardPlan: async ({ id }, call) => ({ plan: await discardPlan(context, user(call), id) }),
    readPlan: (request, call) => readPlan(context, either(call), request),
    listStates: (request, call) => listStates(context, user(call), request),
    readState: (request, call) => readState(context, either(call), request),
    getOutputs: async ({ workspace }, call) => ({ outputs: await getOutputs(context, user(call), workspace) }),
    writePart: (request, call) => writePart(context, getCaller(call, "user", "job", "agent"), request).then(() => ({})),
    savePlan: (request, call) => savePlan(context, getCaller(call, "job"), request).then(() => ({})),
    recoverState: (request, call) => recoverState(context, getCaller(call, "agent"), request),
    async saveState({ workspace, file, force, errored, replacesVersion }, call) {
      if (!file) throw refusal("invalid", "a state needs a file");
      const caller = either(call);
      if (caller.kind === "job") return { state: await saveAppliedState(context, caller, file, errored) };
      return { state: await pushState(context, caller, { workspace, force, replacesVersion }, file) };
    },
  };
}
