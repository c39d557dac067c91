import { isPipelineId } from "../../../model/ids.js";
import { refusal } from "../../../model/refusal.js";
import { counted } from "../../../model/units.js";
import type { ReleaseJobsRequest } from "../../../proto/gen/muster/v1/job_service_pb.js";
import type { User } from "../../base/access/callers.js";
import { audit } from "../../base/audit/audit.js";
import { resolvePoolFilter } from "../../base/pools/access.js";
import type { Transaction } from "../../platform/db/database.js";
import type { Context } from "../state/context.js";
import { findPipeline, requireJob } from "../state/find-job.js";
import { selectJobOrBatchPools } from "../state/need-store.js";
import { selectPipelineJobIds } from "../state/pipeline-store.js";
import { type ReleasedJob, releaseWithheldJobs } from "../state/release-store.js";
import { JOBS_PER_TRANSACTION } from "../state/transitions.js";

/** Lets jobs run that have waited since a restore, and returns how many there were. */
export async function releaseJobs({ db, notifier }: Context, user: User, request: ReleaseJobsRequest): Promise<number> {
  const { all, pool } = request;
  const hasIds = request.ids.length > 0;
  if (all === hasIds) throw refusal("invalid", "give either the IDs of the jobs to release, or ask for all");
  const pipelineIds = request.ids.filter(isPipelineId);
  for (const id of pipelineIds) await findPipeline(db, user, id);
  const ids = [
    ...request.ids.filter((id) => !isPipelineId(id)),
    ...(await selectPipelineJobIds(db, pipelineIds, "live")),
  ];
  const found = new Map((await selectJobOrBatchPools(db, ids)).map((row) => [row.id, row]));
  for (const id of ids) requireJob(user, id, found.get(id));

  const wanted = { ids: all ? undefined : ids, pools: await resolvePoolFilter(db, user, pool) };
  let count = 0;
  for (;;) {
    const jobs = await db.transaction(async (tx) => {
      const released = await releaseWithheldJobs(tx, wanted, JOBS_PER_TRANSACTION, `released by ${user.name}`);
      auditRelease(tx, user, released);
      return released;
    });
    if (jobs.length === 0) return count;
    count += jobs.length;
    for (const id of new Set(jobs.flatMap(({ id, batchId }) => [id, batchId ?? id]))) notifier.send(`job:${id}`);
    notifier.send("schedule");
  }
}

/** Writes one audit entry for each pool. Each job's own events name who released it. */
function auditRelease(tx: Transaction, user: User, jobs: ReleasedJob[]): void {
  for (const pool of new Set(jobs.map((job) => job.pool))) {
    const own = jobs.filter((job) => job.pool === pool);
    const subject = own[0]?.batchId ?? own[0]?.id ?? "";
    audit(tx, user, { action: "job.release", subject, pool, detail: counted(own.length, "job") });
  }
}
