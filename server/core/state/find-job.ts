import { isBatchId, isPipelineId } from "../../../model/ids.js";
import { refusal } from "../../../model/refusal.js";
import type { Place } from "../../../model/rights.js";
import { quoted } from "../../../model/text.js";
import type { User } from "../../base/access/callers.js";
import { canAccess, listPlaces, requireFound } from "../../base/access/rights.js";
import type { Queries } from "../../platform/db/database.js";
import { type BatchRow, selectBatches } from "./batch-store.js";
import { type JobRow, selectJobs } from "./job-store.js";
import { type PipelineRow, selectPipelines } from "./pipeline-store.js";

/** A job that the user may not see gives the same error as one that does not exist. */
export async function findJob(db: Queries, user: User, id: string): Promise<JobRow> {
  if (isBatchId(id))
    throw refusal("invalid", `${quoted(id)} is a batch; give one of its members, from: muster job list --batch ID`);
  if (isPipelineId(id))
    throw refusal("invalid", `${quoted(id)} is a pipeline; give one of its jobs, from: muster job list ID`);
  const [job] = await selectJobs(db, [id]);
  return requireJob(user, id, job);
}

export async function findBatch(db: Queries, user: User, id: string): Promise<BatchRow> {
  const [batch] = await selectBatches(db, [id]);
  return requireFound(
    user,
    batch,
    ({ pool }) => ({ pool }),
    () => noSuchJob(id, "batch"),
  );
}

export async function findPipeline(db: Queries, user: User, id: string): Promise<PipelineRow> {
  const [pipeline] = await selectPipelines(db, [id]);
  return requirePipeline(user, id, pipeline);
}

/** Checks the access to a job or a batch that has been read already, if it was there. */
export function requireJob<Found extends Place>(user: User, id: string, found: Found | undefined): Found {
  return requireFound(
    user,
    found,
    (place) => place,
    () => noSuchJob(id),
  );
}

export function requirePipeline<Found extends PipelineRow>(user: User, id: string, found: Found | undefined): Found {
  return requireFound(user, found, listPlaces, () => noSuchJob(id, "pipeline"));
}

export function canAccessPipeline(user: User, pipeline: PipelineRow): boolean {
  return listPlaces(pipeline).every((place) => canAccess(user, place));
}

export function noSuchJob(id: string, noun = isPipelineId(id) ? "pipeline" : isBatchId(id) ? "batch" : "job"): Error {
  const listing = `muster job list${noun === "pipeline" ? " --pipelines" : ""}`;
  return refusal("not_found", `there is no ${noun} ${quoted(id)}; see: ${listing}`);
}
