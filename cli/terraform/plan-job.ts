import { create } from "@bufbuild/protobuf";
import type { Command } from "commander";
import type { Muster } from "../../client/connect.js";
import { decodePath } from "../../client/files/paths.js";
import type { WalkEntry } from "../../client/files/walk.js";
import { printable } from "../../model/text.js";
import { getPlanSettings } from "../../model/variable-sets.js";
import { Engine, type JobSpec, TerraformSchema } from "../../proto/gen/muster/v1/job_pb.js";
import { PreviewSchema } from "../../proto/gen/muster/v1/job_service_pb.js";
import type { Workspace } from "../../proto/gen/muster/v1/terraform_service_pb.js";
import type { OutputOptions } from "../flags/remote.js";
import { printJson, printLines, toProtoJson } from "../output/print.js";
import { withTransferProgress } from "../output/transfer-line.js";
import { readGivenFlags } from "../specs/flags.js";
import { note, UsageError } from "../terminal/failure.js";
import { checkBackend } from "./configuration/backend.js";
import { requireAllowedWorkspace, requireThisServer } from "./configuration/cloud-block.js";
import { findConfiguration, refuseHashedPath } from "./configuration/configuration.js";
import { normalizeHost } from "./configuration/hosts.js";
import { pickShellVariables, refuseEngineArguments } from "./configuration/shell-environment.js";
import { findSource } from "./configuration/source.js";
import { refuseDivergedState } from "./diverged-state.js";
import { PLAN_JOB_FLAGS, type PlanFlags, specFromFlags } from "./flags.js";
import type { UploadTree } from "./upload/tree.js";
import { withVarFiles } from "./upload/var-files.js";

const MAX_UNCHECKED_PATHS = 100;

export interface PlanRequest {
  muster: Muster;
  command: Command;
  folder: string;
  workspace: Workspace;
  flags: PlanFlags;
}

/** Sends the configuration to the workspace's pool, and returns the spec of a job that plans it. */
export function uploadPlanJob(request: PlanRequest): Promise<JobSpec> {
  return withPlanJob(request, async (spec, tree, varFiles) => {
    const input = {
      pool: spec.pool,
      paths: [request.folder],
      sealed: true,
      async *find() {
        yield* tree.entries(tree.enclosingFolders);
        yield* varFiles;
      },
    };
    const [inputs = []] = await withTransferProgress((onProgress) =>
      request.muster.uploadInputs([input], { onProgress }),
    );
    return { ...spec, inputs };
  });
}

/** Prints the files that would be uploaded, relative to the lowest folder that contains them all. */
export function printPlanJobFiles(request: PlanRequest, { json }: OutputOptions): Promise<void> {
  return withPlanJob(request, async (spec, tree, varFiles) => {
    const entries = [...tree.entries(), ...varFiles];
    const files = entries.filter(({ type }) => type !== "Directory").map(({ path }) => decodePath(path));
    const preview = toProtoJson({ schema: PreviewSchema }, create(PreviewSchema, { spec, jobs: 1 }));
    if (json) printJson([Object.assign({}, preview, { files })]);
    else printLines(files.map(printable));
    note("that was a dry run; nothing was submitted");
  });
}

/** Builds the plan job of a schedule whose ticks take their files and variables from the workspace's last apply. */
export async function buildPlanJobWithoutFiles({ command, workspace, flags }: PlanRequest): Promise<JobSpec> {
  if (flags.var || flags.varFile || flags.include)
    throw new UsageError("--var, --var-file and --include need a configuration; name its folder, or leave them out");
  const options = {
    destroy: flags.destroy,
    refreshOnly: flags.refreshOnly,
    skipRefresh: flags.skipRefresh,
    targets: flags.target,
    replace: flags.replace,
    acceptNewPath: flags.acceptNewPath,
  };
  const value = create(TerraformSchema, { workspace: workspace.name, options });
  return { ...(await readJobFlags(command, flags)), kind: { case: "terraform", value } };
}

function readJobFlags(command: Command, flags: PlanFlags): Promise<JobSpec> {
  const unsupported = [...readGivenFlags(command).keys()].find(({ name }) => !PLAN_JOB_FLAGS.includes(name));
  if (unsupported)
    throw new UsageError(`--${unsupported.name} does not go with a plan; see what a workspace remembers`);
  if (flags.destroy && flags.replace) throw new UsageError("--replace does not go with --destroy; leave one out");
  return specFromFlags(command);
}

async function withPlanJob<T>(
  { muster, command, folder, workspace, flags }: PlanRequest,
  use: (spec: JobSpec, tree: UploadTree, varFiles: WalkEntry[]) => Promise<T>,
): Promise<T> {
  const jobSpec = await readJobFlags(command, flags);
  refuseEngineArguments(process.env);
  const engine = workspace.settings?.engine?.engine ?? Engine.UNSPECIFIED;

  return withVarFiles(flags.varFile ?? [], async (varFiles) => {
    const values = Object.fromEntries(flags.var ?? []);
    const files = varFiles.map(({ source }) => decodePath(source));
    const sources = { workspace: getPlanSettings(workspace), workspaceName: workspace.name, files, values };
    const configuration = await findConfiguration(folder, engine, flags.include ?? [], sources);
    const { cloudBlock } = configuration;
    if (cloudBlock) {
      await requireThisServer(cloudBlock, muster);
      requireAllowedWorkspace(cloudBlock, workspace);
    }
    const ownBackend = await checkBackend(configuration, workspace, muster.url);
    if (!ownBackend) await refuseDivergedState({ muster, command }, configuration.root, workspace);
    if (!flags.acceptNewPath && !flags.destroy) refuseHashedPath(configuration, workspace, ownBackend);
    const unchecked = [...new Set(configuration.uncheckedPaths.map(({ file, subject }) => `${file}: ${subject}`))];
    for (const place of unchecked)
      note(`${printable(place)} has a computed path; this plan trusts that --include covers all that it names`);
    const fromShell = pickShellVariables(process.env, configuration, sources);
    const options = {
      directory: configuration.directory,
      acceptNewPath: flags.acceptNewPath,
      variables: { ...fromShell, ...values },
      varFiles: varFiles.map(({ path }) => decodePath(path)),
      destroy: flags.destroy,
      refreshOnly: flags.refreshOnly,
      skipRefresh: flags.skipRefresh,
      targets: flags.target,
      replace: flags.replace,
      ownBackend,
      cloudHostname: cloudBlock && normalizeHost(cloudBlock.hostname),
      source: { ...(await findSource(folder)), uncheckedPaths: unchecked.slice(0, MAX_UNCHECKED_PATHS) },
    };
    const kind = { case: "terraform", value: create(TerraformSchema, { workspace: workspace.name, options }) } as const;
    return use({ ...jobSpec, kind, pool: workspace.settings?.pool ?? "" }, configuration.tree, varFiles);
  });
}
