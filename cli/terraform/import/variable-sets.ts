import { create } from "@bufbuild/protobuf";
import { refusalOf } from "../../../model/refusal.js";
import { coversWorkspace, pickValues, toSettings } from "../../../model/variable-sets.js";
import { VariableSetSchema } from "../../../proto/gen/muster/v1/variable_set_service_pb.js";
import { getVariableSet } from "../variable-sets.js";
import { type MergedSettings, mergeSettings } from "./settings.js";
import type { SourceSet } from "./source-variables.js";
import { getName, type SourceWorkspace } from "./source-workspace.js";
import type { Servers } from "./state.js";

/** The ID is the source's, and the name is Muster's. */
export type ImportedSet = Omit<MergedSettings, "settings"> & { id: string; name: string };

type Destination = Pick<Servers, "muster"> & { pool: string };

const MAX_NAME_LENGTH = 90;

/** Gives the workspace's name to each of these sets here, and leaves out a set whose name something else has taken. */
export async function importSets(to: Destination, workspace: SourceWorkspace, sets: SourceSet[]) {
  const imported: ImportedSet[] = [];
  for (const set of sets) {
    const result = await importSet(to, workspace, set).catch((error) => {
      if (refusalOf(error) !== "already_exists") throw error;
    });
    if (result) imported.push(result);
  }
  return imported;
}

async function importSet({ muster, pool }: Destination, workspace: SourceWorkspace, source: SourceSet) {
  const name = toSetName(source);
  const description = `Imported from ${source.id}`;
  const existing = await getVariableSet(muster, name).catch((error) => {
    if (refusalOf(error) !== "not_found") throw error;
  });
  // A set that only has the same name may hold credentials that this workspace never had.
  if (existing && (existing.pool !== pool || existing.description !== description)) return undefined;
  const before = existing ?? create(VariableSetSchema, { name, pool, description });
  const values = toSettings(before.values);
  const { settings, ...changes } = mergeSettings(workspace, values, values, source.variables);
  const isCovered = coversWorkspace(before.workspacePatterns, getName(workspace));
  const workspacePatterns = isCovered ? before.workspacePatterns : [...before.workspacePatterns, getName(workspace)];
  const variableSet = { ...before, workspacePatterns, values: pickValues(settings) };
  if (!existing) await muster.variableSets.createVariableSet({ variableSet });
  else if (!isCovered || changes.added.length > 0) await muster.variableSets.updateVariableSet({ variableSet });
  return { ...changes, id: source.id, name };
}

function toSetName({ id, name }: SourceSet): string {
  const words = name.split(/[^\w.]+/).filter(Boolean);
  return (
    words
      .join("-")
      .replace(/^[._-]+/, "")
      .slice(0, MAX_NAME_LENGTH) || id
  );
}
