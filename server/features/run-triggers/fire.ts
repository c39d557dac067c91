// Submits the plans that applies have set off. An apply's end makes a trigger due, and the transaction that stores the
// plan makes it seen, so a crash or a second replica can neither lose a plan nor repeat one.
import { setTimeout } from "node:timers/promises";
import { create } from "@bufbuild/protobuf";
import { getErrorMessage } from "../../../model/errors.js";
import { refusal, refusalOf } from "../../../model/refusal.js";
import { JobSpecSchema, Terraform_PlanOptionsSchema } from "../../../proto/gen/muster/v1/job_pb.js";
import type { User } from "../../base/access/callers.js";
import { lockToken } from "../../base/access/store.js";
import { lacksKey } from "../../base/secrets/binding.js";
import type { Context } from "../../core/state/context.js";
import { storeJobs } from "../../core/submit/store-jobs.js";
import { validateJobs } from "../../core/submit/validate.js";
import { only, type Transaction } from "../../platform/db/database.js";
import type { SubmitPlan } from "../terraform/extensions/extension.js";
import { findLastApplied } from "../terraform/plans/drift.js";
import { readSettingsOutline } from "../terraform/sealed/messages.js";
import { isApplying } from "../terraform/store/queue-store.js";
import { selectWorkspace, type WorkspaceRow } from "../terraform/store/workspace-store.js";
import { findAncestors } from "./graph.js";
import { toOwner } from "./owner.js";
import * as store from "./store.js";

const RETRY_MS = 10_000;
const MAX_PASS_MS = 1000;

/** The workspaces whose plans each replica is submitting. */
const underWay = new WeakMap<Context, Set<string>>();

/** Returns whether more plans may be due. */
export async function fireDueTriggers(context: Context, maxPassMs = MAX_PASS_MS): Promise<boolean> {
  const { db, settings } = context;
  const all = await store.selectTriggerStatuses(db);
  if (all.length === 0 || (await lacksKey(db, settings))) return false;
  const submitting = underWay.get(context) ?? new Set();
  underWay.set(context, submitting);
  const started = performance.now();
  for (const workspace of new Set(all.map((trigger) => trigger.workspace))) {
    // One plan serves all the applies that a workspace has been waiting with.
    const due = all.filter((trigger) => trigger.workspace === workspace && trigger.isDue);
    const first = due.find(({ isPostponed }) => !isPostponed);
    if (!first || submitting.has(workspace)) continue;
    const wait = explainWait(all, first);
    if (first.hasUnstartedPlan) await store.markSeenIfUnchanged(db, due);
    else if (wait) await recordWait(context, due, wait);
    else {
      submitting.add(workspace);
      const submission = submitPlan(context, first, due)
        .catch((error) => recordFailure(context, first, error))
        .catch((error) => context.log.warn(`workspace ${workspace} was not planned: ${getErrorMessage(error)}`))
        .finally(() => submitting.delete(workspace));
      // A configuration that is slow to fetch holds up no other workspace, and does not make the loop count as stalled.
      await Promise.race([submission, setTimeout(maxPassMs, undefined, { ref: false })]);
      if (performance.now() - started > maxPassMs) return true;
    }
  }
  return false;
}

/**
 * A workspace waits for each one above it that is about to change, so that the foot of a diamond is planned once. It
 * waits for no person, and so for no plan that needs approval and no workspace that is locked by hand.
 */
function explainWait(all: store.TriggerStatus[], own: store.TriggerStatus): string | undefined {
  if (own.isFrozen) return "it waits until the workspace is unlocked";
  if (own.isApplying) return "it waits for the workspace's own apply";
  const ancestors = findAncestors(all, own.workspace);
  const isChanging = all.some(
    ({ workspace, upstream, isDue, isFrozen, retryAt, isUpstreamApplying }) =>
      (ancestors.has(upstream) && isUpstreamApplying) || (ancestors.has(workspace) && isDue && !isFrozen && !retryAt),
  );
  return isChanging ? "it waits for a run in a workspace that it comes after" : undefined;
}

