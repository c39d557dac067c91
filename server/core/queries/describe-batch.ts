import { create } from "@bufbuild/protobuf";
import { describeCounts } from "../../../model/batches.js";
import { toJobState } from "../../../model/states.js";
import { type Job, JobSchema, MemberCountsSchema } from "../../../proto/gen/muster/v1/job_pb.js";
import { toTimestamp } from "../../platform/db/timestamps.js";
import { isAwaitingRelease, prepareReasons } from "../scheduler/wait-reasons.js";
import { selectIdsAwaitingApproval } from "../state/approval-store.js";
import type { BatchRow } from "../state/batch-store.js";
import type { Context } from "../state/context.js";
import type { JobRow } from "../state/job-store.js";
import { selectMembers } from "../state/member-store.js";
import { explainApproval } from "../state/need-wording.js";
import { describeUsage } from "../state/usage.js";

/** A batch is described as one job, so that whatever follows or waits for a job works for a batch too. */
export async function describeBatch(context: Context, row: BatchRow): Promise<Job> {
  const { state, counts } = row;
  const wasCanceled = row.canceledBy !== null || (counts.canceled > 0 && row.stopCause === null);
  const failureAllowed = row.allowFailure && state === "failed" && !wasCanceled;
  const members = create(MemberCountsSchema, {
    ...counts,
    total: row.total,
    timedOut: counts.timed_out,
    skipped: row.unmet === "skip" ? counts.canceled : 0,
    allowedFailures: failureAllowed ? counts.failed + counts.timed_out + counts.lost : 0,
  });
  const awaitsApproval = state === "blocked" && (await selectIdsAwaitingApproval(context.db, [row.id])).size > 0;
  const next = row.stopCause === null ? await selectNextIfIdle(context, row) : undefined;
  const getReason = next && (await prepareReasons(context, [next]));
  const why = row.stopCause ?? (awaitsApproval ? explainApproval(row.id) : next && getReason?.(next));
  const inherited = row.inherited > 0 ? `, ${row.inherited} not run again` : "";
  const progress = row.total === 0 ? "there was nothing to add" : describeCounts(members) + inherited;
  const hasBegun = members.blocked + members.queued < members.total;
  return create(JobSchema, {
    id: row.id,
    sequence: BigInt(row.seq),
    name: row.name,
    pool: row.pool,
    state: toJobState(state),
    exitCode: row.endedAt ? (row.firstUnsuccessful?.[1] ?? 0) : undefined,
    reason: why && !hasBegun ? why : [progress, state !== "succeeded" && why].filter(Boolean).join("; "),
    cancelRequested: row.canceledBy !== null,
    submittedBy: row.submittedBy,
    schedule: row.schedule ?? "",
    createdAt: toTimestamp(row.createdAt),
    startedAt: toTimestamp(row.startedAt),
    endedAt: toTimestamp(row.endedAt),
    members,
    awaitsRelease: next !== undefined && isAwaitingRelease(next),
    awaitsApproval,
    failureAllowed,
    skipped: row.unmet === "skip",
    pipelineId: row.pipelineId ?? "",
    retryOf: row.retryOf ?? "",
    retriedAs: row.retriedAs ?? "",
    inheritedMembers: row.inherited,
    usage: describeUsage(row),
  });
}

/** When no member is on an agent, the batch's reason is that of its first waiting member. */
async function selectNextIfIdle(context: Context, { id, endedAt, counts }: BatchRow): Promise<JobRow | undefined> {
  if (endedAt || counts.allocated + counts.running > 0) return undefined;
  const [first] = await selectMembers(context.db, { batchId: id, states: ["blocked", "queued"], order: "asc" }, 1);
  return first;
}
