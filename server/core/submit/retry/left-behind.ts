// Says what a retry did with the dependents: which reports it made anew, and which jobs it did not take along. It reads
// only what is stored, so that a repeated request gets the same answer.
import type { User } from "../../../base/access/callers.js";
import { canSee } from "../../../base/access/rights.js";
import type { Context } from "../../state/context.js";
import { canAccessPipeline } from "../../state/find-job.js";
import { type NodeRow, selectNodes } from "../../state/node-store.js";
import { selectPipelines } from "../../state/pipeline-store.js";
import {
  selectAffectedDependents,
  selectLatestIds,
  selectRenewedReports,
  selectReportReaders,
} from "../../state/retry-store.js";
import { findSpec } from "../../state/specs.js";
import { followsEveryRun, mayFollowRetry, maySubmit } from "./plan.js";

interface LeftBehind {
  id: string;
  name: string;
  reason: string;
}

const MAX_EXPLAINED = 100;
const NEEDS_RIGHTS = "ask an admin to retry it";

export async function describeDependents(context: Context, user: User, retries: { id: string }[]) {
  const retryIds = retries.map(({ id }) => id);
  const [reportIds, leftBehind] = await Promise.all([
    selectRenewedReports(context.db, retryIds),
    listLeftBehind(context, user, retryIds),
  ]);
  return { reportIds, leftBehind };
}

async function listLeftBehind(context: Context, user: User, retryIds: string[]): Promise<LeftBehind[]> {
  const { db } = context;
  const madeIds = new Set(retryIds);
  const findOthers = async (ids: string[]) => {
    const latestIds = [...(await selectLatestIds(db, ids)).values()].filter((id) => !madeIds.has(id));
    return selectNodes(db, latestIds);
  };
  const [affected, readers] = await Promise.all([
    selectAffectedDependents(db, retryIds).then(findOthers),
    selectReportReaders(db, retryIds).then(findOthers),
  ]);
  const staleIds = new Set(readers.filter(({ state }) => state === "succeeded").map(({ id }) => id));
  const jobs = new Map([...affected, ...readers].filter(mayFollowRetry).map((job) => [job.id, job]));

  const found: LeftBehind[] = [];
  for (const job of jobs.values()) {
    if (found.length === MAX_EXPLAINED) break;
    const reason = await explain(context, user, job, staleIds.has(job.id));
    const isVisible = canSee(user, job);
    if (reason) found.push({ id: isVisible ? job.id : "", name: isVisible ? job.name : "", reason });
  }
  return found;
}

/** `hasReadReport` says that the job succeeded on the strength of a report that the retry makes anew. */
async function explain(context: Context, user: User, job: NodeRow, hasReadReport: boolean) {
  const { id, unmet, pipelineId } = job;
  const spec = await findSpec(context, context.db, id);
  if (unmet === null && !hasReadReport && !followsEveryRun(spec)) return undefined;
  if (!canSee(user, job)) return `it is in a pool that this token does not reach; ${NEEDS_RIGHTS}`;
  const [pipeline] = await selectPipelines(context.db, pipelineId ? [pipelineId] : []);
  if (pipeline && !canAccessPipeline(user, pipeline))
    return `its pipeline uses a pool that this token does not reach; ${NEEDS_RIGHTS}`;
  if (!maySubmit(context, user, spec)) return `this token's role may not submit it; ${NEEDS_RIGHTS}`;
  if (spec.interactive) return "it had its submitter's stdin, which is not kept; run it anew with -i";
  if (hasReadReport) return `it has succeeded, with the earlier report; to run it once more: muster job retry ${id}`;
  if (unmet === null) return undefined;
  if (pipeline) return `its pipeline takes more than this retry; to resume it: muster job retry ${pipeline.id}`;
  return `something else that it needs has not succeeded; see: muster job show ${id}`;
}
