import { canceledWhileWaiting } from "../../model/endings.js";
import { isFinal } from "../../model/states.js";
import type { Job } from "../../proto/gen/muster/v1/job_pb.js";
import { reaches, type User } from "../access/callers.js";
import type { Context } from "../context.js";
import { describeJobs } from "./describe.js";
import { noSuchJob } from "./read.js";
import { lockJobs, selectJobs, storeCancelIfRunning } from "./store.js";
import { type Move, moveJobs } from "./transitions.js";

/** A running job keeps its state and its slot until its agent reports that it has ended. */
export async function cancelJobs(context: Context, user: User, ids: string[], force: boolean): Promise<Job[]> {
  const { db, hints } = context;
  const by = user.token.name;
  const rows = await db.transaction(async (tx) => {
    const visible = (await lockJobs(tx, ids)).filter((job) => reaches(user, job.pool));
    const found = new Set(visible.map(({ id }) => id));
    const missing = ids.find((id) => !found.has(id));
    if (missing !== undefined) throw noSuchJob(missing);

    const moves = visible
      .filter(({ state }) => state !== "running" && !isFinal(state))
      .map((job): Move => ({ job, to: "canceled", cause: canceledWhileWaiting(by, job.attempt).reason }));
    moveJobs(context, tx, moves);
    const [stopping, after] = await Promise.all([storeCancelIfRunning(tx, ids, by, force), selectJobs(tx, ids)]);
    const jobs = new Map(after.map((job) => [job.id, job]));
    tx.afterCommit(() => {
      for (const { agentId } of stopping) hints.send(`agent:${agentId}`);
      for (const { id } of stopping) hints.send(`job:${id}`);
    });
    return ids.flatMap((id) => jobs.get(id) ?? []);
  });
  return describeJobs(context, rows);
}
