// A run is a plan with its apply, and all three are known by the plan's ID.
import { create } from "@bufbuild/protobuf";
import { refusal } from "../../../../model/refusal.js";
import { SubmitJobsRequestSchema } from "../../../../proto/gen/muster/v1/job_service_pb.js";
import {
  type PlanFile,
  PlanStatus,
  ReadPlanRequestSchema,
} from "../../../../proto/gen/muster/v1/terraform_service_pb.js";
import { requireRole } from "../../../base/access/rights.js";
import { cancelJobs } from "../../../core/submit/cancel.js";
import { submitJobs } from "../../../core/submit/submit.js";
import { only } from "../../../platform/db/database.js";
import { getPlanStatus, isOwnPlan } from "../../terraform/describe/plan.js";
import { buildApplySpec } from "../../terraform/plans/auto-apply.js";
import { discardPlan, findPlan, getPlanPlace, readPlan } from "../../terraform/plans/plans.js";
import { readSettingsOutline, readSummaryOutline } from "../../terraform/sealed/messages.js";
import { clearAutoApplyIfDue } from "../../terraform/store/auto-apply-store.js";
import type { PlanRow } from "../../terraform/store/plan-store.js";
import { type Answer, type Call, getUser } from "../protocol/call.js";
import { linkTo, type Resource, toAnswer, toListAnswer } from "../protocol/documents.js";
import { type Fields, readDocument } from "../protocol/requests.js";
import { findByName, toWorkspaceId, toWorkspaceResource } from "../workspaces/resource.js";
import { findConfiguration } from "./configurations.js";
import { buildLogUrl } from "./logs.js";
import { linkToPolicyChecks } from "./policy-checks.js";
import { getRunStatus, type Phase } from "./status.js";

const ACCEPTED: Answer = { status: 202 };
/** The engines refuse a saved plan whose run has another kind of ID. */
const RUN_PREFIX = "run-";
const OPTIONS = [
  "auto-apply",
  "is-destroy",
  "message",
  "plan-only",
  "refresh",
  "refresh-only",
  "replace-addrs",
  "save-plan",
  "target-addrs",
  "variables",
];

export async function createRun(call: Call): Promise<Answer> {
  const { context, program, serverUrl } = call;
  const data = (await readDocument(call)).at("data");
  const attributes = data.at("attributes");
  attributes.refuseOthers("a run", OPTIONS);
  const { id, workspace, digest, speculative } = await findRunConfiguration(call, data.at("relationships"));
  const { pool, settings } = await findByName(call, workspace);
  const variables = Object.fromEntries(
    attributes.objects("variables").map((variable) => [variable.text("key") ?? "", variable.text("value") ?? ""]),
  );
  const options = {
    directory: readSettingsOutline(settings).workingDirectory,
    variables,
    hclVariables: Object.keys(variables),
    destroy: attributes.flag("is-destroy"),
    refreshOnly: attributes.flag("refresh-only"),
    skipRefresh: attributes.flag("refresh") === false,
    targets: attributes.texts("target-addrs"),
    replace: attributes.texts("replace-addrs"),
    cloudHostname: new URL(serverUrl).host,
    callerEngine: program?.engine,
    callerVersion: program?.version,
  };
  const forApply = !speculative && !attributes.flag("plan-only") && !attributes.flag("save-plan");
  const value = { workspace, options, forApply, autoApply: forApply && attributes.flag("auto-apply") };
  const { jobs } = await call.validate(SubmitJobsRequestSchema, {
    jobs: [{ pool, inputs: [digest], kind: { case: "terraform", value } }],
  });
  // The engines repeat a request whose answer was lost, which must not make a second run.
  const job = only(await submitJobs(context, getUser(call), jobs, id));
  return { ...(await describeRun(call, await findPlan(context.db, getUser(call), job.id))), status: 201 };
}

export async function showRun(call: Call): Promise<Answer> {
  return describeRun(call, await findRun(call));
}

/** The engines read these only for warnings about policies. */
export async function listRunEvents(call: Call): Promise<Answer> {
  await findRun(call);
  return toListAnswer(call, []);
}

export async function showPhase(call: Call, phase: Phase): Promise<Answer> {
  const plan = await findRun(call);
  const resource = toPhaseResource(plan, phase);
  resource.attributes["log-read-url"] = await buildLogUrl(call, plan, phase);
  return toAnswer(resource);
}

export async function downloadPlanFile(call: Call, file: PlanFile): Promise<Answer> {
  const parts = readPlan(call.context, call.caller, create(ReadPlanRequestSchema, { id: call.params.id, file }));
  // The first part is read before the headers are sent, so that a refusal still gets its status.
  const first = await parts.next();
  async function* content() {
    for (let part = first; !part.done; part = await parts.next()) if (part.value.data) yield part.value.data;
  }
  return { file: { type: "application/json", size: Number(first.value?.size), content: content() } };
}

