import { durationMs } from "@bufbuild/protobuf/wkt";
import { divideWindow } from "../../../model/activity-window.js";
import { refusal } from "../../../model/refusal.js";
import { toJobStateName } from "../../../model/states.js";
import type { Job } from "../../../proto/gen/muster/v1/job_pb.js";
import type { ListJobsRequest } from "../../../proto/gen/muster/v1/job_service_pb.js";
import { getUserId, type User } from "../../base/access/callers.js";
import { resolvePlaceFilter } from "../../base/pools/access.js";
import { selectNow } from "../../platform/db/clock.js";
import type { Queries } from "../../platform/db/database.js";
import { type BatchRow, selectBatchPage } from "../state/batch-store.js";
import type { Context } from "../state/context.js";
import { findBatch, findPipeline } from "../state/find-job.js";
import { selectIdsByPrefix } from "../state/id-store.js";
import { type JobFilter, type JobRow, selectJobPage } from "../state/job-store.js";
import { selectMembers } from "../state/member-store.js";
import { selectPipelineJobIds } from "../state/pipeline-store.js";
import { isBatchOfSubmitter, type SubmitterFilter } from "../state/submitter-store.js";
import { describeBatch } from "./describe-batch.js";
import { describeJobs } from "./describe-job.js";
import { listPipelines } from "./pipelines.js";

const DEFAULT_PAGE_SIZE = 50;
const MAX_IDS_FOUND = 10;

export function findJobIds(db: Queries, user: User, prefix: string): Promise<string[]> {
  return selectIdsByPrefix(db, user, prefix, MAX_IDS_FOUND);
}

export async function listJobs(context: Context, user: User, request: ListJobsRequest) {
  const { db } = context;
  const size = request.pageSize || DEFAULT_PAGE_SIZE;
  const places = await resolvePlaceFilter(db, user, request.pool);
  const filter = {
    states: request.states.map(toJobStateName),
    places,
    pools: places.pools,
    name: request.name,
    search: request.search,
    submitter: toSubmitterFilter(user, request),
    endedSince: request.endedWithin && divideWindow(await selectNow(db), durationMs(request.endedWithin)).start,
    beforeSeq: request.pageToken ? Number(request.pageToken) : undefined,
  };
  if ([request.batchId, request.pipelineId, request.pipelines].filter(Boolean).length > 1)
    throw refusal("invalid", "ask for only one of a batch's members, a pipeline's jobs, and pipelines");
  if (request.pipelines) return listPipelines(db, user, { ...filter, pool: request.pool }, size);
  let rows: (JobRow | BatchRow)[];
  if (request.batchId) rows = await selectMemberPage(db, user, request.batchId, filter, size + 1);
  else if (request.pipelineId) rows = await selectPipelineJobPage(db, user, request.pipelineId, filter, size + 1);
  else if (request.foldBatches) rows = await selectFoldedPage(db, filter, size + 1);
  else rows = await selectJobPage(db, filter, size + 1);
  return {
    jobs: await describeRows(context, rows.slice(0, size)),
    nextPageToken: rows.length > size ? String(rows[size - 1]?.seq) : "",
  };
}

function toSubmitterFilter(user: User, { mine, notMine }: ListJobsRequest): SubmitterFilter | undefined {
  if (mine && notMine) throw refusal("invalid", "ask for either your own jobs or those of others");
  return mine || notMine ? { userId: getUserId(user), tokenName: user.name, isExcluded: notMine } : undefined;
}

async function selectMemberPage(db: Queries, user: User, batchId: string, filter: JobFilter, limit: number) {
  const { name, pool } = await findBatch(db, user, batchId);
  if ((filter.name || name) !== name || filter.pools?.includes(pool) === false) return [];
  const { states, search, endedSince, beforeSeq, submitter } = filter;
  if (submitter && !(await isBatchOfSubmitter(db, batchId, submitter))) return [];
  return selectMembers(db, { batchId, states, search, endedSince, order: "desc", pastSeq: beforeSeq }, limit);
}

async function selectPipelineJobPage(db: Queries, user: User, pipelineId: string, filter: JobFilter, limit: number) {
  await findPipeline(db, user, pipelineId);
  return selectFoldedPage(db, { ...filter, ids: await selectPipelineJobIds(db, [pipelineId], "counted") }, limit);
}

async function selectFoldedPage(db: Queries, filter: JobFilter, limit: number) {
  const batches = await selectBatchPage(db, filter, limit);
  // If a whole page of batches was found, older jobs cannot be on this page, so the scan need not pass their members.
  const jobs = await selectJobPage(db, { ...filter, withoutMembers: true, afterSeq: batches[limit - 1]?.seq }, limit);
  return [...jobs, ...batches].sort((a, b) => b.seq - a.seq);
}

async function describeRows(context: Context, rows: (JobRow | BatchRow)[]): Promise<Job[]> {
  const described = await describeJobs(
    context,
    rows.flatMap((row) => ("counts" in row ? [] : row)),
  );
  for (const row of rows) if ("counts" in row) described.push(await describeBatch(context, row));
  return described.sort((a, b) => Number(b.sequence - a.sequence));
}
