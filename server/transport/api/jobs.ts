import type { ServiceImpl } from "@connectrpc/connect";
import type { CancelJobsRequest, JobService, SubmitJobsRequest } from "../../../proto/gen/muster/v1/job_service_pb.js";
import { getBatchGrid } from "../../core/queries/batch-grid.js";
import { findJobIds, listJobs } from "../../core/queries/list-jobs.js";
import { getJobGraph } from "../../core/queries/needs-graph.js";
import { getJob, watchJob } from "../../core/queries/read-job.js";
import { readLogs } from "../../core/queries/read-log.js";
import { watchBatch } from "../../core/queries/watch-batch.js";
import type { Context } from "../../core/state/context.js";
import { decideApproval } from "../../core/submit/approve.js";
import { cancelJobs } from "../../core/submit/cancel.js";
import { previewJobs } from "../../core/submit/preview.js";
import { releaseJobs } from "../../core/submit/release.js";
import { describeDependents } from "../../core/submit/retry/left-behind.js";
import { retryJob } from "../../core/submit/retry/retry.js";
import { submitJobs } from "../../core/submit/submit.js";
import { deleteRequestedJobs } from "../../operations/retention/delete.js";
import { type Call, getCaller } from "./authenticator.js";

export function createSubmitJobs(context: Context) {
  return async ({ jobs, idempotencyKey, pipeline }: SubmitJobsRequest, call: Call) => ({
    jobs: await submitJobs(context, getCaller(call, "user"), jobs, idempotencyKey, pipeline),
  });
}

export function createCancelJobs(context: Context) {
  return async ({ ids, force }: CancelJobsRequest, call: Call) => ({
    jobs: await cancelJobs(context, getCaller(call, "user"), ids, force),
  });
}

export function createJobService(context: Context): ServiceImpl<typeof JobService> {
  return {
    submitJobs: createSubmitJobs(context),
    previewJobs: async ({ jobs }, call) => ({ previews: await previewJobs(context, getCaller(call, "user"), jobs) }),
    getJob: async ({ id }, call) => ({ job: await getJob(context, getCaller(call, "user"), id) }),
    listJobs: (request, call) => listJobs(context, getCaller(call, "user"), request),
    findJobIds: async ({ prefix }, call) => ({ ids: await findJobIds(context.db, getCaller(call, "user"), prefix) }),
    getBatchGrid: (request, call) => getBatchGrid(context, getCaller(call, "user"), request),
    getJobGraph: ({ id }, call) => getJobGraph(context, getCaller(call, "user"), id),
    cancelJobs: createCancelJobs(context),
    releaseJobs: async (request, call) => ({
      released: BigInt(await releaseJobs(context, getCaller(call, "user"), request)),
    }),
    retryJob: async (request, call) => {
      const user = getCaller(call, "user");
      const { job, jobs } = await retryJob(context, user, request);
      return { job, jobs, ...(await describeDependents(context, user, jobs)) };
    },
    approveJob: async ({ id }, call) => ({ job: await decideApproval(context, getCaller(call, "user"), id, true) }),
    rejectJob: async ({ id }, call) => ({ job: await decideApproval(context, getCaller(call, "user"), id, false) }),
    deleteJobs: (request, call) => deleteRequestedJobs(context, getCaller(call, "user"), request, call.signal),
    watchJob: ({ id }, call) => watchJob(context, getCaller(call, "user"), id, call.signal),
    watchBatch: (request, call) => watchBatch(context, getCaller(call, "user"), request, call.signal),
    readLogs: (request, call) => readLogs(context, getCaller(call, "user"), request, call.signal),
  };
}
