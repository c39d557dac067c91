import type { Command } from "commander";
import type { Muster } from "../../client/connect.js";
import { requireField } from "../../client/connection/replies.js";
import { combineExitCodes } from "../../model/batches.js";
import { EXIT, exitCodeOf } from "../../model/exit-codes.js";
import { getBatchId, isBatchId, isPipelineId } from "../../model/ids.js";
import { JOB_STATES, type JobStateName, LIVE_JOB_STATES, toJobState } from "../../model/states.js";
import type { Job } from "../../proto/gen/muster/v1/job_pb.js";
import { connectFromFlags } from "../flags/connect.js";
import { addConnectionOptions, addRemoteCommand, type OutputOptions } from "../flags/remote.js";
import { acceptShortIds } from "../flags/short-ids.js";
import { integer, listed, nonEmpty, oneOf, onlyOnce, withCompletions } from "../flags/values.js";
import { showLogs, waitForJob } from "../following/job.js";
import { followAll, showInTurn } from "../following/many.js";
import { followPipeline } from "../following/pipeline.js";
import { findTails } from "../following/tails.js";
import { JOB, printJobs, printPipeline } from "../output/jobs.js";
import { printList, printOne } from "../output/print.js";
import { WaitReporter } from "../output/wait-reporter.js";
import { note, UsageError, useMusterFailureCode } from "../terminal/failure.js";
import { confirm } from "../terminal/prompts.js";
import { addApprovalCommands } from "./job-approve.js";
import { addDeleteCommand } from "./job-delete.js";
import { describeWithOwners } from "./job-owners.js";
import { addReleaseCommand } from "./job-release.js";
import { addRetryCommand } from "./job-retry.js";
import { addTunnelCommands } from "./tunnels.js";

interface Filters {
  state?: JobStateName[];
  pool?: string;
  name?: string;
  batch?: string;
  search?: string;
  pipelines?: boolean;
  mine?: boolean;
  notMine?: boolean;
  foldBatches?: boolean;
}

interface LogFlags {
  follow?: boolean;
  attempt?: number;
  tail?: number;
  timestamps?: boolean;
}

const PAGE_SIZE = 1000;

export function addJobCommands(program: Command): void {
  const job = program
    .command("job")
    .description(
      "List, follow, enter, approve, cancel and retry jobs. A batch's or a pipeline's ID works in place of a job's.",
    );
  acceptShortIds(job, "job");

  addFilterFlags(addRemoteCommand(job, "list [id]", "List jobs, or those of a batch or a pipeline, newest first."))
    .option("--mine", "only those that you submitted")
    .option("--pipelines", "list pipelines in place of jobs")
    .option(
      "--search <text>",
      "only with this text in the name, ID, item, agent, submitter or schedule, in any letter case",
      nonEmpty,
    )
    .option("--limit <n>", "how many to show", integer(1, 1_000_000_000), 50)
    .option("--all", "show every job that matches")
    .action(
      async (
        batch: string | undefined,
        options: Filters & OutputOptions & { limit: number; all?: boolean },
        command: Command,
      ) => {
        const limit = options.all ? Number.POSITIVE_INFINITY : options.limit;
        // One large batch would fill the table. A script, or a search by state, is after the members themselves.
        const foldBatches = !options.json && !options.state;
        const filters = { batch, ...options, foldBatches };
        printList(JOB, await listJobs(connectFromFlags(command), filters, limit), options);
      },
    );

  addRemoteCommand(job, "show <id>", "Show a job, with its attempts and events, or a pipeline with its jobs.").action(
    show,
  );

  addConnectionOptions(job.command("logs <id>"))
    .description("Write a job's stdout to stdout, and its stderr to stderr.")
    .option("-f, --follow", "go on until the job has ended")
    .option("--attempt <n>", "only this attempt (default: the latest)", integer(1, 1_000_000))
    .option("--tail <n>", "only the last lines, of both streams together", integer(0, 1_000_000_000))
    .option("--timestamps", "start each line with the time at which it was written, in UTC")
    .action(logs);

  addRemoteCommand(job, "wait <id...>", "Wait for jobs, and exit with the code of the first that went wrong.")
    .option("--ready", "wait only until each job's probe passes; one that ends first is a failure")
    .action(wait);

  addFilterFlags(
    addRemoteCommand(job, "cancel [id...]", "Cancel jobs, by ID or by filter. Returns once the cancel is stored."),
  )
    .option("--all", "every live job of yours")
    .option("--all-users", "let a filter reach the jobs of other users too, as IDs and --batch always do")
    .option("--force", "kill at once, with no grace period")
    .option("-y, --yes", "do not ask before canceling by filter")
    .action(cancel);

  addRetryCommand(job);
  addApprovalCommands(job);
  addReleaseCommand(job);
  addDeleteCommand(job);
  addTunnelCommands(job);
}

