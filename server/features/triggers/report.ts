// Tells the forge how the triggers' pipelines are doing.
import { shortenCommit } from "../../../model/repos.js";
import { isFailure } from "../../../model/states.js";
import { truncate } from "../../../model/text.js";
import { JobState } from "../../../proto/gen/muster/v1/job_pb.js";
import { describePipeline } from "../../core/queries/pipelines.js";
import type { Context } from "../../core/state/context.js";
import { selectNodes } from "../../core/state/node-store.js";
import { type PipelineSummary, selectPipelineJobIds, selectSummaries } from "../../core/state/pipeline-store.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { toCodeSpan } from "../repos/reports/markdown.js";
import { refreshComment, setStatus } from "../repos/reports/outbox.js";
import type { Head } from "../repos/store/head-store.js";
import type { CommitStatus } from "../repos/store/report-store.js";
import { markReported, type RunRow, selectLeadingRun, selectRuns, selectUnsettledRuns } from "./store.js";

type Progress = Pick<CommitStatus, "state" | "description">;

const MAX_PROBLEM_LENGTH = 500;
const MAX_NAMES_LENGTH = 130;
const CUT_SHORT = "\n- The commit's statuses have the rest.";

/**
 * A commit may be on several branches and in a pull request, where it runs with different rights, so each has a status
 * of its own. That of pull requests never changes, so that a branch's protection can require it.
 */
export function formatStatusContext({ name }: { name: string }, { pull, branch }: Head): string {
  return `muster/${name}/${pull ? "pull-request" : `push/${branch}`}`;
}

export async function reportRuns({ db }: Context): Promise<void> {
  const runs = await selectUnsettledRuns(db);
  const pipelines = await selectPipelines(db, runs);
  for (const run of runs) {
    const pipeline = pipelines.get(run.pipelineId);
    const progress = pipeline && describeProgress(pipeline);
    if (!progress || progress.description === run.reported) continue;
    await db.transaction(async (tx) => {
      const isCurrent = await markReported(tx, run, progress.description, progress.state !== "pending");
      if (!isCurrent) return;
      await reportLeadingRun(tx, run);
      refreshComment(tx, run.repoId, run.ref);
    });
  }
}

/** A run that never began leaves its problem as the status, where it was put then. */
async function reportLeadingRun(tx: Transaction, run: RunRow): Promise<void> {
  const { pipelineId } = (await selectLeadingRun(tx, run)) ?? run;
  const [pipeline] = await selectSummaries(tx, pipelineId ? [pipelineId] : []);
  if (!pipeline) return;
  const { state, description: word } = describeProgress(pipeline);
  const failed = await nameFailedJobs(tx, pipeline);
  const description = failed ? `${word}: ${failed}` : word;
  const status = { state, description, context: run.statusContext, path: `pipelines/${pipeline.id}` };
  setStatus(tx, run.repoId, run.commit, status);
}

/** A line for each trigger, as far as they fit. */
export async function renderRuns({ db, settings }: Context, head: Head, maxLength: number): Promise<string> {
  const runs = await selectRuns(db, head);
  if (runs.length === 0) return "";
  const pipelines = await selectPipelines(db, runs);
  let section = `### Jobs for ${shortenCommit(head.commit)}\n`;
  for (const { triggerName, pipelineId, problem } of runs) {
    const pipeline = pipelines.get(pipelineId);
    const result = pipeline
      ? `[${describeProgress(pipeline).description}](${settings.publicUrl}/pipelines/${pipeline.id})`
      : `Did not run: ${toCodeSpan(problem, MAX_PROBLEM_LENGTH)}`;
    const failed = pipeline && (await nameFailedJobs(db, pipeline));
    const line = `\n- ${toCodeSpan(triggerName)}: ${result}${failed ? ` in ${toCodeSpan(failed)}` : ""}`;
    if (section.length + line.length + CUT_SHORT.length > maxLength) return section + CUT_SHORT;
    section += line;
  }
  return section;
}

async function selectPipelines(db: Queries, runs: RunRow[]): Promise<Map<string | null, PipelineSummary>> {
  const ids = runs.flatMap(({ pipelineId }) => pipelineId ?? []);
  return new Map((await selectSummaries(db, ids)).map((summary) => [summary.id, summary]));
}

/** Leaves out allowed failures, and the jobs that were only canceled because of another. */
async function nameFailedJobs(db: Queries, { id, result }: PipelineSummary): Promise<string> {
  if (result !== "failed") return "";
  const jobs = await selectNodes(db, await selectPipelineJobIds(db, [id], "counted"));
  const failed = jobs.filter(({ state, verdict }) => verdict === "failure" && isFailure(state));
  return truncate(failed.map(({ name }) => name).join(", "), MAX_NAMES_LENGTH);
}

/** It has no user's text, and changes only a few times in a pipeline's life, since each change is a call to the forge. */
function describeProgress(summary: PipelineSummary): Progress {
  const { state, awaitsApproval } = describePipeline(summary);
  if (state === JobState.SUCCEEDED) return { state: "success", description: "Succeeded" };
  if (state === JobState.FAILED) return { state: "failure", description: "Failed" };
  if (state === JobState.CANCELED) return { state: "error", description: "Canceled" };
  if (awaitsApproval) return { state: "pending", description: "Waits for approval" };
  return { state: "pending", description: state === JobState.RUNNING ? "Running" : "Queued" };
}
