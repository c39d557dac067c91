import type { Job, JobSpec } from "../../../proto/gen/muster/v1/job_pb.js";
import type { User } from "../../base/access/callers.js";
import { mapInSlices } from "../../platform/pacing/slices.js";
import { describeAll } from "../queries/read-job.js";
import type { Context } from "../state/context.js";
import { getKind } from "../state/kinds.js";
import { claimKey, describeEarlierJobs, getKeyHolderId } from "./idempotency.js";
import { pinJobs } from "./pin.js";
import { storePipeline } from "./pipeline.js";
import { checkPlaceholders } from "./placeholders.js";
import { storeJobs } from "./store-jobs.js";
import { validateJobs } from "./validate.js";

/** Stores the jobs, unless their idempotency key was used before, in which case it returns the jobs from then. */
export async function submitJobs(
  context: Context,
  user: User,
  requests: JobSpec[],
  key: string,
  pipeline?: { name: string },
): Promise<Job[]> {
  await mapInSlices(requests, (spec) => checkPlaceholders([spec]));
  const { jobs, hash } = await validateJobs(requests);
  const jobIds = jobs.map(({ id }) => id);
  const sealed = jobs.some(({ spec }) => getKind(context, spec).sealed);
  const submission = { tokenId: getKeyHolderId(user), key, requestHash: hash, jobIds, sealed };
  // A failure surfaces only once the key is known to be new, since a repeat must get its jobs whatever has changed.
  const pinned = pinJobs(context, user, jobs);
  await pinned.catch(() => {});
  const { earlier, rows } = await context.db.transaction(async (tx) => {
    const earlier = key ? await claimKey(context, tx, submission) : undefined;
    if (earlier) return { earlier };
    if (!pipeline) return { rows: await storeJobs(context, tx, user, await pinned) };
    return { rows: (await storePipeline(context, tx, user, pipeline.name, await pinned)).rows };
  });
  if (earlier) return describeEarlierJobs(context, earlier, hash);
  return describeAll(context, jobIds, rows);
}
