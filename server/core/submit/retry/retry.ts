import { createHash } from "node:crypto";
import { toBinary } from "@bufbuild/protobuf";
import { isBatchId, isPipelineId } from "../../../../model/ids.js";
import { refusal } from "../../../../model/refusal.js";
import type { Job, JobSpec } from "../../../../proto/gen/muster/v1/job_pb.js";
import { type RetryJobRequest, RetryJobRequestSchema } from "../../../../proto/gen/muster/v1/job_service_pb.js";
import type { User } from "../../../base/access/callers.js";
import { listPlaces, requireRole } from "../../../base/access/rights.js";
import { audit } from "../../../base/audit/audit.js";
import type { Queries, Transaction } from "../../../platform/db/database.js";
import { describeAll } from "../../queries/read-job.js";
import { settleBatches } from "../../scheduler/settle-batches.js";
import { NEEDS_LOCK, settleNeeds } from "../../scheduler/settle-needs.js";
import { selectUnsettled } from "../../scheduler/store.js";
import type { Context } from "../../state/context.js";
import { findBatch, findJob, findPipeline } from "../../state/find-job.js";
import { linkRetriesIfUnchanged } from "../../state/retry-store.js";
import { storeSubmissionJobIds } from "../../state/submission-store.js";
import { claimKey, describeEarlierJobs, getKeyHolderId } from "../idempotency.js";
import { storeJobs } from "../store-jobs.js";
import { type ValidatedJob, validateJobs } from "../validate.js";
import { planRetriedMembers } from "./members.js";
import { planPipelineChange, storePipelineChange } from "./pipeline.js";
import { planRetry, type RetryPlan } from "./plan.js";
import { moveBlockedWaiters, NeedsLockBusyError } from "./waiters.js";

const MAX_SETTLING_ROUNDS = 5;

/** Returns what stands for the ID from now on, and every job and batch that was made. */
export async function retryJob(
  context: Context,
  user: User,
  request: RetryJobRequest,
): Promise<{ job?: Job; jobs: Job[] }> {
  const { id, idempotencyKey: key } = request;
  await checkMayBegin(context.db, user, id);
  await settleDependents(context);
  const requestHash = hashRequest(request);
  const submission = { tokenId: getKeyHolderId(user), key, requestHash, jobIds: [], sealed: false };
  const store = async (tx: Transaction) => {
    const earlier = key ? await claimKey(context, tx, submission) : undefined;
    if (earlier) return { earlier, ids: [] };
    const ids = await storeRetry(context, tx, user, request);
    if (key) storeSubmissionJobIds(tx, submission, ids);
    return { ids };
  };
  // The lock holds up every job's needs, and a large retry takes a while, so it comes first only on a second try.
  const { earlier, ids } = await context.db.transaction(store).catch((error) => {
    if (!(error instanceof NeedsLockBusyError)) throw error;
    return context.db.transaction(store, { lock: NEEDS_LOCK });
  });
  const [job, ...jobs] = await (earlier
    ? describeEarlierJobs(context, earlier, requestHash)
    : describeAll(context, ids));
  return { job, jobs };
}

async function checkMayBegin(db: Queries, user: User, id: string): Promise<void> {
  if (isPipelineId(id)) {
    const places = listPlaces(await findPipeline(db, user, id));
    for (const place of places) requireRole(user, "operator", place, "retrying a pipeline");
    return;
  }
  const { endedAt } = isBatchId(id) ? await findBatch(db, user, id) : await findJob(db, user, id);
  if (!endedAt) throw refusal("wrong_state", `${id} has not ended; wait for it, or cancel it first`);
}

/** A job's dependents are canceled by the scheduling pass after its end, and a retry can come sooner than that. */
async function settleDependents(context: Context): Promise<void> {
  for (let round = 0; round < MAX_SETTLING_ROUNDS; round++) {
    const { needs, batches } = await selectUnsettled(context.db);
    if (!needs && !batches) return;
    await settleNeeds(context);
    await settleBatches(context);
  }
}

