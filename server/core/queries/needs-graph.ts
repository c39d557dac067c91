import { isBatchId, isPipelineId } from "../../../model/ids.js";
import type { User } from "../../base/access/callers.js";
import { listWholePools } from "../../base/access/rights.js";
import type { Context } from "../state/context.js";
import { findBatch, findJob, findPipeline } from "../state/find-job.js";
import { getSpecId } from "../state/job-store.js";
import { type GraphVertex, selectEdgesAmong, selectNeighbours } from "../state/need-store.js";
import { selectNodes } from "../state/node-store.js";
import { selectPipelineEdges, selectPipelineJobIds } from "../state/pipeline-store.js";
import { describeAll } from "./read-job.js";

const MAX_JOBS = 200;

/** Searches breadth first from one job, and never through a job that the user may not see. */
export async function getJobGraph(context: Context, user: User, id: string) {
  const { db } = context;
  if (isPipelineId(id)) return getPipelineGraph(context, user, id);
  const specId = isBatchId(id) ? (await findBatch(db, user, id)).id : getSpecId(await findJob(db, user, id));
  const found: GraphVertex[] = [{ id, specId }];
  let frontier = [...found];
  while (frontier.length > 0 && found.length <= MAX_JOBS) {
    frontier = await selectNeighbours(db, frontier, toIds(found), listWholePools(user), MAX_JOBS + 1 - found.length);
    found.push(...frontier);
  }
  const nearest = found.slice(0, MAX_JOBS);
  const jobs = await describeAll(context, toIds(nearest));
  return {
    jobs: jobs.sort((a, b) => Number(a.sequence - b.sequence)),
    edges: await selectEdgesAmong(db, nearest),
    truncated: found.length > MAX_JOBS,
  };
}

async function getPipelineGraph(context: Context, user: User, id: string) {
  const { db } = context;
  await findPipeline(db, user, id);
  const all = await selectNodes(db, await selectPipelineJobIds(db, [id], "counted"));
  const ids = toIds(all.slice(0, MAX_JOBS));
  const [jobs, edges] = await Promise.all([describeAll(context, ids), selectPipelineEdges(db, ids)]);
  return { jobs, edges, truncated: all.length > MAX_JOBS };
}

function toIds(vertices: { id: string }[]): string[] {
  return vertices.map(({ id }) => id);
}