function addFilterFlags(command: Command): Command {
  const state = (text: string) => oneOf(JOB_STATES)(text.replace("-", "_").replace(/cancelled/i, "canceled"));
  return command
    .option("--state <state>", "only in this state; may be repeated", withCompletions(JOB_STATES, listed(state)))
    .option("--pool <pool>", "only in this pool", onlyOnce(nonEmpty))
    .option("--name <name>", "only with this name", onlyOnce(nonEmpty))
    .option("--batch <id>", "only the members of this batch", onlyOnce(nonEmpty));
}

async function listJobs(
  muster: Muster,
  { state = [], pool, name, batch: parentId = "", search, pipelines, mine, notMine, foldBatches }: Filters,
  limit: number,
): Promise<Job[]> {
  const jobs: Job[] = [];
  let pageToken = "";
  do {
    const pageSize = Math.min(PAGE_SIZE, limit - jobs.length);
    const page = await muster.jobs.listJobs({
      states: state.map(toJobState),
      pool,
      name,
      [isPipelineId(parentId) ? "pipelineId" : "batchId"]: parentId,
      pipelines,
      mine,
      notMine,
      foldBatches,
      search,
      pageSize,
      pageToken,
    });
    jobs.push(...page.jobs);
    pageToken = page.nextPageToken;
  } while (pageToken && jobs.length < limit);
  return jobs;
}

async function listMembers(muster: Muster, batchId: string): Promise<Job[]> {
  return (await listJobs(muster, { batch: batchId }, Number.POSITIVE_INFINITY)).reverse();
}

async function show(id: string, options: OutputOptions, command: Command): Promise<void> {
  const muster = connectFromFlags(command);
  const job = requireField((await muster.jobs.getJob({ id })).job);
  if (isPipelineId(id) && !options.json) printPipeline(job, await muster.listPipelineJobs(id));
  else printOne(JOB, job, options);
}

async function logs(id: string, { follow, attempt, tail, timestamps }: LogFlags, command: Command): Promise<void> {
  const waitReporter = new WaitReporter();
  const muster = connectFromFlags(command, { onRetry: waitReporter.onRetry });
  const isPipeline = isPipelineId(id);
  if (!isBatchId(id) && !isPipeline) {
    const laterAttempts = follow && attempt === undefined;
    await showLogs(muster, id, { follow, attempt, laterAttempts, tail, timestamps }, waitReporter);
    return;
  }
  if (follow && attempt)
    throw new UsageError("a batch or a pipeline is followed through all attempts; leave out --attempt or --follow");
  if (!follow) {
    await showInTurn(muster, await listSingleJobs(muster, id), { attempt, tail, timestamps }, isPipeline);
    return;
  }
  const starts = tail === undefined ? undefined : await findTails(muster, await listSingleJobs(muster, id), tail);
  const options = { output: true, results: process.stderr, timestamps, starts };
  if (!isPipeline) {
    await followAll(muster, [requireField((await muster.jobs.getJob({ id })).job)], options, waitReporter);
    return;
  }
  for (const job of await muster.listPipelineJobs(id))
    await showInTurn(muster, await listInheritedMembers(muster, job), { tail, timestamps }, true);
  await followPipeline(muster, id, options, waitReporter);
}

/** Lists a batch's members, or a pipeline's jobs with each batch's members in its place. */
async function listSingleJobs(muster: Muster, id: string): Promise<Job[]> {
  if (!isPipelineId(id)) return listMembers(muster, id);
  const lists: Job[][] = [];
  for (const job of await muster.listPipelineJobs(id))
    lists.push(await listInheritedMembers(muster, job), job.members ? await listMembers(muster, job.id) : [job]);
  return lists.flat();
}

/** Lists the members of earlier batches that a batch's retry has not run again. */
async function listInheritedMembers(muster: Muster, batch: Job): Promise<Job[]> {
  const batchIds = new Set<string>();
  const lists: Job[][] = [];
  for (let later = batch; later.inheritedMembers > 0; ) {
    batchIds.add(later.id);
    later = requireField((await muster.jobs.getJob({ id: later.retryOf })).job);
    const members = await listMembers(muster, later.id);
    lists.unshift(members.filter(({ retriedAs }) => !batchIds.has(getBatchId(retriedAs) ?? "")));
  }
  return lists.flat();
}

