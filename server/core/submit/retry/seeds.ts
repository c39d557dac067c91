// A retry's seeds are what the ID that the user gave stands for. plan.ts adds what was canceled because of them.

import { getBatchId, isBatchId, isPipelineId } from "../../../../model/ids.js";
import { refusal } from "../../../../model/refusal.js";
import type { User } from "../../../base/access/callers.js";
import { only, type Transaction } from "../../../platform/db/database.js";
import { selectBatches } from "../../state/batch-store.js";
import { noSuchJob } from "../../state/find-job.js";
import { type NodeRow, selectNodes } from "../../state/node-store.js";
import { findPipelineIdByJob } from "../../state/pipeline-store.js";
import { findLatest, hasSucceeded, isLive, type Latest } from "./latest.js";
import { lockLatestPipeline, type RetriedPipeline } from "./pipeline.js";

export interface Seed {
  /** A job or a batch. */
  old: Latest;
  /** Set if only this member of the batch runs again. */
  member?: NodeRow;
  /** Set if the batch has other members that have not succeeded, so that the member's retry cannot stand for it yet. */
  isPartial?: boolean;
  /** Set if one of those has ended, so that the batch cannot succeed without a further retry. */
  leavesFailures?: boolean;
}

export interface Seeds {
  seeds: Seed[];
  pipeline: RetriedPipeline | undefined;
}

/** The user's access to the ID must have been checked, and a job or a batch must have ended. */
export async function findSeeds(tx: Transaction, user: User, id: string): Promise<Seeds> {
  if (isPipelineId(id)) return findPipelineSeeds(tx, user, id);
  const { id: ownerId } = await requireLatest(tx, user, getBatchId(id) ?? id);
  const pipelineId = await findPipelineIdByJob(tx, ownerId);
  // The lock comes first, so that retries in one pipeline take turns, and each sees what the one before has done.
  const pipeline = pipelineId === undefined ? undefined : await lockLatestPipeline(tx, user, pipelineId);
  return { seeds: [await findSeed(tx, user, id)], pipeline };
}

async function findPipelineSeeds(tx: Transaction, user: User, id: string): Promise<Seeds> {
  const pipeline = await lockLatestPipeline(tx, user, id);
  if (!pipeline) throw noSuchJob(id);
  const { row, jobs } = pipeline;
  // A skipped job runs again only if what it needs does, which makes it a dependent.
  const seeds = [...jobs.values()].filter((job) => !isLive(job) && !hasSucceeded(job) && job.unmet !== "skip");
  const wasRetriedApart = [...jobs].some(([countedId, latest]) => latest.id !== countedId && !latest.leftOut);
  if (seeds.length > 0 || wasRetriedApart) return { seeds: seeds.map((old) => ({ old })), pipeline };
  const subject = row.id === id ? id : `${id} was retried as ${row.id}, which`;
  const live = row.endedAt ? [...jobs.values()].find(isLive) : row;
  if (!live) throw refusal("wrong_state", `${subject} has succeeded, so there is nothing to retry`);
  throw refusal("wrong_state", `${subject} has nothing to retry yet; wait for it: muster job wait ${live.id}`);
}

async function findSeed(tx: Transaction, user: User, id: string): Promise<Seed> {
  const latest = await requireLatest(tx, user, id);
  if (isLive(latest)) {
    const subject = latest.id === id ? `${id} has members that are` : `${id} was retried as ${latest.id}, and is`;
    throw refusal("wrong_state", `${subject} still under way; wait for that, or cancel it first`);
  }
  const since = latest.id === id ? "" : ` since, as ${latest.id}`;
  if (isBatchId(id) && hasSucceeded(latest))
    throw refusal("wrong_state", `every member of ${id} has succeeded${since}, so there is nothing to retry`);
  // A job that succeeded is run again if it is named, since nothing else could be meant.
  if (hasSucceeded(latest) && only(await selectNodes(tx, [id])).state !== "succeeded")
    throw refusal("wrong_state", `${id} has succeeded${since}; to run it once more: muster job retry ${latest.id}`);
  return latest.batchId === null ? { old: latest } : findMemberSeed(tx, user, latest, latest.batchId);
}

async function findMemberSeed(tx: Transaction, user: User, member: NodeRow, batchId: string): Promise<Seed> {
  const old = await requireLatest(tx, user, batchId);
  const { total, counts, allOrNothing } = only(await selectBatches(tx, [old.id]));
  if (allOrNothing) {
    if (isLive(old)) throw refusal("wrong_state", `${old.id} runs again only whole; wait for it, or cancel it first`);
    return { old };
  }
  const live = counts.blocked + counts.queued + counts.allocated + counts.running;
  const unsuccessful = total - counts.succeeded - live + (old.leftOut?.ended ?? 0);
  const leavesFailures = unsuccessful > (member.state === "succeeded" ? 0 : 1);
  return { old, member, leavesFailures, isPartial: leavesFailures || isLive(old) };
}

async function requireLatest(tx: Transaction, user: User, id: string): Promise<Latest> {
  const latest = (await findLatest(tx, user, [id])).get(id);
  if (!latest) throw noSuchJob(id);
  return latest;
}
