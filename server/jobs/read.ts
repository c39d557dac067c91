import { create, fromBinary } from "@bufbuild/protobuf";
import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { refusal } from "../../model/refusal.js";
import { hasEnded, jobStateName, jobStateOf } from "../../model/states.js";
import { quoted } from "../../model/text.js";
import { type Job, JobEventSchema, type JobSpec, JobSpecSchema } from "../../proto/gen/muster/v1/job_pb.js";
import type { ListJobsRequest } from "../../proto/gen/muster/v1/job_service_pb.js";
import { hasRole, reaches, type User } from "../access/callers.js";
import { selectAttempts } from "../attempts/store.js";
import type { Context } from "../context.js";
import type { Queries } from "../db/database.js";
import { timestampOf } from "../db/timestamps.js";
import { poolsToList } from "../pools/pools.js";
import { describeAttempt, describeJob, describeJobs } from "./describe.js";
import { News } from "./news.js";
import { type JobRow, selectEvents, selectJobPage, selectJobs, selectSpec } from "./store.js";

const DEFAULT_PAGE_SIZE = 50;

/** A job out of the user's reach looks the same as one that does not exist. */
export async function findJob(db: Queries, user: User, id: string): Promise<JobRow> {
  const [job] = await selectJobs(db, [id]);
  if (!job || !reaches(user, job.pool)) throw noSuchJob(id);
  return job;
}

export async function findSpec(db: Queries, id: string): Promise<JobSpec> {
  const spec = await selectSpec(db, id);
  if (!spec) throw noSuchJob(id);
  return fromBinary(JobSpecSchema, spec);
}

export function noSuchJob(id: string): Error {
  return refusal("not_found", `there is no job ${quoted(id)}; see: muster job list`);
}

export async function getJob(context: Context, user: User, id: string): Promise<Job> {
  const { row, spec, attempts, events } = await context.db.transaction(
    async (tx) => ({
      row: await findJob(tx, user, id),
      spec: await findSpec(tx, id),
      attempts: await selectAttempts(tx, id),
      events: await selectEvents(tx, id),
    }),
    { snapshot: true },
  );
  if (!hasRole(user, "operator")) spec.env = Object.fromEntries(Object.keys(spec.env).map((name) => [name, ""]));
  return {
    ...(await describeJob(context, row)),
    spec,
    attempts: attempts.map(describeAttempt),
    events: events.map(({ time, state, cause }) =>
      create(JobEventSchema, { time: timestampOf(time), state: jobStateOf(state), cause }),
    ),
  };
}

export async function listJobs(context: Context, user: User, request: ListJobsRequest) {
  const size = request.pageSize || DEFAULT_PAGE_SIZE;
  const filter = {
    states: request.states.map(jobStateName),
    pools: await poolsToList(context.db, user, request.pool),
    name: request.name,
    beforeSeq: request.pageToken ? Number(request.pageToken) : undefined,
  };
  const rows = await selectJobPage(context.db, filter, size + 1);
  return {
    jobs: await describeJobs(context, rows.slice(0, size)),
    nextPageToken: rows.length > size ? String(rows[size - 1]?.seq) : "",
  };
}

export async function* watchJob(context: Context, user: User, id: string, signal: AbortSignal) {
  const news = new News(context.settings);
  for await (const _ of context.hints.each([`job:${id}`], news.keepaliveMs, signal)) {
    const job = await describeJob(context, await findJob(context.db, user, id));
    if (news.isDue(job)) yield { job, keepalive: durationFromMs(2 * news.keepaliveMs) };
    if (hasEnded(job)) return;
  }
}
