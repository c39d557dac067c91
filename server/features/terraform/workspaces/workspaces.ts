import { create } from "@bufbuild/protobuf";
import { refusal } from "../../../../model/refusal.js";
import { quoted } from "../../../../model/text.js";
import { counted } from "../../../../model/units.js";
import { inheritVariables } from "../../../../model/variable-sets.js";
import {
  type CreateWorkspaceRequest,
  type UpdateWorkspaceRequest,
  type Workspace,
  type WorkspaceSettings,
  WorkspaceSettingsSchema,
} from "../../../../proto/gen/muster/v1/terraform_service_pb.js";
import type { User } from "../../../base/access/callers.js";
import { hasRole, listWholePools, requireFound, requireRole } from "../../../base/access/rights.js";
import { getTrust } from "../../../base/access/trust.js";
import { audit } from "../../../base/audit/audit.js";
import { getDefaultPool, requireExistingPools } from "../../../base/pools/access.js";
import { createCipherSource, loadCipher } from "../../../base/secrets/cipher.js";
import type { FindSecretUsers } from "../../../base/secrets/secrets.js";
import type { Context } from "../../../core/state/context.js";
import type { Queries, Transaction } from "../../../platform/db/database.js";
import { explainLock } from "../describe/lock.js";
import { describeWorkspace, describeWorkspaces } from "../describe/workspace.js";
import { type RequestedWorkspace, runOnSaved, SETTINGS_LOCK } from "../extensions/extension.js";
import { listVariableSets } from "../extensions/inheritance.js";
import { readSettingsOutline, sealSettings } from "../sealed/messages.js";
import { selectDeletedWorkspaces } from "../store/deleted-workspace-store.js";
import { suspendDrift } from "../store/drift-store.js";
import { countLiveWorkspaceJobs } from "../store/plan-store.js";
import * as store from "../store/workspace-store.js";
import { keepDroppedSecrets } from "./earlier-secrets.js";
import { requireMayGive } from "./placement.js";
import { refusePolicyEscape } from "./policy-reach.js";
import { checkAddedSecrets, checkWorkspaceSettings } from "./rules.js";
import { describeSettingsChange } from "./settings-change.js";
import { markStaleIfSettingsDiffer } from "./staleness.js";

/** One that the user may not see is reported as not found, so that its existence does not leak. */
export async function findWorkspace(db: Queries, user: User, name: string, lock?: "lock"): Promise<store.WorkspaceRow> {
  const row = await store.selectWorkspace(db, name, lock);
  return requireFound(user, row, store.getWorkspacePlace, () => noSuchWorkspace(name));
}

export function noSuchWorkspace(name: string): Error {
  return refusal(
    "not_found",
    `there is no workspace ${quoted(name)}, or you have no right on it; see "muster tf workspace list", or "muster tf workspace create"`,
  );
}

export async function createWorkspace(
  context: Context,
  user: User,
  request: CreateWorkspaceRequest,
): Promise<Workspace> {
  const { db } = context;
  const { name, settings = create(WorkspaceSettingsSchema) } = request;
  await runBeforeSave(context, user, { name, row: undefined, after: settings });
  return db.transaction(async (tx) => {
    const validated = await validateSettings(tx, user, name, settings);
    const row = await insertWorkspace(context, tx, user, name, validated);
    if (!row) throw refusal("already_exists", `workspace ${name} already exists`);
    store.lowerWorkspaceTrust(tx, name, getTrust(user, row.pool));
    await runOnSaved(context, tx, user, { row, before: undefined, after: validated });
    audit(tx, user, { action: "workspace.create", subject: name, pool: row.pool });
    return describeWorkspace(context, tx, user, row);
  }, SETTINGS_LOCK);
}

/** Returns undefined if the name is taken. */
export async function insertWorkspace(
  context: Context,
  tx: Transaction,
  user: User,
  name: string,
  settings: WorkspaceSettings,
) {
  const row = await store.insertWorkspaceIfNew(
    tx,
    name,
    settings.pool,
    sealSettings(await loadCipher(context, tx), settings),
  );
  if (!row) return undefined;
  await requireNoForeignShare(tx, user, name);
  return row;
}

