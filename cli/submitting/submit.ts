import type { Command } from "commander";
import PQueue from "p-queue";
import { requireField } from "../../client/connection/replies.js";
import { connectForJobs, type JobClient, type JobInit, type SubmitOptions } from "../../client/job-client.js";
import { combineExitCodes } from "../../model/batches.js";
import { exitCodeOf } from "../../model/exit-codes.js";
import { type Job, JobState } from "../../proto/gen/muster/v1/job_pb.js";
import { readDefaultPool } from "../flags/default-pool.js";
import type { OutputOptions } from "../flags/remote.js";
import { followJob, waitForJob } from "../following/job.js";
import { FOR_EVER, followAll } from "../following/many.js";
import { followPipeline } from "../following/pipeline.js";
import { printJobs } from "../output/jobs.js";
import { printLines } from "../output/print.js";
import type { WaitReporter } from "../output/wait-reporter.js";
import { note, useMusterFailureCode } from "../terminal/failure.js";
import { dryRun } from "./dry-run.js";
import { uploadInputs } from "./inputs.js";
import { InterruptibleSubmitter } from "./interruptible-submitter.js";
import { completeNeeds } from "./needs.js";
import { sendWithCommits } from "./own-git.js";

const PARALLEL_CALLS = 8;

export interface RequestedJob {
  spec: JobInit;
  /** Absolute paths. */
  inputs: string[];
}

export interface SubmitFlags extends OutputOptions {
  detach?: boolean;
  dryRun?: boolean;
  idempotencyKey?: string;
  interactive?: boolean;
  tty?: boolean;
}

/**
 * Submits the jobs, and follows them unless the flags say otherwise. It is all that `run` and `submit` do once they
 * have read the jobs.
 */
export async function submitAndFollow(
  command: Command,
  flags: SubmitFlags,
  given: RequestedJob[],
  pipeline?: SubmitOptions["pipeline"],
): Promise<void> {
  useMusterFailureCode();
  const submitter = new InterruptibleSubmitter(connectForJobs, command, "canceling; press Ctrl-C again to force");
  const { muster, waitReporter } = submitter;
  const requested = await completeNeeds(muster, given);
  if (flags.dryRun) return dryRun(muster, fillDefaultPool(requested), flags);
  const submitted = sendWithCommits(await uploadAndAttachInputs(muster, requested), (specs) =>
    muster.submitAll(specs, { idempotencyKey: flags.idempotencyKey, pipeline }),
  );
  const jobs = await (flags.detach ? submitted : submitter.guard(submitted));
  const ids = jobs.map(({ id }) => id);
  const printsOneJob = command.name() === "run";
  const pipelineId = jobs[0]?.pipelineId;
  if (pipelineId) note(`submitted ${pipelineId}`);
  if (flags.detach) return flags.json ? printJobs(jobs, printsOneJob, flags) : printLines(ids);

  let hasEnded = false;
  process.once("exit", () => {
    // A job does not outlive the input that it still needs.
    if (hasEnded || (flags.interactive && !process.stdin.readableEnded)) return;
    const live = pipelineId ? [pipelineId] : ids;
    note(`${live.length > 1 ? "the jobs go" : `${live} goes`} on; to stop: muster job cancel ${live.join(" ")}`);
  });
  const finishInput = flags.interactive
    ? (await import("../tunnels/attach.js")).attachToJob(command, requireField(ids[0]), flags.tty === true)
    : undefined;
  const { ended, exitCode } = await followSubmitted(muster, jobs, flags, waitReporter);
  hasEnded = true;
  await finishInput?.();
  const saving = new Set(jobs.filter((_, index) => requested[index]?.spec.artifacts?.length).map(({ name }) => name));
  const mayHaveSaved = ended.filter(({ startedAt, name }) => startedAt && saving.has(name));
  for (const { id, name } of await keepJobsWithArtifacts(muster, mayHaveSaved)) {
    note(`to get the artifacts${ended.length > 1 ? ` of ${name}` : ""}: muster job download ${id}`);
  }
  if (flags.json) printJobs(ended, printsOneJob, flags);
  process.exitCode = exitCode;
}

/** The output of a single job has no labels, whether it is in a pipeline or not. */
async function followSubmitted(muster: JobClient, jobs: Job[], flags: OutputOptions, waitReporter: WaitReporter) {
  const [first] = jobs;
  const pipelineId = first?.pipelineId;
  const options = { output: !flags.json, results: process.stderr };
  if (first && jobs.length === 1 && !first.members) {
    const job = await followSingleJob(muster, first, flags, waitReporter);
    return { ended: [job], exitCode: exitCodeOf(pipelineId ? await muster.wait(pipelineId, FOR_EVER) : job) };
  }
  if (pipelineId) {
    const followed = await followPipeline(muster, pipelineId, options, waitReporter);
    return { ended: followed.jobs, exitCode: exitCodeOf(followed.pipeline) };
  }
  const ended = await followAll(muster, jobs, options, waitReporter);
  return { ended, exitCode: combineExitCodes(ended) };
}

/** It serves only a hint, so a failure to ask must not change how the command ends. */
async function keepJobsWithArtifacts(muster: JobClient, jobs: Job[]): Promise<Job[]> {
  const queue = new PQueue({ concurrency: PARALLEL_CALLS });
  const found = await queue.addAll(
    jobs.map(
      ({ id }) =>
        () =>
          muster.hasArtifacts(id).catch(() => false),
    ),
  );
  return jobs.filter((_, index) => found[index]);
}

/** Uploads the inputs, and returns the specs with their digests. */
export async function uploadAndAttachInputs(muster: JobClient, given: RequestedJob[]): Promise<JobInit[]> {
  const requested = fillDefaultPool(given);
  const digests = await uploadInputs(
    muster,
    requested.map(({ spec, inputs }) => ({ pool: spec.pool ?? "", paths: inputs })),
  );
  return requested.map(({ spec }, index) => ({ ...spec, inputs: digests[index] ?? [] }));
}

function fillDefaultPool(requested: RequestedJob[]): RequestedJob[] {
  return requested.map(({ spec, inputs }) => ({ spec: { ...spec, pool: spec.pool || readDefaultPool() }, inputs }));
}

async function followSingleJob(
  muster: JobClient,
  job: Job,
  { json }: OutputOptions,
  waitReporter: WaitReporter,
): Promise<Job> {
  waitReporter.update(job);
  const ended = await (json ? waitForJob : followJob)(muster, job.id, waitReporter);
  const { id, state, reason, plainExit } = ended;
  // A script learns of a plain exit from the exit code, and expects nothing on stderr but the command's own output.
  if (state !== JobState.SUCCEEDED && (!plainExit || process.stderr.isTTY)) {
    note(state === JobState.FAILED ? `job ${id} failed: ${reason}` : `job ${id} ${reason}`);
  }
  return ended;
}
