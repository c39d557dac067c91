import { randomUUID } from "node:crypto";
import { mkdir, readdir, realpath, stat, writeFile } from "node:fs/promises";
import { join, relative } from "node:path";
import type { TfWorkspaceSelection } from "../../../model/local-states.js";
import { BACKEND_FILE, BACKEND_OVERRIDE_FILE, type Dialect, isConfiguration } from "../../../model/terraform-module.js";
import { quoted } from "../../../model/text.js";
import { removeTree } from "../../system/remove-tree.js";
import { fetchInputs } from "../common/files.js";
import type { JobContext, PreparedJob } from "../common/kind.js";
import { locateWorkspaceAlias, reserveWorkspacePath } from "./common/alias.js";
import { getTerraformSpec, type TerraformNotes } from "./common/job.js";
import { CONFIG, DATA_DIR, ERRORED_STATE, STATE } from "./common/layout.js";
import { readModuleFiles } from "./common/module-files.js";
import { chooseEngine } from "./engine/engine-choice.js";
import {
  checkEngineWorkspace,
  checkEnvironment,
  checkUploadedStates,
  getEngineWorkspace,
  linkNamedState,
} from "./engine/engine-workspace.js";
import { buildEngineEnvironment } from "./engine/environment.js";
import { fetchBundle, recordInputs } from "./plan/bundle.js";
import { linkCachedProviders } from "./providers/plugin-cache.js";
import { prepareRemoteState } from "./state/remote-state.js";
import { fetchState } from "./state/state.js";
import { buildApplySteps, buildPlanSteps } from "./steps.js";
import { buildBackendArguments } from "./values/backend-arguments.js";
import { linkPrivateFolder, renderValueFiles } from "./values/value-files.js";
import { buildVariableArguments } from "./values/variables.js";

const LOCAL_BACKEND = 'terraform {\n  backend "local" {}\n}\n';

export async function prepare(context: JobContext): Promise<PreparedJob> {
  const { planId, options, verifyPlan } = getTerraformSpec(context.spec);
  const root = await fetchConfiguration(context);
  const selection = await checkEngineWorkspace(context, root);
  for (const name of [DATA_DIR, ERRORED_STATE]) await removeTree(join(context.folder, root, name));
  const stateDigest = options.ownBackend ? null : await useMustersState(context, root, selection);
  const engine = await chooseEngine(context, root);
  context.say(`using ${engine.name} ${engine.version}`);
  if (options.callerEngine && !options.directory) await explainModulesNotSent(context, root, engine.name);
  const variables = await buildVariableArguments(context, engine, root);
  const backend = buildBackendArguments(context, root);
  const invocation = { engine, root, variables, backend };
  await linkPrivateFolder(context);
  const manifest = planId ? await fetchBundle(context) : undefined;
  const serverAccess = await prepareRemoteState(context, root);
  await recordInputs(context);
  await reserveWorkspacePath(context);
  const notes: TerraformNotes = {
    engine: engine.name,
    version: engine.version,
    root,
    directory: options.directory,
    acceptsNewPath: options.acceptNewPath,
    stateDigest,
    tfWorkspace: getEngineWorkspace(context.spec),
    hclVariables: variables.hclVariables,
    ...(verifyPlan && { shownMarker: `shown.${randomUUID()}` }),
  };
  return {
    commands: manifest
      ? buildApplySteps(context, invocation, manifest, notes.shownMarker)
      : buildPlanSteps(context, invocation),
    cwd: root,
    fixedPath: locateWorkspaceAlias(context),
    env: { ...serverAccess, ...buildEngineEnvironment(context) },
    privateFiles(credentials) {
      // The environment is checked again because TF_CLI_ARGS may be a secret, whose value is known only here.
      checkEnvironment(context.spec, credentials);
      return renderValueFiles([...variables.files, ...backend.files], credentials);
    },
    maskedTexts: [...variables.files, ...backend.files, backend].flatMap(({ maskedTexts }) => maskedTexts),
    readable: [engine.path, ...(await linkCachedProviders(context, root))],
    notes,
  };
}

/** Unpacks the configuration, and returns the root module's path relative to the job's folder. */
async function fetchConfiguration(context: JobContext): Promise<string> {
  const { folder, spec } = context;
  const { directory } = getTerraformSpec(spec).options;
  for (const name of await readdir(folder)) await removeTree(join(folder, name));
  await mkdir(join(folder, CONFIG));
  await fetchInputs({ ...context, folder: join(folder, CONFIG) });
  const path = join(folder, CONFIG, directory);
  if (!(await stat(path).catch(() => undefined))?.isDirectory())
    throw new Error(`the upload has no folder ${quoted(directory)}; check that no ignore file leaves it out`);
  const names = await readdir(path);
  // Once Muster has added its backend file, an empty folder would get a plan to destroy everything.
  if (!getTerraformSpec(spec).options.destroy && !names.some(isConfiguration))
    throw new Error(`the folder ${quoted(directory || ".")} has no configuration files; plan the root module's folder`);
  return relative(await realpath(folder), await realpath(path));
}

/** Unless its workspace has a working directory, a `cloud` block sends only the root module's own folder. */
async function explainModulesNotSent(context: JobContext, root: string, dialect: Dialect): Promise<void> {
  const blocks = (await readModuleFiles(context.folder, root, dialect)).flatMap((file) => file.blocks);
  if (!blocks.some(({ type, attributes }) => type === "module" && attributes.get("source")?.startsWith("../"))) return;
  const command = `muster tf workspace set ${getTerraformSpec(context.spec).workspace} --working-directory PATH`;
  context.say(`modules above this folder were not sent; give the folder's path in its repository with: ${command}`);
}

/** Sets the job up to use the state that Muster holds. Returns the state's digest, or null if there is no state yet. */
async function useMustersState(
  context: JobContext,
  root: string,
  selection: TfWorkspaceSelection | undefined,
): Promise<string | null> {
  const { workspace, planId, options } = getTerraformSpec(context.spec);
  const digest = await fetchState(context);
  // The engine's `init` creates a missing workspace, so a mistyped name shows only here.
  if (options.cloudHostname && !planId && digest === null)
    context.say(
      `the state of workspace ${workspace} is empty, so this plan takes nothing to exist yet; if something does, check the workspace's name, or import its state`,
    );
  await checkUploadedStates(context, root, selection);
  await linkNamedState(context);
  const path = join(context.folder, root);
  // The engine would offer to migrate state files that it found in the root module.
  for (const name of [STATE, `${STATE}.d`, BACKEND_FILE, BACKEND_OVERRIDE_FILE]) await removeTree(join(path, name));
  await writeFile(join(path, options.cloudHostname ? BACKEND_OVERRIDE_FILE : BACKEND_FILE), LOCAL_BACKEND, {
    flag: "wx",
  });
  return digest;
}