export async function updateWorkspace(
  context: Context,
  user: User,
  request: UpdateWorkspaceRequest,
): Promise<Workspace> {
  const { db } = context;
  const { name, revision, settings = create(WorkspaceSettingsSchema) } = request;
  await runBeforeSave(context, user, { name, row: await findWorkspace(db, user, name), after: settings });
  return db.transaction(async (tx) => {
    const row = await findWorkspace(tx, user, name, "lock");
    if (revision !== 0 && revision !== row.revision)
      throw refusal("wrong_state", `workspace ${name} was changed meanwhile; try again`);
    const { settings: before = create(WorkspaceSettingsSchema), variableSets } = await describeWorkspace(
      context,
      tx,
      user,
      row,
    );
    if (before.requireApproval && !settings.requireApproval)
      requireRole(user, "admin", store.getWorkspacePlace(row), "turning approval off");
    const validated = await validateSettings(tx, user, name, settings, before);
    const { pool } = validated;
    if (pool !== row.pool) {
      await requireIdleWorkspace(tx, row);
      store.lowerTrustAfterPoolMove(tx, name);
      suspendDrift(tx, name, "it has moved to another pool");
    }
    const newSets = await listVariableSets(context, tx, { name, pool }, createCipherSource(context, tx));
    const [old, current] = [inheritVariables(before, variableSets), inheritVariables(validated, newSets)];
    await keepDroppedSecrets(tx, name, old, current);
    markStaleIfSettingsDiffer(tx, name, old, current);
    const detail = describeSettingsChange(before, validated);
    audit(tx, user, { action: "workspace.set", subject: name, pool: [...new Set([row.pool, pool])], detail });
    store.lowerWorkspaceTrust(tx, name, getTrust(user, pool));
    const bytes = sealSettings(await loadCipher(context, tx), validated);
    const saved = await store.storeSettings(tx, name, pool, bytes);
    await runOnSaved(context, tx, user, { row: saved, before, after: validated });
    return describeWorkspace(context, tx, user, saved);
  }, SETTINGS_LOCK);
}

export async function getWorkspace(context: Context, user: User, name: string): Promise<Workspace> {
  const { db } = context;
  return describeWorkspace(context, db, user, await findWorkspace(db, user, name));
}

export async function listWorkspaces(context: Context, user: User): Promise<Workspace[]> {
  const { db } = context;
  return describeWorkspaces(context, db, user, await store.selectAccessibleWorkspaces(db, user));
}

export const findWorkspacesUsing: FindSecretUsers = async (tx, { pool, name }) => {
  const rows = await store.selectWorkspaces(tx, [pool]);
  const users = rows.filter((row) => readSettingsOutline(row.settings).secrets.some((use) => use.name === name));
  return users.map((row) => `workspace ${row.name}`);
};

async function runBeforeSave(context: Context, user: User, { name, row, after }: RequestedWorkspace): Promise<void> {
  checkWorkspaceSettings(name, after);
  const requested = { name, row, after: { ...after, pool: after.pool || getDefaultPool(user) } };
  for (const extension of context.workspaceExtensions) await extension.beforeSave?.(context, user, requested);
}

async function validateSettings(
  tx: Transaction,
  user: User,
  name: string,
  given: WorkspaceSettings,
  before?: WorkspaceSettings,
): Promise<WorkspaceSettings> {
  const { secrets, engine } = given;
  const pool = given.pool || getDefaultPool(user);
  if ([given, engine, given.repo, ...secrets].some((message) => message?.$unknown?.length))
    throw refusal("invalid", "the workspace asks for something that this server does not know; upgrade the server");
  requireMayGive(user, before, { ...given, pool });
  await requireExistingPools(tx, [pool]);
  await refusePolicyEscape(tx, user, name, before, { ...given, pool });
  await checkAddedSecrets(tx, pool, before?.pool === pool ? before.secrets : [], secrets);
  return { ...given, pool, tags: [...new Set(given.tags)], after: [...new Set(given.after)] };
}

/**
 * State is shared by workspace name, so creating a workspace under an unused name must not give access to another
 * pool's state.
 */
async function requireNoForeignShare(tx: Transaction, user: User, name: string): Promise<void> {
  if (listWholePools(user, "operator") === null) return;
  // Deleted workspaces count too, because undeleting one restores its sharing.
  const all = [...(await store.selectWorkspaces(tx, null)), ...(await selectDeletedWorkspaces(tx, null))];
  const foreign = all.filter(
    ({ pool, name: workspace }) => pool === null || !hasRole(user, "operator", { pool, workspace }),
  );
  if (foreign.some((row) => readSettingsOutline(row.settings).shareStateWith.includes(name))) {
    const remedy = "choose another name, or ask an operator of both pools";
    throw refusal("forbidden", `a workspace of another pool shares its state with the name ${name}; ${remedy}`);
  }
}

export async function requireIdleWorkspace(tx: Transaction, row: store.WorkspaceRow): Promise<void> {
  const locked = explainLock(row);
  if (locked) throw refusal("wrong_state", locked);
  const live = await countLiveWorkspaceJobs(tx, row.name);
  if (live > 0)
    throw refusal("wrong_state", `workspace ${row.name} has ${counted(live, "live job")}; wait, or cancel them`);
}
