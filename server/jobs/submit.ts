import { createHash } from "node:crypto";
import { toBinary } from "@bufbuild/protobuf";
import { newId } from "../../model/ids.js";
import { refusal } from "../../model/refusal.js";
import { isFinal } from "../../model/states.js";
import { quoted } from "../../model/text.js";
import { type Job, type JobSpec, JobSpecSchema } from "../../proto/gen/muster/v1/job_pb.js";
import { ownsServer, type User } from "../access/callers.js";
import type { Context } from "../context.js";
import { only, type Transaction } from "../db/database.js";
import { holdPools } from "../pools/pools.js";
import { mapInSlices } from "../slices.js";
import { admit } from "./admit.js";
import { describeJobs } from "./describe.js";
import { findJob, findSpec } from "./read.js";
import { claimSubmission, insertJobs, type JobRow, type Submission, selectJobs } from "./store.js";

export async function submitJobs(
  context: Context,
  user: User,
  given: JobSpec[],
  key: string,
  byAdmin = ownsServer(user),
): Promise<Job[]> {
  const hash = createHash("sha256");
  const jobs = await mapInSlices(given, (asked) => {
    const admitted = admit(asked);
    const spec = toBinary(JobSpecSchema, admitted);
    hash.update(`${spec.length}:`).update(spec);
    return { id: newId("job"), name: admitted.name, pool: admitted.pool, retries: admitted.retries, spec };
  });
  const submission = key && {
    tokenId: user.token.id,
    key,
    requestHash: hash.digest(),
    jobIds: jobs.map(({ id }) => id),
  };
  const pools = jobs.map(({ pool }) => pool);
  const rows = await context.db.transaction(async (tx) => {
    const [earlier] = await Promise.all([submission && jobsOfEarlier(tx, submission), holdPools(tx, user, pools)]);
    if (earlier) return earlier;
    tx.afterCommit(() => context.hints.send("schedule"));
    return insertJobs(tx, jobs, user.token.name, byAdmin);
  });
  return describeJobs(context, rows);
}

export async function retryJob(context: Context, user: User, id: string, key: string): Promise<Job> {
  const job = await findJob(context.db, user, id);
  if (!isFinal(job.state))
    throw refusal("wrong_state", `job ${id} is still ${job.state}; wait for it, or cancel it first`);
  // An admin's retry must not carry someone else's command onto the built-in agent.
  return only(await submitJobs(context, user, [await findSpec(context.db, id)], key, job.byAdmin && ownsServer(user)));
}

async function jobsOfEarlier(tx: Transaction, submission: Submission): Promise<JobRow[] | undefined> {
  const earlier = await claimSubmission(tx, submission);
  if (!earlier) return undefined;
  const key = `idempotency key ${quoted(submission.key)}`;
  if (!earlier.requestHash.equals(submission.requestHash)) {
    throw refusal("already_exists", `${key} was used for different jobs; choose another key`);
  }
  const jobs = await selectJobs(tx, earlier.jobIds);
  if (jobs.length < earlier.jobIds.length) {
    throw refusal("already_exists", `${key} was used for jobs that have since passed retention; choose another key`);
  }
  return jobs;
}
