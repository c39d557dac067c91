import { create } from "@bufbuild/protobuf";
import { refusal } from "../../../model/refusal.js";
import { shortenCommit } from "../../../model/repos.js";
import { quoted } from "../../../model/text.js";
import { type Engine, JobSpecSchema } from "../../../proto/gen/muster/v1/job_pb.js";
import type { User } from "../../base/access/callers.js";
import type { Context } from "../../core/state/context.js";
import { storeJobs } from "../../core/submit/store-jobs.js";
import { validateJobs } from "../../core/submit/validate.js";
import { only, type Transaction } from "../../platform/db/database.js";
import type { Source } from "../repos/common/revision.js";
import { readSettingsOutline } from "../terraform/sealed/messages.js";
import { type PlanOrigin, storePlanOrigin, supersedeEarlierPlans } from "../terraform/store/revision-store.js";
import type { WorkspaceRow } from "../terraform/store/workspace-store.js";
import { readBackendOptions } from "./files/backend.js";
import type { RepoTree, SourceFile } from "./files/tree.js";
import { deleteRefusal } from "./store/link-store.js";

/** A commit whose files are stored as an input of the workspace's pool. */
export interface PlanSource {
  origin: PlanOrigin & { repoId: string };
  digest: string;
  /** The root module's files. */
  module: SourceFile[];
}

const ENGINE_FOLDER = /(^|\/)(\.terraform|\.git)(\/|$)/i;

/** A committed state travels too, so that the agent refuses to plan past one that Muster does not have. */
export async function storeFiles(context: Context, user: User, pool: string, { files }: Source): Promise<string> {
  return (await files.storeAsInput(context, user, pool, (path) => !ENGINE_FOLDER.test(path))).digest;
}

export function getFolder({ settings }: Pick<WorkspaceRow, "settings">): string {
  return readSettingsOutline(settings).workingDirectory;
}

/** Reads the root modules in these folders, by the folders as they are given. One that is not there has no files. */
export async function readRootModules(tree: RepoTree, folders: string[]): Promise<Map<string, SourceFile[]>> {
  const modules = await tree.readModules([...new Set(folders.flatMap((folder) => tree.resolve(folder).path ?? []))]);
  return new Map(folders.map((folder) => [folder, modules.get(tree.resolve(folder).path ?? "/") ?? []]));
}

export function requireRootModule(module: SourceFile[], folder: string, where: string, field = ""): void {
  if (module.length > 0) return;
  throw refusal(
    "invalid",
    `${where} has no .tf file in the folder ${quoted(folder || ".")}; change --dir, or retire the workspace with --no-repo`,
    field,
  );
}

export function readBackend(
  { settings }: Context,
  workspace: Pick<WorkspaceRow, "name" | "stateVersion">,
  engine: Engine | undefined,
  module: SourceFile[],
) {
  const host = new URL(settings.publicUrl ?? "http://localhost").host;
  return readBackendOptions(module, { name: workspace.name, engine, hasState: workspace.stateVersion > 0, host });
}

/**
 * Stores a plan of the commit, and returns its ID. `intent` says whether it is made in order to be applied, and so waits
 * for the workspace's earlier runs and follows its --auto-apply.
 */
export async function storePlan(
  context: Context,
  tx: Transaction,
  user: User,
  workspace: WorkspaceRow,
  { origin, digest, module }: PlanSource,
  intent: "apply" | "review",
): Promise<string> {
  const { workingDirectory: directory, engine, autoApply } = readSettingsOutline(workspace.settings);
  const { commit = "" } = origin.revision;
  requireRootModule(module, directory, `commit ${shortenCommit(commit)}`);
  const backend = readBackend(context, workspace, engine?.engine, module);
  const options = { ...backend, directory, source: { folder: directory || ".", commit } };
  const forApply = intent === "apply";
  const value = { workspace: workspace.name, options, forApply, autoApply: forApply && autoApply };
  const { jobs } = await validateJobs([
    create(JobSpecSchema, { inputs: [digest], kind: { case: "terraform", value } }),
  ]);
  const { id } = only(await storeJobs(context, tx, user, jobs));
  storePlanOrigin(tx, id, origin);
  // A plan that a user asks for must not end the run that a push has begun.
  if (forApply || origin.revision.proposed) {
    supersedeEarlierPlans(tx, id, workspace.name, origin);
    deleteRefusal(tx, origin.repoId, origin.ref, workspace.name);
  }
  return id;
}
