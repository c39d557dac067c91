// Gives each workspace the sets that match it, and keeps its plans in step when one of them changes.
import { create } from "@bufbuild/protobuf";
import { getErrorMessage } from "../../../model/errors.js";
import { refusal, refusalOf } from "../../../model/refusal.js";
import { coversWorkspace, findSetConflict, inheritVariables } from "../../../model/variable-sets.js";
import type { WorkspaceSettings } from "../../../proto/gen/muster/v1/terraform_service_pb.js";
import { type VariableSet, VariableSetSchema } from "../../../proto/gen/muster/v1/variable_set_service_pb.js";
import type { Trust } from "../../base/access/trust.js";
import { type CipherSource, createCipherSource } from "../../base/secrets/cipher.js";
import type { Context } from "../../core/state/context.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import type { WorkspaceExtension, WorkspaceIdentity } from "../terraform/extensions/extension.js";
import { openSettings } from "../terraform/sealed/messages.js";
import { lockWorkspaces, lowerWorkspaceTrust, selectWorkspaceNames } from "../terraform/store/workspace-store.js";
import { keepDroppedSecrets } from "../terraform/workspaces/earlier-secrets.js";
import { checkWorkspaceSettings } from "../terraform/workspaces/rules.js";
import { markStaleIfSettingsDiffer } from "../terraform/workspaces/staleness.js";
import { readSet, type SetRow, selectSets } from "./store.js";

/** A set that is being created has no `before`, and one that is being deleted no `after`. */
interface SetChange {
  name: string;
  pool: string;
  before?: VariableSet;
  after?: VariableSet;
  trust: Trust;
}

export const variableSetExtension: WorkspaceExtension = {
  async listVariableSets(db, workspace, getCipher) {
    const sets = await readSets(await selectMatchingSets(db, workspace), getCipher);
    // Whoever has a right only on this workspace learns nothing of the others that share a set.
    return sets.map(({ name, values }) => create(VariableSetSchema, { name, values }));
  },

  async onSaved(context, tx, _user, { row, after }) {
    const matching = await selectMatchingSets(tx, row);
    checkTogether(row.name, after, await readSets(matching, createCipherSource(context, tx)));
    for (const { trust } of matching) lowerWorkspaceTrust(tx, row.name, trust);
  },
};

/** Does to each workspace that the set matches, or has matched, what a change of its own settings would do. */
export async function passOnChange(context: Context, tx: Transaction, change: SetChange): Promise<void> {
  const { name, pool, before, after, trust } = change;
  const getCipher = createCipherSource(context, tx);
  const otherRows = (await selectSets(tx, [pool])).filter((row) => row.name !== name);
  const others = await readSets(otherRows, getCipher);
  const patterns = [before, after].flatMap((set) => set?.workspacePatterns ?? []);
  const affected = (await selectWorkspaceNames(tx, [pool]))
    .map((workspace) => workspace.name)
    .filter((workspace) => coversWorkspace(patterns, workspace));
  for (const row of await lockWorkspaces(tx, affected)) {
    const isMatching = (set?: VariableSet): set is VariableSet =>
      set !== undefined && coversWorkspace(set.workspacePatterns, row.name);
    const own = await openSettings(getCipher, row.settings);
    const [oldSets, newSets] = [[...others, before].filter(isMatching), [...others, after].filter(isMatching)];
    if (isMatching(after)) {
      checkTogether(row.name, own, newSets);
      lowerWorkspaceTrust(tx, row.name, trust);
    }
    const [old, current] = [inheritVariables(own, oldSets), inheritVariables(own, newSets)];
    await keepDroppedSecrets(tx, row.name, old, current);
    markStaleIfSettingsDiffer(tx, row.name, old, current, `variable set ${name} has changed`);
  }
}

/** Refuses sets with which each of the workspace's plans would be refused. */
function checkTogether(workspace: string, own: WorkspaceSettings, sets: VariableSet[]): void {
  if (sets.length === 0) return;
  const conflict = findSetConflict(workspace, sets);
  if (conflict) throw refusal("wrong_state", conflict);
  try {
    checkWorkspaceSettings(workspace, inheritVariables(own, sets));
  } catch (error) {
    if (!refusalOf(error)) throw error;
    const names = sets.map(({ name }) => name).join(", ");
    throw refusal("invalid", `in workspace ${workspace}, with its variable sets ${names}: ${getErrorMessage(error)}`);
  }
}

async function selectMatchingSets(db: Queries, { name, pool }: WorkspaceIdentity): Promise<SetRow[]> {
  return (await selectSets(db, [pool])).filter(({ patterns }) => coversWorkspace(patterns, name));
}

function readSets(rows: SetRow[], getCipher?: CipherSource): Promise<VariableSet[]> {
  return Promise.all(rows.map((row) => readSet(row, getCipher)));
}
