import { posix } from "node:path";
import { clone, create } from "@bufbuild/protobuf";
import type { Command } from "commander";
import { requireField } from "../../client/connection/replies.js";
import { DEFAULT_TF_WORKSPACE } from "../../model/engine-environment.js";
import { LIMITS } from "../../model/limits.js";
import type { Pair } from "../../model/readers/values.js";
import { refusalOf } from "../../model/refusal.js";
import { countResources, describeResources } from "../../model/resource-count.js";
import { pickValues } from "../../model/variable-sets.js";
import { Engine, EngineSettingsSchema, type JobSpec } from "../../proto/gen/muster/v1/job_pb.js";
import { GetWorkspaceAccessResponseSchema } from "../../proto/gen/muster/v1/people_service_pb.js";
import {
  type WorkspaceSettings,
  WorkspaceSettings_RepoSchema,
  WorkspaceSettingsSchema,
} from "../../proto/gen/muster/v1/terraform_service_pb.js";
import { connectFromFlags } from "../flags/connect.js";
import { readDefaultPool } from "../flags/default-pool.js";
import type { OutputOptions } from "../flags/remote.js";
import { formatWorkspaceAccess } from "../output/people.js";
import { printDone, printJson, printLines, printList, printOne, toProtoJson } from "../output/print.js";
import { buildWorkspaceView, DELETED_WORKSPACE } from "../output/terraform.js";
import { note, UsageError } from "../terminal/failure.js";
import { confirm } from "../terminal/prompts.js";
import { readWorkspaceName, specFromFlags } from "./flags.js";
import { getWorkspace } from "./remote.js";
import {
  applyVariableFlags,
  mergeList,
  mergeMap,
  requireSomethingToSet,
  type VariableFlags,
} from "./variable-flags.js";

export interface SettingFlags extends OutputOptions, VariableFlags {
  engine?: keyof typeof ENGINES;
  engineVersion?: string;
  tfWorkspace?: string;
  backendConfig?: Pair[];
  shareStateWith?: string[];
  requireApproval?: boolean;
  tag?: string[];
  stateOnly?: boolean;
  workingDirectory?: string;
  dir?: string;
  repo?: string | false;
  branch?: string;
  watch?: string[];
  unwatch?: string[];
  untag?: string[];
  after?: string[];
  unsetAfter?: string[];
  drift?: string | false;
  autoApply?: boolean;
  unsetBackendConfig?: string[];
  unshareStateWith?: string[];
}

type DestructiveOptions = OutputOptions & { force?: boolean; yes?: boolean };

const ENGINES = { tofu: Engine.TOFU, terraform: Engine.TERRAFORM, any: Engine.UNSPECIFIED };

export async function createWorkspace(name: string, flags: SettingFlags, command: Command): Promise<void> {
  const defaults = create(WorkspaceSettingsSchema, { pool: readDefaultPool() });
  const settings = applySettingFlags(defaults, flags, await specFromFlags(command));
  const { terraform, url } = connectFromFlags(command);
  const { workspace } = await terraform.createWorkspace({ name, settings });
  const done = `created workspace ${name}; to plan: muster tf plan --workspace ${name}${flags.repo ? " --from-repo" : ""}`;
  printDone(buildWorkspaceView(url), requireField(workspace), flags, done);
}

export async function setWorkspace(name: string, flags: SettingFlags, command: Command): Promise<void> {
  requireSomethingToSet("workspace", command);
  const spec = await specFromFlags(command);
  const muster = connectFromFlags(command);
  let before = await getWorkspace(muster, name);
  // If someone else changes the workspace meanwhile, the flags are applied again to its new settings.
  for (;;) {
    const { revision } = before;
    const settings = applySettingFlags(requireField(before.settings), flags, spec);
    try {
      const { workspace } = await muster.terraform.updateWorkspace({ name, settings, revision });
      return printDone(buildWorkspaceView(muster.url), requireField(workspace), flags, `changed workspace ${name}`);
    } catch (error) {
      if (refusalOf(error) === "wrong_state") before = await getWorkspace(muster, name);
      if (before.revision === revision) throw error;
    }
  }
}

export async function showWorkspace(name: string | undefined, options: OutputOptions, command: Command): Promise<void> {
  const muster = connectFromFlags(command);
  printOne(buildWorkspaceView(muster.url), await getWorkspace(muster, name ?? readWorkspaceName(command)), options);
}

export async function showWorkspaceAccess(name: string | undefined, { json }: OutputOptions, command: Command) {
  const workspace = name ?? readWorkspaceName(command);
  const access = await connectFromFlags(command).people.getWorkspaceAccess({ workspace });
  if (json) printJson(toProtoJson({ schema: GetWorkspaceAccessResponseSchema }, access));
  else printLines(formatWorkspaceAccess(access));
}

export async function listWorkspaces(options: OutputOptions & { deleted?: boolean }, command: Command): Promise<void> {
  const { terraform, url } = connectFromFlags(command);
  if (options.deleted) printList(DELETED_WORKSPACE, (await terraform.listDeletedWorkspaces({})).workspaces, options);
  else printList(buildWorkspaceView(url), (await terraform.listWorkspaces({})).workspaces, options);
}

