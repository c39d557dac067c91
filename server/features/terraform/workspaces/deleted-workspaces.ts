import { create } from "@bufbuild/protobuf";
import { LIMITS } from "../../../../model/limits.js";
import { refusal } from "../../../../model/refusal.js";
import { describeResources } from "../../../../model/resource-count.js";
import { quoted } from "../../../../model/text.js";
import {
  DeletedWorkspaceSchema,
  type DeleteWorkspaceRequest,
  type UndeleteWorkspaceRequest,
} from "../../../../proto/gen/muster/v1/terraform_service_pb.js";
import type { User } from "../../../base/access/callers.js";
import { listWholePools } from "../../../base/access/rights.js";
import { getTrust } from "../../../base/access/trust.js";
import { audit, auditServer } from "../../../base/audit/audit.js";
import { requirePools } from "../../../base/pools/access.js";
import { createCipherSource } from "../../../base/secrets/cipher.js";
import type { Context } from "../../../core/state/context.js";
import { detachJobsFromWorkspace } from "../../../core/state/job-store.js";
import type { Transaction } from "../../../platform/db/database.js";
import { toTimestamp } from "../../../platform/db/timestamps.js";
import { describeState } from "../describe/state.js";
import { describeWorkspace } from "../describe/workspace.js";
import { runOnSaved, SETTINGS_LOCK } from "../extensions/extension.js";
import { readPlanSettingsOutline } from "../extensions/inheritance.js";
import { openSettings, readSettingsOutline } from "../sealed/messages.js";
import * as store from "../store/deleted-workspace-store.js";
import { selectState } from "../store/state-store.js";
import { lowerTrustAfterPoolMove, lowerWorkspaceTrust } from "../store/workspace-store.js";
import { keepDroppedSecrets } from "./earlier-secrets.js";
import { findWorkspace, insertWorkspace, requireIdleWorkspace } from "./workspaces.js";

const KEPT_MS = LIMITS.undeleteDays * 86_400_000;
const SEE_LIST = "see: muster tf workspace list --deleted";

export function deleteWorkspace(context: Context, user: User, { name, force }: DeleteWorkspaceRequest): Promise<void> {
  return context.db.transaction(async (tx) => {
    const row = await findWorkspace(tx, user, name, "lock");
    await requireIdleWorkspace(tx, row);
    const state = await selectState(tx, name, row.stateVersion);
    const forgotten = state && state.resources !== 0 ? describeResources(state.resources) : undefined;
    if (forgotten && !force) {
      const remedy =
        state?.resources === null
          ? "it may be encrypted, so check that they are destroyed, and add --force"
          : "destroy them first, or add --force to forget them";
      throw refusal("wrong_state", `the state of workspace ${name} has ${forgotten}; ${remedy}`);
    }
    for (const extension of context.workspaceExtensions) await extension.beforeDeleted?.(context, tx, user, row);
    // Its state may hold the secrets of variable sets that no longer match it when it is undeleted.
    const inherited = await readPlanSettingsOutline(context, tx, row);
    await keepDroppedSecrets(tx, name, inherited, readSettingsOutline(row.settings));
    await store.moveToDeleted(tx, name, user.name);
    detachJobsFromWorkspace(tx, name);
    const detail = forgotten ? `forgot ${forgotten}` : "";
    audit(tx, user, { action: "workspace.delete", subject: name, pool: row.pool, detail });
  }, SETTINGS_LOCK);
}

export async function listDeletedWorkspaces({ db }: Context, user: User) {
  const rows = await store.selectDeletedWorkspaces(db, listWholePools(user));
  const ids = rows.map(({ id }) => id);
  const states = await store.selectLastStates(db, ids);
  const statesById = new Map(states.map((state) => [state.deletedWorkspace, describeState(state)]));
  return rows.map(({ id, name, pool, deletedBy, deletedAt }) =>
    create(DeletedWorkspaceSchema, {
      id,
      name,
      pool: pool ?? "",
      state: statesById.get(id),
      deletedBy,
      deletedAt: toTimestamp(deletedAt),
      expiresAt: toTimestamp(new Date(deletedAt.getTime() + KEPT_MS)),
    }),
  );
}

/**
 * Restores a deleted workspace. Its settings are not validated again, so that a secret that has since been deleted
 * cannot block the recovery of a state.
 */
export function undeleteWorkspace(context: Context, user: User, request: UndeleteWorkspaceRequest) {
  return context.db.transaction(async (tx) => {
    const deleted = await findDeletedWorkspace(tx, user, request);
    const name = request.newName || deleted.name;
    const pool = request.pool || deleted.pool;
    if (!pool)
      throw refusal("wrong_state", `the pool of workspace ${deleted.name} has been deleted; name another with --pool`);
    await requirePools(tx, user, [pool]);
    const settings = await openSettings(createCipherSource(context, tx), deleted.settings);
    const inserted = await insertWorkspace(context, tx, user, name, { ...settings, pool });
    if (!inserted) throw refusal("already_exists", `there is another workspace ${name}; give a free name with --as`);
    const row = await store.moveFromDeleted(tx, deleted, name);
    if (pool !== deleted.pool) lowerTrustAfterPoolMove(tx, name);
    lowerWorkspaceTrust(tx, name, getTrust(user, pool));
    await runOnSaved(context, tx, user, { row, before: undefined, after: { ...settings, pool } });
    const pools = [...new Set([deleted.pool ?? pool, pool])];
    const detail = name === deleted.name ? "" : `it was named ${deleted.name}`;
    audit(tx, user, { action: "workspace.undelete", subject: name, pool: pools, detail });
    return describeWorkspace(context, tx, user, row);
  }, SETTINGS_LOCK);
}

/** Removes one workspace that can no longer be undeleted, and returns whether there was one. */
export function purgeOneDeletedWorkspace({ db }: Context, now: Date): Promise<boolean> {
  return db.transaction(async (tx) => {
    const purged = await store.purgeOneDeletedBefore(tx, new Date(now.getTime() - KEPT_MS));
    if (!purged) return false;
    const detail = `${LIMITS.undeleteDays} days after ${purged.deletedBy} deleted it`;
    auditServer(tx, { action: "workspace.purge", subject: purged.name, pool: purged.pool, detail });
    return true;
  });
}

async function findDeletedWorkspace(tx: Transaction, user: User, { name, id }: UndeleteWorkspaceRequest) {
  const named = await store.lockDeletedWorkspaces(tx, name, listWholePools(user));
  const [found, ...others] = named.filter((row) => id === 0 || row.id === id);
  if (!found) {
    const which = id === 0 ? quoted(name) : `${quoted(name)} with ID ${id}`;
    throw refusal(
      "not_found",
      `no workspace ${which} was deleted in the last ${LIMITS.undeleteDays} days; ${SEE_LIST}`,
    );
  }
  if (others.length > 0)
    throw refusal("invalid", `${named.length} workspaces named ${name} were deleted, so add --id; ${SEE_LIST}`);
  return found;
}