/** Hashes are stored, so that of a request with no changes must stay what it was in earlier releases. */
function hashRequest(request: RetryJobRequest): Buffer {
  const resources = Object.fromEntries(Object.entries(request.resources).sort());
  const changes = toBinary(RetryJobRequestSchema, { ...request, id: "", idempotencyKey: "", resources });
  return createHash("sha256").update(`retry ${request.id}`).update(changes).digest();
}

/** Returns the ID that stands for the retried one, followed by those of all new jobs and batches. */
async function storeRetry(context: Context, tx: Transaction, user: User, request: RetryJobRequest): Promise<string[]> {
  const { id } = request;
  const plan = await planRetry(context, tx, user, id);
  const { reruns } = plan;
  const interactive = reruns.find(({ spec }) => spec.interactive);
  if (interactive)
    throw refusal(
      "wrong_state",
      `${interactive.old.id} had its submitter's stdin, which is not kept; run it anew with -i`,
    );
  const replacements = new Map(reruns.filter(({ isPartial }) => !isPartial).map((rerun) => [rerun.old.id, rerun.id]));
  const change = plan.pipeline && planPipelineChange(plan.pipeline, replacements);
  const links = reruns.map(({ old, id: newId }) => ({ oldId: old.id, newId, retriedAs: old.retriedAs }));
  const isFirst = await linkRetriesIfUnchanged(tx, links);
  if (!isFirst) throw refusal("wrong_state", `another retry of ${id} came first; see: muster job show ${id}`);

  if (reruns.length > 0) await storeJobs(context, tx, user, await buildJobs(tx, plan, request, change?.id));
  if (change) {
    const inPipeline = reruns.filter(({ isInPipeline }) => isInPipeline).map((rerun) => rerun.id);
    await storePipelineChange(tx, user, change, inPipeline);
    tx.afterCommit(() => {
      context.notifier.send(`job:${change.id}`);
      context.notifier.send("schedule");
    });
  }
  const newIds = reruns.map((rerun) => rerun.id);
  await moveBlockedWaiters(context, tx, user, newIds);
  const resultId = (isPipelineId(id) ? change?.id : reruns.find(({ isSeed }) => isSeed)?.id) ?? id;
  const others = newIds.filter((newId) => newId !== resultId);
  const pool = [
    ...new Set([...reruns.map(({ old }) => old.pool), ...(isPipelineId(id) ? (change?.old.pools ?? []) : [])]),
  ];
  const detail = `as ${resultId}${others.length > 0 ? `, with ${others.join(", ")}` : ""}`;
  audit(tx, user, { action: "job.retry", subject: id, pool, detail });
  return [resultId, ...newIds];
}

async function buildJobs(tx: Queries, plan: RetryPlan, request: RetryJobRequest, pipelineId: string | undefined) {
  const { reruns, causes } = plan;
  const specs = reruns.map(({ id, spec }) => (causes.has(id) ? applyChanges(spec, request) : spec));
  const validated = (await validateJobs(specs)).jobs;
  const jobs: ValidatedJob[] = [];
  for (const [index, rerun] of reruns.entries()) {
    const job = validated[index];
    if (!job) throw new Error(`the retry of ${rerun.old.id} was not validated`);
    jobs.push({
      ...job,
      id: rerun.id,
      pipelineId: rerun.isInPipeline ? pipelineId : undefined,
      retriedId: rerun.old.id,
      retriedTrust: rerun.old.trust,
      retriedMembers: isBatchId(rerun.id) ? await planRetriedMembers(tx, rerun) : undefined,
    });
  }
  return jobs;
}

function applyChanges(spec: JobSpec, { id, resources, timeout, resume }: RetryJobRequest): JobSpec {
  // In a pipeline, only some of the jobs may have anything to resume from.
  const canResume = !isPipelineId(id) || (spec.artifacts.length > 0 && !spec.workdir);
  return {
    ...spec,
    resources: { ...spec.resources, ...resources },
    timeout: timeout ?? spec.timeout,
    resume: resume === undefined ? spec.resume : resume && canResume,
  };
}