async function recordWait({ db }: Context, due: store.TriggerStatus[], reason: string): Promise<void> {
  const changed = due.filter((trigger) => !trigger.isPostponed && trigger.reason !== reason);
  for (const trigger of changed) await store.storeReasonIfUnchanged(db, trigger, reason);
}

async function submitPlan(context: Context, cause: store.TriggerRow, due: store.TriggerRow[]): Promise<void> {
  const read = await selectWorkspace(context.db, cause.workspace);
  if (!read) return;
  const submitLatest = await prepareLatest(context, read);
  await context.db.transaction(async (tx) => {
    const token = await lockToken(tx, cause.tokenId, "share");
    const workspace = await selectWorkspace(tx, cause.workspace, "lock");
    if (workspace?.revision !== read.revision || workspace.lockedAt || (await isApplying(tx, workspace.name))) return;
    const isFirst = await store.markSeenIfUnchanged(tx, due);
    if (!isFirst) return;
    const owner = toOwner(token, cause, workspace);
    if (!owner)
      throw refusal(
        "forbidden",
        `${token?.person?.name ?? token?.name}, who linked the two, no longer has the rights for that`,
      );
    if (submitLatest) store.storePlanCause(tx, await submitLatest(tx), cause, null);
    else store.storePlanCause(tx, await submitLastApplied(context, tx, owner, workspace), cause, workspace.driftSpecId);
  });
}

async function prepareLatest(context: Context, workspace: WorkspaceRow): Promise<SubmitPlan | undefined> {
  for (const extension of context.workspaceExtensions) {
    const submit = await extension.preparePlan?.(context, workspace);
    if (submit) return submit;
  }
  return undefined;
}

async function submitLastApplied(context: Context, tx: Transaction, owner: User, workspace: WorkspaceRow) {
  const none = { inputs: [], options: create(Terraform_PlanOptionsSchema) };
  const { inputs, options, wasTargeted } = await findLastApplied(context, tx, workspace, none, "plan");
  const { autoApply } = readSettingsOutline(workspace.settings);
  const doubt = explainDoubt(workspace, wasTargeted);
  const value = { workspace: workspace.name, options, autoApply: autoApply && !doubt };
  const { jobs } = await validateJobs([create(JobSpecSchema, { inputs, kind: { case: "terraform", value } })]);
  const { id } = only(await storeJobs(context, tx, owner, jobs));
  if (autoApply && doubt) store.storeAutoApplyRefusal(tx, id, doubt);
  return id;
}

/** Explains why the last applied configuration may hold changes that nobody has meant to make. */
function explainDoubt({ stateVersion, driftStateVersion }: WorkspaceRow, wasTargeted = false): string | undefined {
  if (wasTargeted) return "the last apply had --target, and this plan is of its whole configuration";
  return stateVersion === driftStateVersion ? undefined : "a state has been pushed since the last apply";
}

async function recordFailure({ db, log }: Context, trigger: store.TriggerRow, error: unknown): Promise<void> {
  const { workspace, upstream } = trigger;
  const message = getErrorMessage(error);
  const takeOver = `take the link over with: muster tf workspace set ${workspace} --after ${upstream}`;
  const refused = refusalOf(error) === "forbidden" ? `${message}; ${takeOver}` : message;
  const reason = refusalOf(error) ? refused : "the server failed at it, and tries again; see the server's log";
  const isRepeat = reason === trigger.reason;
  if (!isRepeat) log.warn(`workspace ${workspace} was not planned after ${upstream}: ${message}`);
  // A first failure may be a lost race, so it is tried again at once, and the workspaces below go on waiting for it.
  await store.storeReasonIfUnchanged(db, trigger, reason, isRepeat ? RETRY_MS : undefined);
}