async function wait(ids: string[], options: OutputOptions & { ready?: boolean }, command: Command): Promise<void> {
  useMusterFailureCode();
  const waitReporter = new WaitReporter();
  const muster = connectFromFlags(command, { onRetry: waitReporter.onRetry, retryForMs: 10_000 });
  // A mistyped ID is reported now, and not after the others have ended.
  let jobs: Job[] = [];
  for (const id of new Set(ids)) jobs.push(requireField((await muster.jobs.getJob({ id })).job));
  if (options.ready) return waitUntilReady(muster, jobs, options, waitReporter);
  const printsEachResult = jobs.some(({ members }) => members) && !options.json;
  if (printsEachResult) jobs = await waitWithResults(muster, jobs, waitReporter);
  else for (const [index, { id }] of jobs.entries()) jobs[index] = await waitForJob(muster, id, waitReporter);
  jobs.sort((a, b) => Number(a.sequence - b.sequence));
  if (!printsEachResult) printJobs(jobs, ids.length === 1, options);
  process.exitCode = combineExitCodes(jobs);
}

/** Each pipeline gets a summary of its own. */
async function waitWithResults(muster: Muster, jobs: Job[], waitReporter: WaitReporter): Promise<Job[]> {
  const options = { output: false, results: process.stdout };
  const others = jobs.filter(({ id }) => !isPipelineId(id));
  const ended = others.length > 0 ? await followAll(muster, others, options, waitReporter) : [];
  for (const { id } of jobs.filter((job) => isPipelineId(job.id)))
    ended.push((await followPipeline(muster, id, options, waitReporter)).pipeline);
  return ended;
}

/** Waits until the probe of each job passes. For a batch, it waits for every member. */
async function waitUntilReady(
  muster: Muster,
  given: Job[],
  options: OutputOptions,
  waitReporter: WaitReporter,
): Promise<void> {
  const pipeline = given.find(({ id }) => isPipelineId(id));
  if (pipeline) throw new UsageError(`--ready takes jobs and batches; find them with: muster job list ${pipeline.id}`);
  const unprobed = given.find(({ spec }) => !spec?.ready);
  if (unprobed) throw new Error(`${unprobed.id} was submitted without --ready, so nothing tells when it is ready`);
  const jobs: Job[] = [];
  for (const job of given) {
    const members = job.members ? await listMembers(muster, job.id) : [job];
    for (const { id } of members) jobs.push(await waitForJob(muster, id, waitReporter, ({ ready }) => ready));
  }
  printJobs(jobs, given.length === 1 && !given[0]?.members, options);
  const ended = jobs.find(({ ready }) => !ready);
  if (!ended) return;
  note(`${ended.id} ended before it was ready: ${ended.reason}`);
  process.exitCode = exitCodeOf(ended) || EXIT.muster;
}

async function cancel(
  given: string[],
  options: Filters & OutputOptions & { all?: boolean; allUsers?: boolean; force?: boolean; yes?: boolean },
  command: Command,
): Promise<void> {
  const isFiltered = Boolean(options.state || options.pool || options.name || options.batch || options.all);
  if (isFiltered === given.length > 0)
    throw new UsageError("give either IDs, or --state, --pool, --name, --batch or --all");
  const muster = connectFromFlags(command);
  const ids = isFiltered ? await confirmMatches(muster, options) : given;
  const jobs: Job[] = [];
  for (let start = 0; start < ids.length; start += PAGE_SIZE) {
    jobs.push(
      ...(await muster.jobs.cancelJobs({ ids: ids.slice(start, start + PAGE_SIZE), force: options.force })).jobs,
    );
  }
  printJobs(jobs, given.length === 1, options, { ...JOB, none: "no live jobs match" });
  for (const { id, retriedAs } of jobs.filter((job) => job.retriedAs))
    note(`${id} had ended, and was retried; to stop that: muster job cancel ${retriedAs}`);
}

/**
 * Returns the IDs of the live jobs that the filters match, once the user has agreed. The newest come first, so that
 * waiting jobs are canceled before running ones make room for them.
 */
async function confirmMatches(
  muster: Muster,
  filters: Filters & { allUsers?: boolean; yes?: boolean },
): Promise<string[]> {
  if (filters.batch && !filters.state && !filters.pool && !filters.name) {
    const { submittedBy } = requireField((await muster.jobs.getJob({ id: filters.batch })).job);
    await confirm(`cancel every live member of the batch of ${submittedBy}`, filters.yes);
    return [filters.batch];
  }
  const state = LIVE_JOB_STATES.filter((live) => filters.state?.includes(live) ?? true);
  if (state.length === 0) return [];
  const list = (whose: Filters) => listJobs(muster, { ...filters, state, ...whose }, Number.POSITIVE_INFINITY);
  const mine = !filters.allUsers && !filters.batch;
  const [jobs, spared] = await Promise.all([list({ mine }), mine ? list({ notMine: true }) : []]);
  if (spared.length > 0) note(`sparing ${describeWithOwners(spared)}, from other users; --all-users includes them`);
  if (jobs.length > 0) await confirm(`cancel ${describeWithOwners(jobs)}`, filters.yes);
  return jobs.map(({ id }) => id);
}
