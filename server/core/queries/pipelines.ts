import { create } from "@bufbuild/protobuf";
import { countEnded, describeCounts } from "../../../model/batches.js";
import { isFinal, type JobStateName, toJobState, toJobStateName } from "../../../model/states.js";
import { type Job, JobSchema, type MemberCounts, MemberCountsSchema } from "../../../proto/gen/muster/v1/job_pb.js";
import type { User } from "../../base/access/callers.js";
import type { Queries } from "../../platform/db/database.js";
import { toTimestamp } from "../../platform/db/timestamps.js";
import type { ListFilter } from "../state/batch-store.js";
import { requirePipeline } from "../state/find-job.js";
import { explainApproval } from "../state/need-wording.js";
import { type PipelineSummary, selectPipelinePage, selectSummaries } from "../state/pipeline-store.js";
import { addRevisions } from "./pipeline-revisions.js";

export async function getPipeline(db: Queries, user: User, id: string): Promise<Job> {
  const [summary] = await selectSummaries(db, [id]);
  return describePipeline(requirePipeline(user, id, summary));
}

export async function listPipelines(db: Queries, user: User, filter: ListFilter & { pool: string }, size: number) {
  const { states } = filter;
  const withLive = states.some((state) => !isFinal(state));
  const rows = await selectPipelinePage(db, user, { ...filter, withLive }, size + 1);
  const ids = rows.slice(0, size).map(({ id }) => id);
  const pipelines = await addRevisions(db, (await selectSummaries(db, ids)).map(describePipeline));
  return {
    jobs: pipelines.filter(({ state }) => states.length === 0 || states.includes(toJobStateName(state))),
    nextPageToken: rows.length > size ? String(rows[size - 1]?.seq) : "",
  };
}

/** A pipeline is described as one job, so that whatever shows or waits for a job works for a pipeline too. */
export function describePipeline(row: PipelineSummary): Job {
  const members = create(MemberCountsSchema, row);
  const cancel = row.canceledBy !== null && row.result !== "succeeded" && `canceled by ${row.canceledBy}`;
  return create(JobSchema, {
    id: row.id,
    sequence: BigInt(row.seq),
    name: row.name,
    pool: row.pools.length === 1 ? row.pools[0] : "",
    pools: row.pools,
    workspace: row.workspace ?? "",
    state: toJobState(row.result ?? inferLiveState(members, row.dueId !== null)),
    attempt: row.revision,
    exitCode: row.exitCode ?? undefined,
    reason: [cancel, describeCounts(members), row.dueId && explainApproval(row.dueId)].filter(Boolean).join("; "),
    cancelRequested: row.canceledBy !== null,
    awaitsApproval: row.dueId !== null,
    submittedBy: row.submittedBy,
    submitterTokenId: row.submitterTokenId,
    schedule: row.schedule ?? "",
    createdAt: toTimestamp(row.createdAt),
    startedAt: toTimestamp(row.createdAt),
    endedAt: toTimestamp(row.endedAt),
    members,
    retryOf: row.retryOf ?? "",
    retriedAs: row.retriedAs ?? "",
  });
}

function inferLiveState(counts: MemberCounts, awaitsApproval: boolean): JobStateName {
  const isQueued = counts.queued + counts.allocated > 0;
  if (awaitsApproval && !isQueued && counts.running === 0) return "blocked";
  if (counts.running + countEnded(counts) > 0) return "running";
  return isQueued ? "queued" : "blocked";
}