export async function applyRun(call: Call): Promise<Answer> {
  const { id } = await findRun(call);
  await submitJobs(call.context, getUser(call), [buildApplySpec(id)], "").catch(async (error) => {
    // The engine repeats a request whose answer was lost, and someone else may have approved first. It is then to follow
    // the apply that there is.
    if (!(await findRun(call)).applyId) throw error;
  });
  return ACCEPTED;
}

export async function discardRun(call: Call): Promise<Answer> {
  await discardPlan(call.context, getUser(call), toPlanId(call.params.id));
  return ACCEPTED;
}

export async function cancelRun(call: Call): Promise<Answer> {
  const { context } = call;
  const user = getUser(call);
  const found = await findRun(call);
  if (!isOwnPlan(user, found)) requireRole(user, "operator", getPlanPlace(found), "canceling another's plan");
  // The server may be about to apply the plan. Once that is ruled out, the plan is read again to see what is left to stop.
  await clearAutoApplyIfDue(context.db, found.id, `it was canceled by ${user.name}`);
  const plan = await findRun(call);
  const { status, reason } = getPlanStatus(plan);
  if (status === PlanStatus.PLANNING || status === PlanStatus.APPLYING)
    await cancelJobs(context, user, [plan.applyId ?? plan.id], false);
  else if (getRunStatus(plan).isDiscardable) await discardPlan(context, user, plan.id);
  else throw refusal("wrong_state", `plan ${plan.id} cannot be canceled: ${reason}`);
  if (!call.program) return ACCEPTED;
  // An engine whose cancel is accepted exits with 0, as if it had done what was asked. Only an error makes it fail.
  const outcome = plan.applyId ? "its apply stops once what is in flight is done" : "nothing is applied";
  throw refusal("wrong_state", `Muster has canceled the run, and ${outcome}; see: muster tf show ${plan.id}`);
}

export function toPlanId(id = ""): string {
  return id.startsWith(RUN_PREFIX) ? id.slice(RUN_PREFIX.length) : id;
}

function findRun(call: Call): Promise<PlanRow> {
  return findPlan(call.context.db, getUser(call), toPlanId(call.params.id));
}

async function findRunConfiguration(call: Call, relationships: Fields) {
  const id = relationships.at("configuration-version", "data").text("id");
  if (!id) throw refusal("invalid", "a run needs a configuration version");
  const { workspace, digest, speculative } = await findConfiguration(call, id);
  if (relationships.at("workspace", "data").text("id") !== toWorkspaceId(workspace))
    throw refusal("invalid", `configuration version ${id} is for workspace ${workspace}`);
  if (!digest) throw refusal("wrong_state", `configuration version ${id} has not been uploaded`);
  return { id, workspace, digest, speculative };
}

/** The workspace and the plan are always included, whatever the caller asks for. */
async function describeRun(call: Call, plan: PlanRow): Promise<Answer> {
  const { id } = plan;
  const { run, hasChanges, isConfirmable, isCancelable, isDiscardable } = getRunStatus(plan);
  const workspace = toWorkspaceResource(call, await findByName(call, plan.workspace));
  const data: Resource = {
    type: "runs",
    id: RUN_PREFIX + id,
    attributes: {
      status: run,
      "created-at": plan.createdAt,
      "has-changes": hasChanges,
      "is-destroy": plan.destroy,
      "refresh-only": plan.refreshOnly,
      "auto-apply": plan.autoApply,
      actions: { "is-confirmable": isConfirmable, "is-cancelable": isCancelable, "is-discardable": isDiscardable },
      // Told that it may not apply, the `remote` backend would discard a plan that someone else can still approve. It
      // learns that from the refusal instead.
      permissions: { "can-apply": true, "can-cancel": true, "can-discard": true },
    },
    relationships: {
      workspace: linkTo("workspaces", workspace.id),
      plan: linkTo("plans", id),
      apply: linkTo("applies", id),
      "policy-checks": linkToPolicyChecks(plan),
    },
  };
  return { document: { data, included: [workspace, toPhaseResource(plan, "plan")] } };
}

function toPhaseResource(plan: PlanRow, phase: Phase): Resource {
  const { id, summary } = plan;
  const status = getRunStatus(plan);
  if (phase === "apply") return { type: "applies", id, attributes: { status: status.apply } };
  const counts = summary && readSummaryOutline(summary);
  const attributes = {
    status: status.plan,
    "has-changes": status.hasChanges,
    "resource-additions": counts?.add,
    "resource-changes": counts?.change,
    "resource-destructions": counts?.destroy,
    "resource-imports": counts?.import,
  };
  return { type: "plans", id, attributes };
}
