import { refusal } from "../../../../model/refusal.js";
import { findSetConflict, inheritVariables } from "../../../../model/variable-sets.js";
import type { WorkspaceSettings } from "../../../../proto/gen/muster/v1/terraform_service_pb.js";
import type { VariableSet } from "../../../../proto/gen/muster/v1/variable_set_service_pb.js";
import { type CipherSource, createCipherSource } from "../../../base/secrets/cipher.js";
import type { Context } from "../../../core/state/context.js";
import type { Queries } from "../../../platform/db/database.js";
import { openSettings, readSettingsOutline } from "../sealed/messages.js";
import type { WorkspaceRow } from "../store/workspace-store.js";
import type { WorkspaceIdentity } from "./extension.js";

export async function listVariableSets(
  { workspaceExtensions }: Context,
  db: Queries,
  workspace: WorkspaceIdentity,
  getCipher?: CipherSource,
): Promise<VariableSet[]> {
  const sets: VariableSet[] = [];
  for (const extension of workspaceExtensions)
    sets.push(...((await extension.listVariableSets?.(db, workspace, getCipher)) ?? []));
  return sets;
}

/** Returns the settings that a plan of the workspace gets, which include the variables of its sets. */
export async function openPlanSettings(context: Context, db: Queries, row: WorkspaceRow): Promise<WorkspaceSettings> {
  const getCipher = createCipherSource(context, db);
  const sets = await listVariableSets(context, db, row, getCipher);
  // No change is let through that would cause a conflict, but a restore can keep a workspace that its backup lacks.
  const conflict = findSetConflict(row.name, sets);
  if (conflict) throw refusal("wrong_state", conflict);
  return inheritVariables(await openSettings(getCipher, row.settings), sets);
}

/** The same without values, and so without the key. It tells which secrets the workspace's plans get. */
export async function readPlanSettingsOutline(context: Context, db: Queries, row: WorkspaceRow) {
  return inheritVariables(readSettingsOutline(row.settings), await listVariableSets(context, db, row));
}
