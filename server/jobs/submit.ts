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
import { admit } from "./admit.js";
import { describeJobs } from "./describe.js";
import { findJob, findSpec } from "./read.js";
import { claimSubmission, insertJobs, type JobRow, type Submission, selectJobs } from "./store.js";

export async function submitJobs(context: Context, user: User, given: JobSpec[], key: string): Promise<Job[]> {
  const specs = given.map(admit);
  const jobs = specs.map((spec) => {
    return {
      id: newId("job"),
      name: spec.name,
      pool: spec.pool,
      retries: spec.retries,
      spec: toBinary(JobSpecSchema, spec),
    };
  });
  const submission = key && {
    tokenId: user.token.id,
    key,
    requestHash: hashOf(specs),
    jobIds: jobs.map(({ id }) => id),
  };
  const pools = specs.map(({ pool }) => pool);
  const rows = await context.db.transaction(async (tx) => {
    const [earlier] = await Promise.all([submission && jobsOfEarlier(tx, submission), holdPools(tx, user, pools)]);
    if (earlier) return earlier;
    tx.afterCommit(() => context.hints.send("schedule"));
    return insertJobs(tx, jobs, user.token.name, ownsServer(user));
  });
  return describeJobs(context, rows);
}

export async function retryJob(context: Context, user: User, id: string, key: string): Promise<Job> {
  const job = await findJob(context.db, user, id);
  if (!isFinal(job.state))
    throw refusal("wrong_state", `job ${id} is still ${job.state}; wait for it, or cancel it first`);
  return only(await submitJobs(context, user, [await findSpec(context.db, id)], key));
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

/** A map's order is an accident of the client, so it must not count. */
function hashOf(specs: JobSpec[]): Buffer {
  const hash = createHash("sha256");
  for (const spec of specs) {
    const env = Object.fromEntries(Object.entries(spec.env).sort(([a], [b]) => (a < b ? -1 : 1)));
    const bytes = toBinary(JobSpecSchema, { ...spec, env });
    hash.update(`${bytes.length}:`).update(bytes);
  }
  return hash.digest();
}