export async function deleteWorkspace(name: string, options: DestructiveOptions, command: Command): Promise<void> {
  const muster = connectFromFlags(command);
  const workspace = await getWorkspace(muster, name);
  const resources = workspace.state ? countResources(workspace.state) : 0;
  // Without --force the server refuses to forget resources, so there is nothing to ask.
  if (workspace.state && (options.force || resources === 0)) {
    const forgotten = resources === 0 ? "" : `, and forget ${describeResources(resources)}`;
    await confirm(`delete workspace ${name} with every version of its state${forgotten}`, options.yes);
  }
  await muster.terraform.deleteWorkspace({ name, force: options.force });
  const undo = `to undo that within ${LIMITS.undeleteDays} days: muster tf workspace undelete ${name}`;
  printDone(buildWorkspaceView(muster.url), workspace, options, `deleted workspace ${name}; ${undo}`);
}

export async function undeleteWorkspace(
  name: string,
  options: OutputOptions & { id?: number; as?: string; pool?: string },
  command: Command,
): Promise<void> {
  const { terraform, url } = connectFromFlags(command);
  const request = { name, id: options.id, newName: options.as, pool: options.pool };
  const workspace = requireField((await terraform.undeleteWorkspace(request)).workspace);
  printDone(
    buildWorkspaceView(url),
    workspace,
    options,
    `workspace ${workspace.name} is back, with its settings and state`,
  );
}

export async function lock(options: OutputOptions & { reason?: string }, command: Command): Promise<void> {
  const name = readWorkspaceName(command);
  const muster = connectFromFlags(command);
  await muster.terraform.lockWorkspace({ name, reason: options.reason });
  if (options.json) printOne(buildWorkspaceView(muster.url), await getWorkspace(muster, name), options);
  else note(`locked workspace ${name}; to free it: muster tf unlock --workspace ${name}`);
}

export async function unlock(options: DestructiveOptions & { lock?: string }, command: Command): Promise<void> {
  const name = readWorkspaceName(command);
  const muster = connectFromFlags(command);
  const { lock } = await getWorkspace(muster, name);
  const lockId = options.lock ?? lock?.id;
  if (lock?.held && lock.id === lockId)
    await confirm(
      `free workspace ${name}, whose state may lack what ${lock.jobId ? `apply ${lock.jobId}` : "applies since the backup"} changed`,
      options.yes,
    );
  // If the workspace had no lock, no request is sent, so that a hold that has begun since is not lifted without
  // confirmation.
  const removed = lock && (await muster.terraform.unlockWorkspace({ name, lockId })).lock;
  if (options.json) printOne(buildWorkspaceView(muster.url), await getWorkspace(muster, name), options);
  else note(removed ? `unlocked workspace ${name}` : `workspace ${name} was not locked`);
}

function applyRepoFlags(before: WorkspaceSettings["repo"], flags: SettingFlags): WorkspaceSettings["repo"] {
  const name = flags.repo ?? before?.name;
  if (!name) {
    const stray = (["branch", "watch", "unwatch"] as const).find((flag) => flags[flag]);
    if (stray) throw new UsageError(`--${stray} is for a workspace that follows a repository; add --repo NAME`);
    return undefined;
  }
  const watch = mergeList("workspace", "--watch", before?.watch ?? [], flags.unwatch, flags.watch);
  return create(WorkspaceSettings_RepoSchema, { name, branch: flags.branch ?? before?.branch, watch });
}

/** Returns the settings with the flags applied. `spec` carries the values of the flags that are shared with `run`. */
function applySettingFlags(before: WorkspaceSettings, flags: SettingFlags, spec: JobSpec): WorkspaceSettings {
  const settings = clone(WorkspaceSettingsSchema, before);
  const engine = settings.engine ?? create(EngineSettingsSchema);

  if (flags.engine) engine.engine = ENGINES[flags.engine];
  if (flags.engineVersion) engine.version = flags.engineVersion === "any" ? "" : flags.engineVersion;
  if (flags.tfWorkspace) engine.tfWorkspace = flags.tfWorkspace === DEFAULT_TF_WORKSPACE ? "" : flags.tfWorkspace;
  const folder = flags.workingDirectory ?? flags.dir;
  if (folder) settings.workingDirectory = posix.normalize(folder).replace(/^\.\/?$|(?<=.)\/$/, "");
  settings.repo = applyRepoFlags(settings.repo, flags);
  const { variables, hclVariables, env, secrets, identities } = applyVariableFlags(
    "workspace",
    pickValues(settings),
    flags,
    spec,
  );
  const backend = Object.fromEntries(flags.backendConfig ?? []);
  const backendConfig = mergeMap(
    "workspace",
    "backend setting",
    engine.backendConfig,
    flags.unsetBackendConfig,
    backend,
  );
  const { shareStateWith, tags, after, drift } = settings;
  return Object.assign(settings, {
    engine: { ...engine, variables, hclVariables, backendConfig },
    pool: spec.pool || settings.pool,
    env,
    secrets,
    identities,
    shareStateWith: mergeList(
      "workspace",
      "state shared with",
      shareStateWith,
      flags.unshareStateWith,
      flags.shareStateWith,
    ),
    requireApproval: flags.requireApproval ?? settings.requireApproval,
    tags: mergeList("workspace", "tag", tags, flags.untag, flags.tag),
    stateOnly: flags.stateOnly ?? settings.stateOnly,
    after: mergeList("workspace", "--after", after, flags.unsetAfter, flags.after),
    autoApply: flags.autoApply ?? settings.autoApply,
    drift: flags.drift === false ? "" : (flags.drift ?? drift),
  });
}
