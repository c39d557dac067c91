// Plans a workspace's branch as it is now, for a user or after another workspace's apply.
import { refusal } from "../../../model/refusal.js";
import type { Job } from "../../../proto/gen/muster/v1/job_pb.js";
import type { User } from "../../base/access/callers.js";
import { describeAll } from "../../core/queries/read-job.js";
import type { Context } from "../../core/state/context.js";
import { only, type Transaction } from "../../platform/db/database.js";
import { openBranch } from "../repos/common/revision.js";
import { toBranchRef } from "../repos/store/head-store.js";
import { requestSync, selectRepo } from "../repos/store/repo-store.js";
import { selectWorkspace, type WorkspaceRow } from "../terraform/store/workspace-store.js";
import { findWorkspace } from "../terraform/workspaces/workspaces.js";
import { RepoTree } from "./files/tree.js";
import { isHeardAt, selectLatestPlanId, selectLinks } from "./store/link-store.js";
import { getFolder, readRootModules, storeFiles, storePlan } from "./submit.js";

/** Stores the plan as the user who has prepared it, and returns its ID. */
export type StoreBranchPlan = (tx: Transaction, user: User) => Promise<string>;

export async function planBranch(context: Context, user: User, name: string): Promise<Job> {
  const store = await prepareBranchPlan(context, user, await findWorkspace(context.db, user, name), "review");
  if (!store) {
    const remedy = `connect it with: muster tf workspace set ${name} --repo NAME`;
    throw refusal("wrong_state", `workspace ${name} has no repository; ${remedy}`);
  }
  const id = await context.db.transaction((tx) => store(tx, user));
  return only(await describeAll(context, [id]));
}

/** Fetches the branch, outside any transaction. Returns undefined for a workspace that has no repository. */
export async function prepareBranchPlan(
  context: Context,
  uploader: User,
  seen: WorkspaceRow,
  intent: "apply" | "review",
): Promise<StoreBranchPlan | undefined> {
  const { db } = context;
  const { name } = seen;
  const [link] = await selectLinks(db, [name]);
  const repo = link && (await selectRepo(db, link.repoId));
  if (!repo) return undefined;
  const ref = toBranchRef(link.branch);
  const earlierId = await selectLatestPlanId(db, name, ref);
  const source = await openBranch(context, repo, link.branch);
  // A push that is planned later would supersede this plan, though its commit may be older.
  if (intent === "apply" && !(await isHeardAt(db, { ...link, ref, commit: source.revision.commit }))) {
    await requestSync(db, repo.id, "user");
    throw refusal("wrong_state", `it waits until the latest push to repository ${repo.name} has been acted on`);
  }
  const [module = []] = (await readRootModules(await RepoTree.open(source.files), [getFolder(seen)])).values();
  const digest = await storeFiles(context, uploader, seen.pool, source);
  const origin = { repoId: repo.id, ref, headVersion: null, revision: source.revision, authorIds: source.authorIds };
  return async (tx, user) => {
    const workspace = await selectWorkspace(tx, name, "lock");
    // A push may have been planned since the branch was read, and this older commit must not supersede that.
    if (workspace?.revision !== seen.revision || (await selectLatestPlanId(tx, name, ref)) !== earlierId)
      throw refusal("wrong_state", `workspace ${name} was changed or planned meanwhile; try again`);
    return storePlan(context, tx, user, workspace, { origin, digest, module }, intent);
  };
}
