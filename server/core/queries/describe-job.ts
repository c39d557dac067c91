import { create } from "@bufbuild/protobuf";
import { isFailure, toJobState } from "../../../model/states.js";
import { type Attempt, AttemptSchema, type Job, JobSchema } from "../../../proto/gen/muster/v1/job_pb.js";
import { only } from "../../platform/db/database.js";
import { toTimestamp } from "../../platform/db/timestamps.js";
import { mapInSlices } from "../../platform/pacing/slices.js";
import { isAwaitingRelease, prepareReasons } from "../scheduler/wait-reasons.js";
import { selectOfflineAgentIds } from "../state/agent-store.js";
import { selectIdsAwaitingApproval } from "../state/approval-store.js";
import type { AttemptSummary } from "../state/attempt-store.js";
import type { Context } from "../state/context.js";
import { getSpecId, type JobRow } from "../state/job-store.js";
import { explainApproval } from "../state/need-wording.js";
import { describeUsage } from "../state/usage.js";

export async function describeJobs(context: Context, rows: JobRow[]): Promise<Job[]> {
  const agentIds = rows.flatMap(({ state, agentId }) => (state === "running" && agentId ? agentId : []));
  const blockedIds = rows.filter(({ state }) => state === "blocked").map(getSpecId);
  const [getReason, offlineAgentIds, unapproved] = await Promise.all([
    prepareReasons(context, rows),
    selectOfflineAgentIds(context.db, [...new Set(agentIds)]),
    selectIdsAwaitingApproval(context.db, [...new Set(blockedIds)]),
  ]);
  const shortage = context.disk?.findShortage() ?? context.storage.findOutage();
  return mapInSlices(rows, (row) => {
    const isRunning = row.state === "running";
    // A canceled job ends without waiting for room.
    const diskReason = isRunning && row.canceledBy === null ? shortage?.message : undefined;
    const agentOffline = isRunning && offlineAgentIds.has(row.agentId ?? "");
    const awaitsApproval = row.state === "blocked" && unapproved.has(getSpecId(row));
    const approvalReason = awaitsApproval ? explainApproval(getSpecId(row)) : undefined;
    return create(JobSchema, {
      id: row.id,
      sequence: BigInt(row.seq),
      name: row.name,
      pool: row.pool,
      state: toJobState(row.state),
      attempt: row.attempt,
      agentId: row.agentId ?? "",
      agentName: row.agentName ?? "",
      exitCode: row.exitCode ?? undefined,
      plainExit: row.plainExit,
      reason: diskReason ?? approvalReason ?? (agentOffline ? explainOfflineAgent(row) : getReason(row)),
      waitsForDisk: diskReason !== undefined,
      agentOffline,
      cancelRequested: row.canceledBy !== null || row.state === "canceled",
      submittedBy: row.submittedBy,
      schedule: row.schedule ?? "",
      submitterTokenId: row.submitterTokenId ?? "",
      createdAt: toTimestamp(row.createdAt),
      startedAt: toTimestamp(row.startedAt),
      endedAt: toTimestamp(row.endedAt),
      member: toMembership(row),
      // An offline agent cannot report that a probe has begun to fail.
      ready: row.ready && !agentOffline,
      awaitsRelease: isAwaitingRelease(row),
      awaitsApproval,
      failureAllowed: row.allowFailure && isFailure(row.state),
      skipped: row.unmet === "skip",
      pipelineId: row.pipelineId ?? "",
      retryOf: row.retryOf ?? "",
      retriedAs: row.retriedAs ?? "",
    });
  });
}

function explainOfflineAgent({ agentName, canceledBy, reason }: JobRow): string {
  const absence = `agent ${agentName} is disconnected, and may still be running it`;
  return canceledBy === null ? absence : `${reason}; ${absence}`;
}

export async function describeJob(context: Context, row: JobRow): Promise<Job> {
  return only(await describeJobs(context, [row]));
}

export function toMembership(
  row: Pick<JobRow, "batchId" | "memberIndex" | "memberCount" | "item" | "targetAgentName">,
) {
  if (row.batchId === null) return undefined;
  return {
    batchId: row.batchId,
    index: row.memberIndex ?? 0,
    count: row.memberCount ?? 0,
    item: row.item ?? undefined,
    targetAgentName: row.targetAgentName ?? "",
  };
}

export function describeAttempt(row: AttemptSummary): Attempt {
  return create(AttemptSchema, {
    number: row.number,
    state: toJobState(row.state),
    agentId: row.agentId,
    agentName: row.agentName,
    exitCode: row.exitCode ?? undefined,
    reason: row.reason,
    startedAt: toTimestamp(row.startedAt),
    endedAt: toTimestamp(row.endedAt),
    usage: describeUsage(row),
  });
}
