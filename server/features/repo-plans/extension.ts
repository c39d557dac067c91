// A workspace's `repo` setting is stored in a table of its own, by which a push finds the workspaces that follow it.
import { posix } from "node:path";
import { create } from "@bufbuild/protobuf";
import { getErrorMessage } from "../../../model/errors.js";
import { GLOB_LIMITS, translateGlob, WATCH_DIALECT } from "../../../model/globs.js";
import { refusal } from "../../../model/refusal.js";
import { quoted } from "../../../model/text.js";
import {
  type WorkspaceSettings,
  WorkspaceSettings_RepoSchema,
} from "../../../proto/gen/muster/v1/terraform_service_pb.js";
import type { User } from "../../base/access/callers.js";
import { requireRole } from "../../base/access/rights.js";
import type { Queries } from "../../platform/db/database.js";
import { actAsRepo, requireMayConnect } from "../repos/common/access.js";
import { type RepoRow, selectRepo } from "../repos/store/repo-store.js";
import type { WorkspaceExtension } from "../terraform/extensions/extension.js";
import { readSettingsOutline } from "../terraform/sealed/messages.js";
import { getWorkspacePlace } from "../terraform/store/workspace-store.js";
import { stopAutoApplies } from "./store/hold-store.js";
import * as store from "./store/link-store.js";

const WATCH_FIELD = "settings.repo.watch";

export const repoExtension: WorkspaceExtension = {
  async beforeSave(context, user, { name, row, after }) {
    if (!after.repo) return;
    if (after.stateOnly)
      throw refusal(
        "invalid",
        "a workspace that only stores state has no plans to make from a repository",
        "settings.repo",
      );
    const [link] = await store.selectLinks(context.db, [name]);
    const repo = await findRepoToUse(context.db, user, link, row?.pool, after);
    const branch = after.repo.branch || repo.defaultBranch;
    const isSameFolder = row && readSettingsOutline(row.settings).workingDirectory === after.workingDirectory;
    // Other settings can be changed while the forge is down.
    if (link?.repoId === repo.id && link.branch === branch && isSameFolder) return;
    const { checkBranch } = await import("./link.js");
    await checkBranch(context, repo, branch, { name, stateVersion: row?.stateVersion ?? 0 }, after);
  },

  async preparePlan(context, row) {
    const [link] = await store.selectLinks(context.db, [row.name]);
    if (!link) return undefined;
    const act = (db: Queries) => actAsRepo(db, link.repoId, "operator", { pool: row.pool });
    const { prepareBranchPlan } = await import("./branch.js");
    const storePlan = await prepareBranchPlan(context, await act(context.db), row, "apply");
    return storePlan && (async (tx) => storePlan(tx, await act(tx)));
  },

  async onSaved(_context, tx, user, { row, before, after }) {
    const workspace = row.name;
    if (before?.autoApply && !after.autoApply) stopAutoApplies(tx, workspace);
    if (!before?.repo && !after.repo) return;
    const [link] = await store.selectLinks(tx, [workspace]);
    if (!after.repo) {
      store.deleteLink(tx, workspace);
      return store.supersedeWorkspacePlans(tx, workspace, "its workspace has left the repository");
    }
    const repo = await findRepoToUse(tx, user, link, before?.pool, after);
    const branch = after.repo.branch || repo.defaultBranch;
    store.storeLink(tx, { workspace, repoId: repo.id, branch, watch: readGlobs(after.repo.watch) });
    if (link?.repoId === repo.id && link.branch === branch && before?.workingDirectory === after.workingDirectory)
      return;
    // The repository is the author of these plans, so one person could otherwise approve a branch of their own.
    if (before?.requireApproval)
      requireRole(user, "admin", getWorkspacePlace(row), "changing the repository, branch or folder under approval");
    store.supersedeWorkspacePlans(tx, workspace, "its workspace follows another branch or folder");
  },

  async describe(db, _user, workspaces) {
    const settings = new Map(workspaces.map((workspace) => [workspace.name, workspace.settings]));
    for (const { workspace, repoName: name, branch, watch } of await store.selectLinks(db, [...settings.keys()])) {
      const own = settings.get(workspace);
      if (own) own.repo = create(WorkspaceSettings_RepoSchema, { name, branch, watch });
    }
    const behind = new Set((await store.selectBehind(db, [...settings.keys()])).map(({ name }) => name));
    for (const workspace of workspaces) workspace.behindBranch = behind.has(workspace.name);
  },
};

/** A workspace's own operator may go on using its repository. Giving it one takes an operator of its whole pool. */
async function findRepoToUse(
  db: Queries,
  user: User,
  link: store.LinkRow | undefined,
  earlierPool: string | undefined,
  { repo, pool }: WorkspaceSettings,
): Promise<RepoRow> {
  const name = repo?.name ?? "";
  const kept = link?.repoName === name && earlierPool === pool && (await selectRepo(db, link.repoId));
  return kept || requireMayConnect(db, user, name, pool);
}

/** Each is made relative to the repository's root, with no slash at either end. */
function readGlobs(given: string[]): string[] {
  const globs = given.map((glob) => {
    const path = posix.normalize(glob).replace(/^\/|\/$/g, "");
    const refuse = (problem: string) => refusal("invalid", `cannot watch ${quoted(glob)}: ${problem}`, WATCH_FIELD);
    if (/^\.\.(\/|$)/.test(path)) throw refuse("write it from the repository's root, and not from the folder");
    if (glob.startsWith("!")) throw refuse("a glob can only add files");
    if (countWildcards(path, refuse) > GLOB_LIMITS.watchWildcards)
      throw refuse("it has too many wildcards; name folders");
    return path === "" || path === "." ? "**" : path;
  });
  return [...new Set(globs)];
}

function countWildcards(glob: string, refuse: (problem: string) => Error): number {
  try {
    return translateGlob(glob, WATCH_DIALECT).wildcards;
  } catch (error) {
    throw refuse(getErrorMessage(error));
  }
}
