import { EXIT, exitCodeOf } from "../../../model/exit-codes.js";
import { isFailure, toJobState } from "../../../model/states.js";
import type { Transaction } from "../../platform/db/database.js";
import type { Context } from "../state/context.js";
import { selectReplacedBatches } from "../state/member-retry-store.js";
import { type NodeRow, selectNodes } from "../state/node-store.js";
import {
  lockPipelines,
  selectIdsDueToEnd,
  selectPipelineJobIds,
  storeCountedJobs,
  storeResult,
} from "../state/pipeline-store.js";

/** Ends those of the pipelines whose jobs have all ended. */
export async function endPipelines(context: Context, tx: Transaction, ids: string[]): Promise<void> {
  const { hooks, notifier } = context;
  const [mayEnd, replaced] = await Promise.all([selectIdsDueToEnd(tx, ids), selectReplacedBatches(tx, ids)]);
  const candidates = [...new Set([...mayEnd, ...replaced.map(({ waiterId }) => waiterId)])];
  if (candidates.length === 0) return;
  // A retry may be adding jobs to one of them, so they are read again once they are locked.
  const [, due] = await Promise.all([lockPipelines(tx, candidates), selectIdsDueToEnd(tx, candidates)]);
  await countMemberRetries(context, tx, candidates);
  if (due.length === 0) return;
  await Promise.all(
    due.map(async (id) => {
      const jobs = await selectNodes(tx, await selectPipelineJobIds(tx, [id], "counted"));
      storeResult(tx, id, decideResult(jobs));
    }),
  );
  hooks.onPipelinesEnded(tx, due);
  tx.afterCommit(() => {
    for (const id of due) notifier.send(`job:${id}`);
  });
}

/** The retry of a member counts in place of its batch only once all the other members have succeeded. */
async function countMemberRetries({ notifier }: Context, tx: Transaction, ids: string[]): Promise<void> {
  for (const { waiterId: id, neededId, latestId } of await selectReplacedBatches(tx, ids)) {
    const counted = await selectPipelineJobIds(tx, [id], "counted");
    storeCountedJobs(tx, id, [...counted.filter((jobId) => jobId !== neededId), latestId]);
    tx.afterCommit(() => notifier.send(`job:${id}`));
  }
}

/** A pipeline takes the exit code of its first job that went wrong. Allowed failures and skipped jobs do not count. */
function decideResult(jobs: NodeRow[]) {
  const unsuccessful = jobs.filter(({ verdict }) => verdict === "failure" || verdict === "cancel");
  const failed = unsuccessful.find(({ state, verdict }) => verdict === "failure" && isFailure(state));
  if (failed) {
    const exitCode = exitCodeOf({ state: toJobState(failed.state), exitCode: failed.exitCode ?? undefined });
    return { result: "failed", exitCode } as const;
  }
  if (unsuccessful.length > 0) return { result: "canceled", exitCode: EXIT.canceled } as const;
  return { result: "succeeded", exitCode: 0 } as const;
}
