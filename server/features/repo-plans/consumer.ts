// Plans the workspaces that a push or a pull request touches.
import { getErrorMessage } from "../../../model/errors.js";
import { isRetryable } from "../../../model/refusal.js";
import type { Context } from "../../core/state/context.js";
import type { Transaction } from "../../platform/db/database.js";
import { actAsRepo } from "../repos/common/access.js";
import type { HeadConsumer, HeadUpdate } from "../repos/common/consumer.js";
import { catchRefusal } from "../repos/common/failures.js";
import { hasEnded } from "../repos/store/head-store.js";
import { findAncestors } from "../run-triggers/graph.js";
import { selectTriggers } from "../run-triggers/store.js";
import { selectWorkspace } from "../terraform/store/workspace-store.js";
import { findTouched } from "./files/touched.js";
import { RepoTree } from "./files/tree.js";
import { renderSection, reportPlans, reportPull, setWorkspaceStatus, sumUpPulls } from "./reports/report.js";
import { judgeRefusal } from "./reports/verdict.js";
import { holdAutoApply, releaseAutoApplies } from "./store/hold-store.js";
import * as store from "./store/link-store.js";
import { getFolder, type PlanSource, readRootModules, storeFiles, storePlan } from "./submit.js";

/** A pool's copy of the commit, or why it cannot have one. */
type Upload = { digest: string } | { problem: string };

export const planConsumer: HeadConsumer = {
  name: store.CONSUMER_NAME,

  follows: (db, repo, { branch }) => store.isFollowed(db, repo.id, branch),

  // A push supersedes only the plans of the workspaces that it touches, which `storePlan` does.
  async supersede({ db }, _repo, head) {
    if (!head.pull) return;
    await db.transaction(async (tx) => {
      store.supersedePull(tx, head);
      if (hasEnded(head)) await sumUpPulls(tx, head);
    });
  },

  async prepare(context, update) {
    const { repo, head, revision, authorIds } = update;
    const tree = await RepoTree.open(update.files);
    const workspaces = await listTouched(context, update, tree);
    const modules = await readRootModules(tree, workspaces.map(getFolder));
    const uploads = new Map<string, Upload>();
    for (const { pool } of workspaces) if (!uploads.has(pool)) uploads.set(pool, await upload(context, update, pool));
    const origin = {
      repoId: repo.id,
      ref: head.ref,
      headVersion: head.pull ? head.version : null,
      revision,
      authorIds,
    };
    const edges = head.pull ? [] : await selectTriggers(context.db);
    const names = new Set(workspaces.map(({ name }) => name));
    return async (tx) => {
      for (const workspace of workspaces) {
        const uploaded = uploads.get(workspace.pool) ?? { problem: "" };
        const module = modules.get(getFolder(workspace)) ?? [];
        const ancestors = [...findAncestors(edges, workspace.name).keys()];
        const submit = async (digest: string) => {
          const id = await plan(context, tx, workspace, { digest, origin, module });
          if (ancestors.some((name) => names.has(name))) holdAutoApply(tx, id, ancestors);
        };
        const problem =
          "problem" in uploaded ? uploaded.problem : await catchRefusal(tx, () => submit(uploaded.digest));
        if (problem === undefined) continue;
        store.storeRefusal(tx, head, workspace.name, problem);
        setWorkspaceStatus(
          tx,
          head,
          revision.proposed,
          workspace.name,
          judgeRefusal(problem),
          `workspaces/${workspace.name}`,
        );
      }
      if (head.pull) await reportPull(tx, head);
    };
  },

  async report(context) {
    await releaseAutoApplies(context.db);
    await reportPlans(context);
  },

  renderSection: (context, _repo, head, maxLength) => renderSection(context, head, maxLength),

  async listUses(db, repo) {
    const workspaces = await store.selectConnectedWorkspaces(db, repo.id);
    return workspaces.map(({ name, pool }) => ({ pool, workspace: name, description: `workspace ${name}` }));
  },
};

async function listTouched({ db }: Context, { head, listChangedPaths }: HeadUpdate, tree: RepoTree) {
  const [followers, changed] = await Promise.all([store.selectFollowers(db, head), listChangedPaths()]);
  const watchers = followers.map((row) => ({ ...row, folder: getFolder(row), globs: row.watch }));
  if (!changed) return watchers;
  const touched = new Set(await findTouched(tree, watchers, changed));
  return watchers.filter((each) => each.isBehind || touched.has(each));
}

async function upload(context: Context, update: HeadUpdate, pool: string): Promise<Upload> {
  try {
    const user = await actAsRepo(context.db, update.repo.id, "planner", { pool });
    return { digest: await storeFiles(context, user, pool, update) };
  } catch (error) {
    if (isRetryable(error)) throw error;
    return { problem: getErrorMessage(error) };
  }
}

/** A pull request's plan is a planner's of its one workspace. What is on the branch is trusted as an operator is. */
async function plan(context: Context, tx: Transaction, seen: store.Follower, source: PlanSource): Promise<string> {
  const { repoId, revision } = source.origin;
  const { name, pool } = seen;
  const workspace = await selectWorkspace(tx, name, "lock");
  if (workspace?.revision !== seen.revision) throw new Error(`workspace ${name} was changed meanwhile`);
  const user = await (revision.proposed
    ? actAsRepo(tx, repoId, "planner", { pool, workspace: name })
    : actAsRepo(tx, repoId, "operator", { pool }));
  return storePlan(context, tx, user, workspace, source, revision.proposed ? "review" : "apply");
}
