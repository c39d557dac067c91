import { toPlanCounts } from "../../../../model/plans.js";
import { refusal } from "../../../../model/refusal.js";
import type { Place } from "../../../../model/rights.js";
import { redactJobSpec } from "../../../../model/spec/redaction.js";
import { isFinal } from "../../../../model/states.js";
import { quoted } from "../../../../model/text.js";
import {
  type ListPlansRequest,
  type Plan,
  PlanFile,
  type PlanSummary_Change,
  type ReadPlanRequest,
  type SavePlanRequest,
  type WrittenFile,
} from "../../../../proto/gen/muster/v1/terraform_service_pb.js";
import type { JobCaller, User } from "../../../base/access/callers.js";
import { requireFound, requireRole } from "../../../base/access/rights.js";
import { audit } from "../../../base/audit/audit.js";
import { createCipherSource } from "../../../base/secrets/cipher.js";
import type { Context } from "../../../core/state/context.js";
import { findSpecOutline } from "../../../core/state/specs.js";
import type { Queries, Transaction } from "../../../platform/db/database.js";
import { cutPage, DEFAULT_PAGE_SIZE } from "../../../platform/db/pages.js";
import { describePlan, getPlanStatus, isOwnPlan } from "../describe/plan.js";
import { streamFile, withUploadedFile } from "../sealed/files.js";
import { openSummary, sealSummary } from "../sealed/messages.js";
import { markFileInUse } from "../store/file-store.js";
import {
  markPlanDiscarded,
  type PlanRow,
  selectPlan,
  selectPlanPage,
  storePlanIfRunning,
} from "../store/plan-store.js";
import { hasOverlappedApply } from "../store/queue-store.js";
import { findWorkspace } from "../workspaces/workspaces.js";

const MAX_CHANGES_PER_EVENT = 100;

export async function findPlan(db: Queries, user: User, id: string): Promise<PlanRow> {
  const notFound = () =>
    refusal("not_found", `there is no plan ${quoted(id)}; see: muster tf history --workspace NAME`);
  return requireFound(user, await selectPlan(db, id), getPlanPlace, notFound);
}

/** A plan goes by the pool that its workspace is in now. */
export function getPlanPlace({ workspacePool, workspace }: PlanRow): Place {
  return { pool: workspacePool, workspace };
}

/** Locks a plan's workspace and then reads the plan, so that nobody can apply or discard it meanwhile. */
export async function lockPlan(tx: Transaction, user: User, id: string) {
  const workspace = await findWorkspace(tx, user, (await findPlan(tx, user, id)).workspace, "lock");
  return { workspace, plan: await findPlan(tx, user, id) };
}

export async function getPlan(context: Context, user: User, id: string): Promise<Plan> {
  return describeWithChanges(context, context.db, user, await findPlan(context.db, user, id));
}

async function describeWithChanges(context: Context, db: Queries, user: User, row: PlanRow): Promise<Plan> {
  const summary = row.summary ? await openSummary(createCipherSource(context, db), row.id, row.summary) : undefined;
  const { kind } = redactJobSpec(await findSpecOutline(db, row.id));
  return { ...describePlan(user, row), summary, options: kind.case === "terraform" ? kind.value.options : undefined };
}

/**
 * Lists what a plan imports, moves and forgets, for its webhook event. `id` may be the plan's or its apply's. The
 * result is empty once retention has deleted the plan.
 */
export async function listAddressChanges(context: Context, id: string) {
  const plan = await selectPlan(context.db, id);
  if (!plan?.summary) return {};
  const { changes } = await openSummary(createCipherSource(context, context.db), plan.id, plan.summary);
  const pick = (isWanted: (change: PlanSummary_Change) => boolean) =>
    changes.filter(isWanted).slice(0, MAX_CHANGES_PER_EVENT);
  return {
    imports: pick(({ importId }) => importId !== undefined).map(({ address, action, importId }) => ({
      address,
      action,
      id: importId,
    })),
    moves: pick(({ previousAddress }) => previousAddress !== "").map(({ address, previousAddress }) => ({
      address,
      previousAddress,
    })),
    forgets: pick(({ action }) => action.includes("forget")).map(({ address }) => ({ address })),
  };
}

