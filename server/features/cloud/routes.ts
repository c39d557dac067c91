// The part of HCP Terraform's API that `terraform` and `tofu` use, translated onto workspaces, plans and applies.
import { FileService } from "../../../proto/gen/muster/v1/file_service_pb.js";
import { JobService } from "../../../proto/gen/muster/v1/job_service_pb.js";
import { PlanFile, TerraformService } from "../../../proto/gen/muster/v1/terraform_service_pb.js";
import type { Route, TicketPurpose } from "./protocol/call.js";
import * as configurations from "./runs/configurations.js";
import { readRunLog } from "./runs/logs.js";
import { readPolicyOutput, showPolicyCheck } from "./runs/policy-checks.js";
import * as runs from "./runs/runs.js";
import { lockWorkspace, unlockWorkspace } from "./state/locks.js";
import * as uploads from "./state/uploads.js";
import * as states from "./state/versions.js";
import { listOutputs, showOutput } from "./workspaces/outputs.js";
import { listVariables } from "./workspaces/variables.js";
import * as workspaces from "./workspaces/workspaces.js";

const tf = TerraformService.method;
const jobs = JobService.method;
const files = FileService.method;

const ORGANIZATION = "/organizations/:organization";
const BY_ID = "/workspaces/:workspace";

export const CLOUD_ROUTES: Route[] = [
  forJobsToo(route("GET", `${ORGANIZATION}/entitlement-set`, tf.listWorkspaces, workspaces.readEntitlements)),
  route("GET", `${ORGANIZATION}/projects`, tf.listWorkspaces, workspaces.listProjects),
  route("GET", `${ORGANIZATION}/workspaces`, tf.listWorkspaces, workspaces.listWorkspaces),
  route("POST", `${ORGANIZATION}/workspaces`, tf.createWorkspace, workspaces.addWorkspace),
  ...[`${ORGANIZATION}/workspaces/:name`, BY_ID].flatMap((path) => [
    forJobsToo(route("GET", path, tf.getWorkspace, workspaces.showWorkspace)),
    route("PATCH", path, tf.updateWorkspace, workspaces.setWorkspace),
    route("DELETE", path, tf.deleteWorkspace, (call) => workspaces.removeWorkspace(call, true)),
    route("POST", `${path}/actions/safe-delete`, tf.deleteWorkspace, (call) => workspaces.removeWorkspace(call, false)),
  ]),
  route("GET", `${BY_ID}/tag-bindings`, tf.getWorkspace, workspaces.listTags),
  route("PATCH", `${BY_ID}/tag-bindings`, tf.updateWorkspace, workspaces.addTags),
  route("POST", `${BY_ID}/relationships/tags`, tf.updateWorkspace, workspaces.addTags),
  route("GET", `${BY_ID}/relationships/remote-state-consumers`, tf.getWorkspace, workspaces.listStateReaders),
  route("GET", `${BY_ID}/vars`, tf.getWorkspace, listVariables),
  route("GET", `${BY_ID}/all-vars`, tf.getWorkspace, listVariables),

  route("POST", `${BY_ID}/actions/lock`, tf.saveState, lockWorkspace),
  route("POST", `${BY_ID}/actions/unlock`, tf.saveState, (call) => unlockWorkspace(call, false)),
  route("POST", `${BY_ID}/actions/force-unlock`, tf.unlockWorkspace, (call) => unlockWorkspace(call, true)),
  forJobsToo(route("GET", `${BY_ID}/current-state-version`, tf.listStates, states.showCurrentState)),
  forJobsToo(route("GET", `${BY_ID}/states/:version`, tf.readState, states.downloadState)),
  forJobsToo(route("GET", `${BY_ID}/current-state-version-outputs`, tf.getOutputs, listOutputs)),
  forJobsToo(route("GET", "/state-version-outputs/*", tf.getOutputs, showOutput)),
  route("GET", "/stand-in-state", tf.listStates, states.downloadStandIn),
  route("GET", "/state-versions", tf.listStates, states.listStates),
  // This is a wildcard, because the ID may be longer than the router lets a parameter be.
  route("GET", "/state-versions/*", tf.listStates, states.showState),
  route("POST", `${BY_ID}/state-versions`, tf.saveState, uploads.announceState),
  signed("PUT", "state", tf.saveState, uploads.receiveState),
  signed("PUT", "json-state", tf.saveState, uploads.discardJsonState),

  route("POST", `${BY_ID}/configuration-versions`, files.startUpload, configurations.announceConfiguration),
  signed("PUT", "configuration", files.writeChunk, configurations.receiveConfiguration),
  route("GET", "/configuration-versions/:id", files.finishUpload, configurations.showConfiguration),
  route("POST", "/runs", jobs.submitJobs, runs.createRun),
  route("GET", "/runs/:id", tf.getPlan, runs.showRun),
  route("GET", "/runs/:id/run-events", tf.getPlan, runs.listRunEvents),
  route("POST", "/runs/:id/actions/apply", jobs.submitJobs, runs.applyRun),
  route("POST", "/runs/:id/actions/discard", tf.discardPlan, runs.discardRun),
  route("POST", "/runs/:id/actions/cancel", jobs.cancelJobs, runs.cancelRun),
  route("GET", "/policy-checks/:id", tf.getPlan, showPolicyCheck),
  route("GET", "/policy-checks/:id/output", tf.getPlan, readPolicyOutput),
  route("GET", "/plans/:id", jobs.readLogs, (call) => runs.showPhase(call, "plan")),
  route("GET", "/applies/:id", jobs.readLogs, (call) => runs.showPhase(call, "apply")),
  route("GET", "/plans/:id/json-output", tf.readPlan, (call) => runs.downloadPlanFile(call, PlanFile.JSON)),
  route("GET", "/plans/:id/json-output-redacted", tf.readPlan, (call) =>
    runs.downloadPlanFile(call, PlanFile.REDACTED),
  ),
  signed("GET", "log", jobs.readLogs, readRunLog),
];

function route(method: Route["method"], path: string, rpc: Route["rpc"], handle: Route["handle"]): Route {
  return { method, path, rpc, handle };
}

function forJobsToo(forUsers: Route): Route {
  return { ...forUsers, admitsJobs: true };
}

function signed(method: Route["method"], ticket: TicketPurpose, rpc: Route["rpc"], handle: Route["handle"]): Route {
  return { method, path: `/signed/${ticket}/*`, rpc, handle, ticket };
}
