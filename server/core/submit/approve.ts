import { isBatchId, isPipelineId } from "../../../model/ids.js";
import { refusal } from "../../../model/refusal.js";
import type { Job } from "../../../proto/gen/muster/v1/job_pb.js";
import type { User } from "../../base/access/callers.js";
import { audit } from "../../base/audit/audit.js";
import { only, type Transaction } from "../../platform/db/database.js";
import { describeAll } from "../queries/read-job.js";
import { settleBatch } from "../scheduler/settle-batches.js";
import { lockApproval, storeDecision } from "../state/approval-store.js";
import { selectBatches, stopBatch, unblockBatch } from "../state/batch-store.js";
import type { Context } from "../state/context.js";
import { findBatch, findJob } from "../state/find-job.js";
import { insertJobEvent, lockJobs } from "../state/job-store.js";
import { moveJobs } from "../state/transitions.js";

/** Approves or rejects a job or a batch, before or after its needs are met. Repeating a decision changes nothing. */
export async function decideApproval(context: Context, user: User, id: string, approved: boolean): Promise<Job> {
  const { db, notifier } = context;
  // A repeated call could otherwise approve the pipeline's next job too, which nobody has looked at.
  if (isPipelineId(id))
    throw refusal("invalid", `${id} is a pipeline; name one of its jobs, from: muster job list ${id}`);
  const subject = isBatchId(id) ? await findBatch(db, user, id) : await findJob(db, user, id);
  if ("batchId" in subject && subject.batchId)
    throw refusal("invalid", `${id} is a member of a batch, which is approved or rejected whole: ${subject.batchId}`);
  await db.transaction((tx) => applyDecision(context, tx, user, subject, approved));
  if (isBatchId(id)) await settleBatch(context, only(await selectBatches(db, [id])));
  notifier.send(`job:${id}`);
  notifier.send("schedule");
  return only(await describeAll(context, [id]));
}

async function applyDecision(
  context: Context,
  tx: Transaction,
  user: User,
  { id, name, pool }: { id: string; name: string; pool: string },
  approved: boolean,
): Promise<void> {
  const [[job], approval] = await Promise.all([lockJobs(tx, [id]), lockApproval(tx, id)]);
  if (!approval) throw refusal("wrong_state", `${id} was submitted without --approve, so there is nothing to decide`);
  if (approval.decidedBy !== null) {
    if (approval.approved === approved) return;
    const remedy = approval.approved ? "to stop it: muster job cancel" : "to ask again: muster job retry";
    const decision = `${approval.approved ? "approved" : "rejected"} by ${approval.decidedBy}`;
    throw refusal("wrong_state", `${id} was already ${decision}; ${remedy} ${id}`);
  }
  if (!approval.isBlocked) throw refusal("wrong_state", `${id} has already ended; see why: muster job show ${id}`);

  const by = user.name;
  storeDecision(tx, id, by, approved);
  audit(tx, user, { action: approved ? "job.approve" : "job.reject", subject: id, pool, detail: name });
  if (approved && approval.dueAt === null) {
    if (job) insertJobEvent(tx, job, `approved in advance by ${by}`);
    return;
  }
  const cause = approved ? `approved by ${by}` : `canceled, because it was rejected by ${by}`;
  if (job) moveJobs(context, tx, [{ job, to: approved ? "queued" : "canceled", cause }]);
  else if (approved) unblockBatch(tx, id);
  else stopBatch(tx, id, { cause });
}
