// A viewer may read a workspace's outputs, but for those that are sensitive or hold one of the workspace's secrets. The
// rest is for those who may read the state.
import { create } from "@bufbuild/protobuf";
import { refusal } from "../../../../model/refusal.js";
import { listSecretForms } from "../../../../model/secret-forms.js";
import { JobSpecSchema } from "../../../../proto/gen/muster/v1/job_pb.js";
import type { JobCaller, User } from "../../../base/access/callers.js";
import { hasRole } from "../../../base/access/rights.js";
import { createCallerCipherSource } from "../../../base/secrets/cipher.js";
import { openSecrets } from "../../../base/secrets/uses.js";
import type { Context } from "../../../core/state/context.js";
import { Pacer } from "../../../platform/pacing/slices.js";
import { readPlanSettingsOutline } from "../extensions/inheritance.js";
import { readSealedFile } from "../sealed/files.js";
import { recordRemoteStateRead } from "../store/staleness-store.js";
import { selectState } from "../store/state-store.js";
import { getWorkspacePlace, type WorkspaceRow } from "../store/workspace-store.js";
import { openAllEarlierSecrets } from "../workspaces/earlier-secrets.js";
import { findWorkspace } from "../workspaces/workspaces.js";
import { type StoredOutput, scanOutputs } from "./scan-outputs.js";

/** The type and the value are empty if the caller may not read them. */
export interface Output {
  name: string;
  sensitive: boolean;
  typeJson: string;
  valueJson: string;
}

export async function getOutputs(context: Context, user: User, name: string): Promise<Output[]> {
  const workspace = await findWorkspace(context.db, user, name);
  if (workspace.stateVersion === 0) {
    const remedy = "apply a plan, or ask the configuration's own backend";
    throw refusal("wrong_state", `Muster holds no state for workspace ${name}; ${remedy}`);
  }
  return readOutputs(context, user, workspace);
}

/** A job must have been checked to be one that the workspace shares its state with. */
export function mayReadState(caller: User | JobCaller, workspace: WorkspaceRow): boolean {
  return caller.kind === "job" || hasRole(caller, "operator", getWorkspacePlace(workspace));
}

/** A workspace that has no state has no outputs. */
export async function readOutputs(
  context: Context,
  caller: User | JobCaller,
  workspace: WorkspaceRow,
): Promise<Output[]> {
  const { db } = context;
  const { name, stateVersion } = workspace;
  if (caller.kind === "user") requireOutputsGranted(caller, workspace);
  else await recordRemoteStateRead(db, caller.jobId, name, stateVersion);
  const state = await selectState(db, name, stateVersion);
  if (!state) return [];
  await createCallerCipherSource(context, caller)();
  const stored = await scanOutputs(readSealedFile(context, state.fileId, 0));
  if (stored === "encrypted")
    throw refusal("wrong_state", 'OpenTofu has encrypted this state; pull it, and run "tofu output" with its key');
  const hidden = mayReadState(caller, workspace) ? new Set() : await findConfidential(context, workspace, stored);
  return stored.map((output) => {
    const { name, sensitive, type, value } = output;
    if (hidden.has(output)) return { name, sensitive: true, typeJson: "", valueJson: "" };
    return { name, sensitive, typeJson: type.toString(), valueJson: value.toString() };
  });
}

/**
 * The viewers and planners of release 0.1.0 could read no output, and an upgrade gives a token nothing that nobody chose
 * for it. Only those tokens, the server's own and their logins have neither a person nor creators.
 */
function requireOutputsGranted(user: User, workspace: WorkspaceRow): void {
  const { person, creatorIds } = user.token;
  if (person || creatorIds.length > 0 || mayReadState(user, workspace)) return;
  const problem = "reading outputs needs an operator, or a token that was created since the upgrade from 0.1.0";
  throw refusal("forbidden", `${problem}; get a new one with: muster token create`);
}

async function findConfidential(context: Context, workspace: WorkspaceRow, outputs: StoredOutput[]) {
  const { exact, wrapped } = listSecretForms(await openWorkspaceSecrets(context, workspace));
  const forms = [...exact, ...wrapped];
  const found = new Set(outputs.filter(({ sensitive }) => sensitive));
  const pacer = new Pacer();
  for (const output of outputs) {
    const text = output.value.toString("latin1");
    for (const form of forms) {
      if (found.has(output)) break;
      if (text.includes(form)) found.add(output);
      await pacer.yieldIfDue();
    }
  }
  return found;
}

/** Returns the values of its secrets, present and past. Without all of them, no output can be shown to be safe. */
async function openWorkspaceSecrets(context: Context, workspace: WorkspaceRow): Promise<Buffer[]> {
  const { db } = context;
  const { name, pool } = workspace;
  const { secrets } = await readPlanSettingsOutline(context, db, workspace);
  const spec = create(JobSpecSchema, { pool, secrets });
  const { values, problem } = (await openSecrets(context, db, [spec]))(spec);
  if (problem !== undefined) throw refusal("wrong_state", problem);
  const earlier = await openAllEarlierSecrets(context, db, name);
  return [...Object.values(values).map((value) => Buffer.from(value)), ...earlier];
}
