// Turns a commit into a pipeline for each trigger that follows it, and ends those that a newer commit has outdated.
import { getErrorMessage } from "../../../model/errors.js";
import { isRetryable } from "../../../model/refusal.js";
import { truncate } from "../../../model/text.js";
import type { JobSpec } from "../../../proto/gen/muster/v1/job_pb.js";
import type { User } from "../../base/access/callers.js";
import type { Context } from "../../core/state/context.js";
import { cancelJobs } from "../../core/submit/cancel.js";
import { storePipeline } from "../../core/submit/pipeline.js";
import { type ValidatedJob, validateJobs } from "../../core/submit/validate.js";
import { only, type Queries, type Transaction } from "../../platform/db/database.js";
import { actAsRepo } from "../repos/common/access.js";
import type { HeadUpdate } from "../repos/common/consumer.js";
import { catchRefusal } from "../repos/common/failures.js";
import { setStatus } from "../repos/reports/outbox.js";
import type { Head } from "../repos/store/head-store.js";
import type { RepoRow } from "../repos/store/repo-store.js";
import type { ValidateMessage } from "./read-jobs.js";
import { formatStatusContext } from "./report.js";
import { isDue, isTrusted } from "./rules.js";
import * as store from "./store.js";

interface PreparedRun {
  trigger: store.TriggerRow;
  jobs: ValidatedJob[];
  problem?: string;
}

const MAX_NAME_LENGTH = 200;

export async function prepareRuns(context: Context, update: HeadUpdate, validate: ValidateMessage) {
  const { repo, head } = update;
  const listDue = (triggers: store.TriggerRow[]) => triggers.filter((trigger) => isDue({ trigger, head }));
  const triggers = listDue(await store.selectTriggers(context.db, repo.id));
  const storeFiles = createFileStorer(context, update);
  const runs: PreparedRun[] = [];
  for (const trigger of triggers) runs.push(await prepareRun(update, trigger, validate, storeFiles));
  return async (tx: Transaction) => {
    // Whoever takes a secret away from a trigger must not see it given once more.
    const current = listDue(await store.lockTriggers(tx, repo.id));
    if (JSON.stringify(current) !== JSON.stringify(triggers)) throw new Error("a trigger was changed meanwhile");
    for (const run of runs) await storeRun(context, tx, update, run);
  };
}

/** A push's pipeline is left to finish, since it may be in the middle of a release. */
export async function supersedeRuns(context: Context, repo: RepoRow, head: Head): Promise<void> {
  const { db } = context;
  await store.deleteEarlierProblems(db, head);
  if (!head.pull) return;
  for (const { id, pools } of await store.selectEarlierLivePipelines(db, head)) {
    try {
      await cancelJobs(context, await actInPools(db, repo, pools), [id], false);
    } catch (error) {
      // A refusal lasts, as when the repository has left the pool, and must not hold up the new commit.
      if (isRetryable(error)) throw error;
      context.log.warn(`repository ${repo.name} cannot cancel the outdated ${id}: ${getErrorMessage(error)}`);
    }
  }
}

async function prepareRun(
  update: HeadUpdate,
  trigger: store.TriggerRow,
  validate: ValidateMessage,
  storeFiles: (pool: string) => Promise<string>,
): Promise<PreparedRun> {
  const occasion = { repo: update.repo, head: update.head, trigger };
  const { readJobs } = await import("./read-jobs.js");
  const { specs, problem } = await readJobs(occasion, update, validate);
  if (!specs) return { trigger, jobs: [], problem };
  try {
    const withFiles: JobSpec[] = [];
    for (const spec of specs) withFiles.push({ ...spec, inputs: [await storeFiles(spec.pool)] });
    const { jobs } = await validateJobs(withFiles);
    const retriedTrust = isTrusted(occasion) ? undefined : "planner";
    return { trigger, jobs: jobs.map((job): ValidatedJob => ({ ...job, retriedTrust })) };
  } catch (error) {
    if (isRetryable(error)) throw error;
    return { trigger, jobs: [], problem: getErrorMessage(error) };
  }
}

/** The server hands the jobs their files, so none has a use for the forge's token. They are stored once for each pool. */
function createFileStorer(context: Context, { repo, files }: HeadUpdate): (pool: string) => Promise<string> {
  const digests = new Map<string, string>();
  return async (pool) => {
    const digest =
      digests.get(pool) ?? (await files.storeAsInput(context, await actInPools(context.db, repo, [pool]), pool)).digest;
    digests.set(pool, digest);
    return digest;
  };
}

async function storeRun(context: Context, tx: Transaction, { repo, head }: HeadUpdate, run: PreparedRun) {
  const { trigger, jobs } = run;
  let pipelineId: string | null = null;
  const submit = async () => {
    const own = await actInPools(tx, repo, [...new Set(jobs.map(({ spec }) => spec.pool))]);
    // Untrusted jobs count as another user for fair share, so that they cannot hold up the repository's releases.
    const userId = isTrusted({ repo, trigger, head }) ? own.token.userId : `${own.token.userId}/untrusted`;
    const user = { ...own, token: { ...own.token, userId } };
    const name = `${repo.name} ${head.pull ? `#${head.pull.number}` : head.branch}: ${trigger.name}`;
    pipelineId = (await storePipeline(context, tx, user, truncate(name, MAX_NAME_LENGTH), jobs)).id;
  };
  const problem = run.problem ?? (await catchRefusal(tx, submit)) ?? "";
  const statusContext = formatStatusContext(trigger, head);
  const { ref, commit, version } = head;
  const place = { repoId: repo.id, ref, commit, triggerName: trigger.name };
  store.upsertRun(tx, { ...place, version, statusContext, pipelineId, problem });
  if (problem)
    setStatus(tx, repo.id, commit, {
      context: statusContext,
      state: "failure",
      description: problem,
      path: `repos/${repo.name}`,
    });
}

async function actInPools(db: Queries, repo: RepoRow, pools: string[]): Promise<User> {
  const users: User[] = [];
  for (const pool of pools) users.push(await actAsRepo(db, repo.id, "operator", { pool }));
  return { ...only(users), rights: users.flatMap(({ rights }) => rights) };
}
