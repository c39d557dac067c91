import { create } from "@bufbuild/protobuf";
import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { isBatchId, isPipelineId } from "../../../model/ids.js";
import type { Place } from "../../../model/rights.js";
import { hasEnded, toJobState } from "../../../model/states.js";
import { type Job, JobEventSchema, type JobSpec } from "../../../proto/gen/muster/v1/job_pb.js";
import type { User } from "../../base/access/callers.js";
import { hasRole } from "../../base/access/rights.js";
import { createCipherSource } from "../../base/secrets/cipher.js";
import { only } from "../../platform/db/database.js";
import { toTimestamp } from "../../platform/db/timestamps.js";
import { findApprover } from "../state/approval-store.js";
import { selectLatestAttempts } from "../state/attempt-store.js";
import { selectBatches } from "../state/batch-store.js";
import type { Context } from "../state/context.js";
import { findBatch, findJob } from "../state/find-job.js";
import { getSpecId, type JobRow, selectJobs, selectLatestEvents } from "../state/job-store.js";
import { selectSummaries } from "../state/pipeline-store.js";
import { findStoredSpec, type StoredSpec, showSpec } from "../state/specs.js";
import { describeUsage } from "../state/usage.js";
import { selectJobUsage, selectPipelineUsage } from "../state/usage-store.js";
import { describeBatch } from "./describe-batch.js";
import { describeAttempt, describeJob, describeJobs } from "./describe-job.js";
import { KeepaliveGate } from "./keepalive-gate.js";
import { addRevisions } from "./pipeline-revisions.js";
import { describePipeline, getPipeline } from "./pipelines.js";

const ATTEMPTS_SHOWN = 100;
const EVENTS_SHOWN = 500;
// A pipeline is not told of the moves of its jobs, so its progress is found by polling.
const PIPELINE_POLL_MS = 1000;

export async function getJob(context: Context, user: User, id: string): Promise<Job> {
  const show = (stored: StoredSpec, place: Place) =>
    showSpec(createCipherSource(context, context.db), stored, hasRole(user, "operator", place));
  const findApprovedBy = async ({ approve }: JobSpec, specId: string) =>
    (approve && (await findApprover(context.db, specId))) || "";
  if (isPipelineId(id)) {
    const pipeline = only(await addRevisions(context.db, [await describeById(context, user, id)]));
    return { ...pipeline, usage: describeUsage(await selectPipelineUsage(context.db, id)) };
  }
  if (isBatchId(id)) {
    const batch = await describeById(context, user, id);
    const spec = await show(await findStoredSpec(context.db, id), batch);
    return { ...batch, spec, approvedBy: await findApprovedBy(spec, id) };
  }
  const { row, stored, attempts, usage, events } = await context.db.transaction(
    async (tx) => {
      const row = await findJob(tx, user, id);
      const [stored, attempts, usage, events] = await Promise.all([
        findStoredSpec(tx, getSpecId(row)),
        selectLatestAttempts(tx, id, ATTEMPTS_SHOWN),
        selectJobUsage(tx, id),
        selectLatestEvents(tx, id, EVENTS_SHOWN - 1),
      ]);
      return { row, stored, attempts, usage, events };
    },
    { snapshot: true },
  );
  const spec = await show(stored, row);
  // The submission is not stored as an event, which saves a row for every job.
  const submission = {
    time: row.createdAt,
    state: spec.needs.length > 0 || spec.approve ? "blocked" : "queued",
    cause: `submitted by ${row.submittedBy}`,
  } as const;
  return {
    ...(await describeJob(context, row)),
    spec,
    approvedBy: await findApprovedBy(spec, getSpecId(row)),
    attempts: attempts.map(describeAttempt),
    usage: describeUsage(usage),
    events: [submission, ...putStartsInPlace(events)].map(({ time, state, cause }) =>
      create(JobEventSchema, { time: toTimestamp(time), state: toJobState(state), cause }),
    ),
  };
}

/**
 * Describes jobs, batches and pipelines in the order of `ids`, leaving out deleted ones. Passing `rows` saves reading
 * the jobs again.
 */
export async function describeAll(context: Context, ids: string[], rows?: JobRow[]): Promise<Job[]> {
  const jobs = await describeJobs(context, rows ?? (await selectJobs(context.db, ids)));
  for (const batch of await selectBatches(context.db, ids.filter(isBatchId)))
    jobs.push(await describeBatch(context, batch));
  for (const summary of await selectSummaries(context.db, ids.filter(isPipelineId)))
    jobs.push(describePipeline(summary));
  const byId = new Map(jobs.map((job) => [job.id, job]));
  return ids.flatMap((id) => byId.get(id) ?? []);
}

export async function* watchJob(context: Context, user: User, id: string, signal: AbortSignal) {
  const gate = new KeepaliveGate(context.settings);
  const pollMs = isPipelineId(id) ? Math.min(PIPELINE_POLL_MS, gate.keepaliveMs) : gate.keepaliveMs;
  for await (const _ of context.notifier.watch([`job:${id}`], pollMs, signal)) {
    const job = await describeById(context, user, id);
    if (gate.shouldSend(job)) yield { job, keepalive: durationFromMs(2 * gate.keepaliveMs) };
    if (hasEnded(job)) return;
  }
}

/**
 * A claim's start is stored when its agent reports it, so a cancel may be stored before it and yet have come later. Other
 * events keep their order, since their times are those at which their transactions began.
 */
function putStartsInPlace(stored: Awaited<ReturnType<typeof selectLatestEvents>>) {
  const events: typeof stored = [];
  for (const event of stored) {
    const allocation = events.findLastIndex(({ state }) => state !== "allocated") + 1;
    const firstLater = events.findIndex(({ time }, index) => index > allocation && time > event.time);
    const later = event.state === "running" && firstLater >= 0 ? events.splice(firstLater) : [];
    events.push(event, ...later.map((each) => ({ ...each, state: event.state })));
  }
  return events;
}

async function describeById(context: Context, user: User, id: string): Promise<Job> {
  if (isPipelineId(id)) return getPipeline(context.db, user, id);
  if (isBatchId(id)) return describeBatch(context, await findBatch(context.db, user, id));
  return describeJob(context, await findJob(context.db, user, id));
}