export async function listPlans({ db }: Context, user: User, request: ListPlansRequest) {
  const { workspace, pending, pageSize, pageToken } = request;
  if (workspace) await findWorkspace(db, user, workspace);
  const size = pageSize || DEFAULT_PAGE_SIZE;
  const beforeSeq = Number(pageToken || Number.MAX_SAFE_INTEGER);
  const rows = await selectPlanPage(db, user, { workspace, pending, beforeSeq }, size + 1);
  const { items, nextPageToken } = cutPage(rows, size, ({ seq }) => seq);
  return { plans: items.map((row) => describePlan(user, row)), nextPageToken };
}

export function discardPlan(context: Context, user: User, id: string): Promise<Plan> {
  return context.db.transaction(async (tx) => {
    const { plan } = await lockPlan(tx, user, id);
    if (!isOwnPlan(user, plan)) requireRole(user, "operator", getPlanPlace(plan), "discarding another's plan");
    if (plan.applyId)
      throw refusal("wrong_state", `plan ${plan.id} cannot be discarded: ${getPlanStatus(plan).reason}`);
    if (!isFinal(plan.state))
      throw refusal("wrong_state", `plan ${plan.id} is not made yet; run: muster job cancel ${plan.id}`);
    markPlanDiscarded(tx, plan.id, user.name);
    const detail = `in workspace ${plan.workspace}`;
    audit(tx, user, { action: "plan.discard", subject: plan.id, pool: plan.workspacePool, detail });
    return describeWithChanges(context, tx, user, await findPlan(tx, user, id));
  });
}

export async function* readPlan(context: Context, caller: User | JobCaller, { id, file, offset }: ReadPlanRequest) {
  const plan = caller.kind === "user" ? await findPlan(context.db, caller, id) : await selectPlan(context.db, id);
  if (!plan || (caller.kind === "job" && plan.applyId !== caller.jobId))
    throw refusal("forbidden", "a job reads only the plan that it applies");
  if (caller.kind === "user" && (file === PlanFile.BUNDLE || !isOwnPlan(caller, plan)))
    requireRole(caller, "operator", getPlanPlace(plan), "reading this file of the plan");
  if (plan.jsonFileId === null)
    throw refusal("not_found", `plan ${plan.id} has no files: ${getPlanStatus(plan).reason}`);
  const fileId = {
    [PlanFile.UNSPECIFIED]: null,
    [PlanFile.JSON]: plan.jsonFileId,
    [PlanFile.BUNDLE]: plan.bundleFileId,
    [PlanFile.REVIEW]: plan.reviewFileId,
    [PlanFile.REDACTED]: plan.redactedFileId,
  }[file];
  if (fileId === null) throw refusal("not_found", `plan ${plan.id} was saved without that file`);
  yield* streamFile(context, caller, fileId, offset);
}

export async function savePlan(context: Context, job: JobCaller, request: SavePlanRequest) {
  const { summary, json, bundle, review, redacted } = request;
  if (!summary || !json || !bundle) throw refusal("invalid", "a plan needs a summary and both files");
  if ((await selectPlan(context.db, job.jobId))?.id !== job.jobId)
    throw refusal("forbidden", "only a plan's job saves a plan");
  // A plan with changes would be refused as stale. This one would tell its submitter that all is as they asked.
  if (!summary.hasChanges && (await hasOverlappedApply(context.db, job.jobId)))
    throw refusal("wrong_state", "it found no changes, but another plan was being applied meanwhile; run it again");
  await withUploadedFiles(context, job, [json, bundle, review, redacted], (ids) =>
    context.db.transaction(async (tx) => {
      const [jsonFileId = null, bundleFileId = null, reviewFileId = null, redactedFileId = null] = ids;
      const saved = {
        summary: sealSummary(await createCipherSource(context, tx, "retry")(), job.jobId, summary),
        hasChanges: summary.hasChanges,
        tally: toPlanCounts(summary),
        jsonFileId,
        bundleFileId,
        reviewFileId,
        redactedFileId,
      };
      const isStored = await storePlanIfRunning(tx, job, saved);
      if (!isStored) throw refusal("wrong_state", "the attempt is no longer running");
      for (const id of ids) if (id !== null) await markFileInUse(tx, id);
    }),
  );
}

/** Passes the files' IDs to `use`, in order, with null for one that is missing. */
function withUploadedFiles(
  context: Context,
  job: JobCaller,
  files: (WrittenFile | undefined)[],
  use: (ids: (number | null)[]) => Promise<void>,
): Promise<void> {
  if (files.length === 0) return use([]);
  const [first, ...rest] = files;
  const withRest = (id: number | null) => withUploadedFiles(context, job, rest, (ids) => use([id, ...ids]));
  return first ? withUploadedFile(context, job, first, ({ id }) => withRest(id)) : withRest(null);
}
