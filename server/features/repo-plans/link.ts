// The checks of a workspace's repository that need its files.
import { quoted } from "../../../model/text.js";
import type { WorkspaceSettings } from "../../../proto/gen/muster/v1/terraform_service_pb.js";
import type { Context } from "../../core/state/context.js";
import { openBranch } from "../repos/common/revision.js";
import type { RepoRow } from "../repos/store/repo-store.js";
import type { WorkspaceRow } from "../terraform/store/workspace-store.js";
import { RepoTree } from "./files/tree.js";
import { readBackend, readRootModules, requireRootModule } from "./submit.js";

/** Refuses a branch or a folder from which no plan could be made. It asks the forge, so no transaction may be open. */
export async function checkBranch(
  context: Context,
  repo: RepoRow,
  branch: string,
  workspace: Pick<WorkspaceRow, "name" | "stateVersion">,
  { workingDirectory, engine }: WorkspaceSettings,
): Promise<void> {
  const { files } = await openBranch(context, repo, branch);
  const [module = []] = (await readRootModules(await RepoTree.open(files), [workingDirectory])).values();
  requireRootModule(module, workingDirectory, `branch ${quoted(branch)} of ${repo.name}`, "settings.working_directory");
  readBackend(context, workspace, engine?.engine, module);
}
