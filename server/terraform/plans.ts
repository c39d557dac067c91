import { toBinary } from "@bufbuild/protobuf";
import { refusal } from "../../model/refusal.js";
import { isFinal } from "../../model/states.js";
import { quoted } from "../../model/text.js";
import {
  type ListPlansRequest,
  type Plan,
  PlanFile,
  PlanSummarySchema,
  type ReadPlanRequest,
  type SavePlanRequest,
} from "../../proto/gen/muster/v1/terraform_service_pb.js";
import { type JobCaller, reaches, requireRole, type User } from "../access/callers.js";
import { audit } from "../audit/audit.js";
import type { Context } from "../context.js";
import type { Queries, Transaction } from "../db/database.js";
import { describePlan, describePlanBriefly, standingOf } from "./describe.js";
import { markInUse } from "./file-store.js";
import { sendFile, withFile } from "./files.js";
import { markDiscarded, type PlanRow, selectPlan, selectPlanPage, storePlanIfRunning } from "./plan-store.js";
import { findWorkspace } from "./workspaces.js";

const DEFAULT_PAGE_SIZE = 50;

async function findPlan(db: Queries, user: User, id: string): Promise<PlanRow> {
  const plan = await selectPlan(db, id);
  if (plan && reaches(user, plan.workspacePool)) return plan;
  throw refusal("not_found", `there is no plan ${quoted(id)}; see: muster tf history --workspace NAME`);
}

/** The lock on its workspace keeps it as it is read here. */
export async function lockPlan(tx: Transaction, user: User, id: string) {
  const workspace = await findWorkspace(tx, user, (await findPlan(tx, user, id)).workspace, "lock");
  return { workspace, plan: await findPlan(tx, user, id) };
}

export async function getPlan({ db }: Context, user: User, id: string): Promise<Plan> {
  return describePlan(user, await findPlan(db, user, id));
}

export async function listPlans({ db }: Context, user: User, { workspace, pageSize, pageToken }: ListPlansRequest) {
  await findWorkspace(db, user, workspace);
  const size = pageSize || DEFAULT_PAGE_SIZE;
  const rows = await selectPlanPage(db, workspace, Number(pageToken || Number.MAX_SAFE_INTEGER), size + 1);
  const plans = rows.slice(0, size).map((row) => describePlanBriefly(user, row));
  return { plans, nextPageToken: rows.length > size ? String(rows[size - 1]?.seq) : "" };
}

export function discardPlan({ db }: Context, user: User, id: string): Promise<Plan> {
  return db.transaction(async (tx) => {
    const { plan } = await lockPlan(tx, user, id);
    if (plan.tokenId !== user.token.id) requireRole(user, "operator", "discarding another's plan");
    if (plan.applyId) throw refusal("wrong_state", `plan ${plan.id} cannot be discarded: ${standingOf(plan).reason}`);
    if (!isFinal(plan.state))
      throw refusal("wrong_state", `plan ${plan.id} is not made yet; run: muster job cancel ${plan.id}`);
    markDiscarded(tx, plan.id, user.token.name);
    const detail = `in workspace ${plan.workspace}`;
    audit(tx, user, { action: "plan.discard", subject: plan.id, pool: plan.workspacePool, detail });
    return describePlan(user, await findPlan(tx, user, id));
  });
}

export async function* readPlan(context: Context, caller: User | JobCaller, { id, file, offset }: ReadPlanRequest) {
  const plan = caller.kind === "user" ? await findPlan(context.db, caller, id) : await selectPlan(context.db, id);
  if (!plan || (caller.kind === "job" && plan.applyId !== caller.jobId))
    throw refusal("forbidden", "a job reads only the plan that it applies");
  const isJson = file === PlanFile.JSON;
  if (caller.kind === "user" && !(isJson && plan.tokenId === caller.token.id))
    requireRole(caller, "operator", "reading this file of the plan");
  const fileId = isJson ? plan.jsonFileId : plan.bundleFileId;
  if (fileId === null) throw refusal("not_found", `plan ${plan.id} has no files: ${standingOf(plan).reason}`);
  yield* sendFile(context, fileId, offset);
}

export async function savePlan(context: Context, job: JobCaller, { summary, json, bundle }: SavePlanRequest) {
  if (!summary || !json || !bundle) throw refusal("invalid", "a plan needs a summary and both files");
  if ((await selectPlan(context.db, job.jobId))?.id !== job.jobId)
    throw refusal("forbidden", "only a plan's job saves a plan");
  await withFile(context, job, json, (jsonFile) =>
    withFile(context, job, bundle, (bundleFile) =>
      context.db.transaction(async (tx) => {
        const saved = {
          summary: toBinary(PlanSummarySchema, summary),
          hasChanges: summary.hasChanges,
          tally: { add: summary.add, change: summary.change, destroy: summary.destroy },
          jsonFileId: jsonFile.id,
          bundleFileId: bundleFile.id,
        };
        if (!(await storePlanIfRunning(tx, job, saved)))
          throw refusal("wrong_state", "the attempt is no longer running");
        for (const { id } of [jsonFile, bundleFile]) await markInUse(tx, id);
      }),
    ),
  );
}
