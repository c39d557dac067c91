// Applies the plans whose submitters asked for that. The request is in the plan's row, so it outlasts its client and
// any replica can act on it.
import { create } from "@bufbuild/protobuf";
import { getErrorMessage } from "../../../../model/errors.js";
import { isRetryable, refusal } from "../../../../model/refusal.js";
import { type JobSpec, JobSpecSchema } from "../../../../proto/gen/muster/v1/job_pb.js";
import { JobService } from "../../../../proto/gen/muster/v1/job_service_pb.js";
import { toUser } from "../../../base/access/callers.js";
import { authorize } from "../../../base/access/permissions.js";
import { lockToken } from "../../../base/access/store.js";
import { lacksKey } from "../../../base/secrets/binding.js";
import type { Context } from "../../../core/state/context.js";
import { storeJobs } from "../../../core/submit/store-jobs.js";
import { validateJobs } from "../../../core/submit/validate.js";
import { clearAutoApplyIfDue, selectDuePlans } from "../store/auto-apply-store.js";
import { selectWorkspace } from "../store/workspace-store.js";

type DuePlan = Awaited<ReturnType<typeof selectDuePlans>>[number];

const PLANS_PER_PASS = 20;

/** Returns whether more plans may be due. */
export async function applyDuePlans(context: Context): Promise<boolean> {
  const { db, settings } = context;
  const due = await selectDuePlans(db, PLANS_PER_PASS);
  if (due.length === 0 || (await lacksKey(db, settings))) return false;
  for (const plan of due) {
    if (plan.state !== "succeeded" || !plan.hasChanges) await clearAutoApplyIfDue(db, plan.id, null);
    else
      await submitApply(context, plan).catch((error) => {
        if (isRetryable(error)) throw error;
        return clearAutoApplyIfDue(db, plan.id, getErrorMessage(error));
      });
  }
  return due.length === PLANS_PER_PASS;
}

export function buildApplySpec(planId: string): JobSpec {
  return create(JobSpecSchema, { kind: { case: "terraform", value: { planId } } });
}

async function submitApply(context: Context, { id, workspace, tokenId, canceledBy }: DuePlan): Promise<void> {
  // A job that is canceled as it ends may still succeed.
  if (canceledBy !== null) throw refusal("wrong_state", `it was canceled by ${canceledBy}`);
  const { jobs } = await validateJobs([buildApplySpec(id)]);
  await context.db.transaction(async (tx) => {
    const token = await lockToken(tx, tokenId, "share");
    if (!token) throw refusal("bad_token", "the token that made it has been deleted");
    const user = authorize(toUser(token), JobService.method.submitJobs);
    await selectWorkspace(tx, workspace, "lock");
    const wasDue = await clearAutoApplyIfDue(tx, id, null);
    if (wasDue) await storeJobs(context, tx, user, jobs);
  });
}
