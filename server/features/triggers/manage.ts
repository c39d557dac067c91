import { posix } from "node:path";
import { refusal, refusalOf } from "../../../model/refusal.js";
import { findAudienceProblem } from "../../../model/secrets.js";
import { printable, quoted } from "../../../model/text.js";
import type { SetTriggerRequest, TriggerSettings } from "../../../proto/gen/muster/v1/trigger_service_pb.js";
import type { User } from "../../base/access/callers.js";
import { canSee, requireAccess } from "../../base/access/rights.js";
import { audit } from "../../base/audit/audit.js";
import { getDefaultPool } from "../../base/pools/access.js";
import { selectSealedSecrets } from "../../base/secrets/store.js";
import { describePipeline } from "../../core/queries/pipelines.js";
import type { Context } from "../../core/state/context.js";
import { selectSummaries } from "../../core/state/pipeline-store.js";
import type { Queries } from "../../platform/db/database.js";
import { toTimestamp } from "../../platform/db/timestamps.js";
import { findVisibleRepo, requireMayConnect } from "../repos/common/access.js";
import { openBranch } from "../repos/common/revision.js";
import type { RepoRow } from "../repos/store/repo-store.js";
import type { ValidateMessage } from "./read-jobs.js";
import type { Occasion } from "./rules.js";
import * as store from "./store.js";

type NewTrigger = Occasion["trigger"];

const MAX_TRIGGERS = 20;
const MAX_NAME_LENGTH = 100;
const LOCK = { lock: "triggers" };

export async function setTrigger(context: Context, user: User, request: SetTriggerRequest, validate: ValidateMessage) {
  const { db } = context;
  const repo = await findVisibleRepo(db, user, request.repo);
  if (!request.settings) throw refusal("invalid", "a trigger needs settings");
  const trigger = buildTrigger(user, repo, request.name, request.settings);
  // These checks come before the server reads the repository for this user.
  await requireMaySet(db, user, repo, trigger);
  const warning = await findFileProblem(context, repo, trigger, validate);
  return db.transaction(async (tx) => {
    await requireMaySet(tx, user, repo, trigger);
    const row = await store.upsertTrigger(tx, trigger);
    audit(tx, user, { action: "trigger.set", subject: repo.name, pool: row.pools, detail: summarize(row) });
    return { trigger: await describeTrigger(tx, repo.name, row), warning };
  }, LOCK);
}

export async function listTriggers({ db }: Context, user: User, repoName: string) {
  const repo = repoName ? await findVisibleRepo(db, user, repoName) : undefined;
  const rows = await store.selectTriggersWithRepos(db, repo?.id);
  return Promise.all(rows.filter((row) => isVisible(user, row)).map((row) => describeTrigger(db, row.repo, row)));
}

export function deleteTrigger({ db }: Context, user: User, repoName: string, name: string): Promise<void> {
  return db.transaction(async (tx) => {
    const repo = await findVisibleRepo(tx, user, repoName);
    const trigger = (await store.selectTriggers(tx, repo.id)).find((each) => each.name === name);
    if (!trigger || !isVisible(user, trigger))
      throw refusal("not_found", `repository ${repo.name} has no trigger ${quoted(name)}; see: muster repo triggers`);
    for (const pool of trigger.pools) requireAccess(user, { pool });
    store.deleteTriggerRows(tx, trigger);
    audit(tx, user, { action: "trigger.delete", subject: repo.name, pool: trigger.pools, detail: name });
  }, LOCK);
}

