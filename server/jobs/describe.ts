import { create } from "@bufbuild/protobuf";
import { jobStateOf } from "../../model/states.js";
import { type Attempt, AttemptSchema, type Job, JobSchema } from "../../proto/gen/muster/v1/job_pb.js";
import type { AttemptRow } from "../attempts/store.js";
import type { Context } from "../context.js";
import { only } from "../db/database.js";
import { timestampOf } from "../db/timestamps.js";
import { explainWait } from "../scheduler/explain.js";
import { selectCapacity } from "../scheduler/store.js";
import type { JobRow } from "./store.js";

/** Why a job waits is worked out on reading, so that it is current and costs a scheduling pass nothing. */
export async function describeJobs({ db, settings }: Context, rows: JobRow[]): Promise<Job[]> {
  const isDue = (row: JobRow) => row.state === "queued" && row.notBefore === null;
  const pools = [...new Set(rows.filter(isDue).map(({ pool }) => pool))];
  const capacity = await selectCapacity(db, pools);
  return rows.map((row) =>
    create(JobSchema, {
      id: row.id,
      sequence: BigInt(row.seq),
      name: row.name,
      pool: row.pool,
      state: jobStateOf(row.state),
      attempt: row.attempt,
      agentId: row.agentId ?? "",
      agentName: row.agentName ?? "",
      exitCode: row.exitCode ?? undefined,
      reason: isDue(row) ? explainWait(row, capacity.get(row.pool), settings.publicUrl) : row.reason,
      cancelRequested: row.canceledBy !== null || row.state === "canceled",
      submittedBy: row.submittedBy,
      createdAt: timestampOf(row.createdAt),
      startedAt: timestampOf(row.startedAt),
      endedAt: timestampOf(row.endedAt),
    }),
  );
}

export async function describeJob(context: Context, row: JobRow): Promise<Job> {
  return only(await describeJobs(context, [row]));
}

export function describeAttempt(row: AttemptRow): Attempt {
  return create(AttemptSchema, {
    number: row.number,
    state: jobStateOf(row.state),
    agentId: row.agentId,
    agentName: row.agentName,
    exitCode: row.exitCode ?? undefined,
    reason: row.reason,
    startedAt: timestampOf(row.startedAt),
    endedAt: timestampOf(row.endedAt),
  });
}