function buildTrigger(user: User, repo: RepoRow, givenName: string, settings: TriggerSettings): NewTrigger {
  const { onPush, onPullRequest } = settings;
  const file = posix.normalize(settings.file.trim().replaceAll("\\", "/"));
  const name = givenName || file;
  const distinct = (texts: string[]) => [...new Set(texts)];
  const branches = distinct(settings.branches.map((branch) => branch.replace(/^refs\/heads\//, "")));
  const badBranch = branches.find((branch) => /[\s?[\]^~:\\]/.test(branch));
  const problem = [
    /^(\/|\.\.?(\/|$))|\/$/.test(file) && `${quoted(file)} is not a file's path from the repository's root`,
    printable(name + file) !== name + file && "a trigger's name and file must have no control characters",
    name.length > MAX_NAME_LENGTH && `a trigger's name has at most ${MAX_NAME_LENGTH} characters; give one with --name`,
    !onPush && !onPullRequest && "a trigger runs on push, on pull-request, or on both",
    onPush &&
      onPullRequest &&
      settings.secrets.length + settings.audiences.length > 0 &&
      "every pull request would get those secrets and identities too; set one trigger --on push and one --on pull-request, each with a --name",
    badBranch && `${quoted(badBranch)} matches no branch; write a name, with * for any text`,
    ...settings.audiences.map(findAudienceProblem),
  ].find(Boolean);
  if (problem) throw refusal("invalid", problem);
  const ownPools = repo.pools.length === 1 ? repo.pools : [getDefaultPool(user)];
  return {
    repoId: repo.id,
    name,
    file,
    onPush,
    onPullRequest,
    branches,
    onlyJobs: distinct(settings.only),
    pools: settings.pools.length > 0 ? distinct(settings.pools) : ownPools,
    secrets: distinct(settings.secrets),
    audiences: distinct(settings.audiences),
    setBy: user.name,
  };
}

/** Replacing a trigger also takes the right to delete the old one, whose pools may be another team's. */
async function requireMaySet(db: Queries, user: User, repo: RepoRow, { name, pools, secrets }: NewTrigger) {
  for (const pool of pools) await requireMayConnect(db, user, repo.name, pool);
  const existing = await store.selectTriggers(db, repo.id);
  const old = existing.find((each) => each.name === name);
  if (old && !isVisible(user, old))
    throw refusal(
      "already_exists",
      `repository ${repo.name} has a trigger ${quoted(name)} in another pool; add --name`,
    );
  for (const pool of old?.pools ?? []) requireAccess(user, { pool });
  if (!old && existing.length >= MAX_TRIGGERS)
    throw refusal("wrong_state", `repository ${repo.name} has reached the limit of ${MAX_TRIGGERS} triggers`);
  const ids = pools.flatMap((pool) => secrets.map((secret) => ({ pool, name: secret })));
  const found = ids.length > 0 ? await selectSealedSecrets(db, ids) : [];
  const missing = secrets.find((secret) => !found.some((each) => each.name === secret));
  if (missing !== undefined)
    throw refusal("invalid", `pool ${pools.join(" or ")} has no secret ${quoted(missing)}; see: muster secret list`);
}

/** Refuses a branch that does not exist, and tries the file on the first that is named, or else on the default one. */
async function findFileProblem(context: Context, repo: RepoRow, trigger: NewTrigger, validate: ValidateMessage) {
  const named = trigger.branches.filter((branch) => !branch.includes("*"));
  const [branch = repo.defaultBranch, ...others] = named;
  for (const other of others) await openBranch(context, repo, other);
  const source = await openBranch(context, repo, branch).catch((error) => {
    // A new repository has no branch yet.
    if (named.length > 0 || refusalOf(error) !== "invalid") throw error;
  });
  if (!source) return "";
  const { readJobs } = await import("./read-jobs.js");
  const pull = trigger.onPullRequest ? { number: 1, title: "", author: "", url: "", isFork: false } : null;
  const { problem } = await readJobs({ repo, trigger, head: { branch, pull } }, source, validate);
  return problem ? `on branch ${branch}, ${problem}` : "";
}

function isVisible(user: User, { pools }: store.TriggerRow): boolean {
  return pools.every((pool) => canSee(user, { pool }));
}

function summarize({ name, file, onPush, onPullRequest, branches, onlyJobs, secrets, audiences }: store.TriggerRow) {
  const on = [onPush && "push", onPullRequest && "pull-request"].filter(Boolean);
  const lists = Object.entries({ file: [file], on, branches, only: onlyJobs, secrets, identities: audiences });
  return [name, ...lists.flatMap(([label, items]) => (items.length > 0 ? `${label} ${items.join(" ")}` : []))].join(
    ", ",
  );
}

async function describeTrigger(db: Queries, repo: string, row: store.TriggerRow) {
  const { name, file, onPush, onPullRequest, branches, onlyJobs, pools, secrets, audiences, setBy } = row;
  const run = await store.selectLastRun(db, row);
  const [pipeline] = await selectSummaries(db, run?.pipelineId ? [run.pipelineId] : []);
  const state = pipeline && describePipeline(pipeline).state;
  return {
    repo,
    name,
    settings: { file, onPush, onPullRequest, branches, only: onlyJobs, pools, secrets, audiences },
    setBy,
    setAt: toTimestamp(row.setAt),
    lastRun: run && { ...run, state, pipelineId: run.pipelineId ?? "", createdAt: toTimestamp(run.createdAt) },
  };
}
