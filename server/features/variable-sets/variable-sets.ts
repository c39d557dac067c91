// A set belongs to a pool, and only an operator of that whole pool changes it. Nobody else can put a workspace in the
// pool either, and they may give a workspace any of its secrets. So a name that matches a pattern gains nobody anything.
import { create } from "@bufbuild/protobuf";
import { refusal } from "../../../model/refusal.js";
import { findPatternProblem } from "../../../model/rights.js";
import { quoted, truncate } from "../../../model/text.js";
import { coversWorkspace, toSettings } from "../../../model/variable-sets.js";
import {
  type DeleteVariableSetRequest,
  type VariableSet,
  VariableSetSchema,
} from "../../../proto/gen/muster/v1/variable_set_service_pb.js";
import type { User } from "../../base/access/callers.js";
import { hasRole, requireFound } from "../../base/access/rights.js";
import { getTrust, minTrust } from "../../base/access/trust.js";
import { audit } from "../../base/audit/audit.js";
import { getDefaultPool, requirePools, resolvePoolFilter } from "../../base/pools/access.js";
import { createCipherSource, loadCipher } from "../../base/secrets/cipher.js";
import type { FindSecretUsers } from "../../base/secrets/secrets.js";
import type { Context } from "../../core/state/context.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { SETTINGS_LOCK, type WorkspaceIdentity } from "../terraform/extensions/extension.js";
import { selectWorkspaceNames } from "../terraform/store/workspace-store.js";
import { checkAddedSecrets, checkWorkspaceSettings } from "../terraform/workspaces/rules.js";
import { describeSettingsChange } from "../terraform/workspaces/settings-change.js";
import { passOnChange } from "./extension.js";
import * as store from "./store.js";

const MAX_NAMES_LENGTH = 300;

export function createVariableSet(context: Context, user: User, given = create(VariableSetSchema)) {
  return context.db.transaction(async (tx) => {
    const pool = given.pool || getDefaultPool(user);
    await requirePools(tx, user, [pool]);
    if (await store.selectSet(tx, given.name)) {
      const remedy = 'change it with "muster tf varset set", or choose another name';
      throw refusal("already_exists", `variable set ${given.name} already exists; ${remedy}`);
    }
    return saveSet(context, tx, user, { ...given, pool });
  }, SETTINGS_LOCK);
}

export function updateVariableSet(context: Context, user: User, given = create(VariableSetSchema)) {
  return context.db.transaction(async (tx) => {
    const row = await findSet(tx, user, given.name);
    const { name, pool } = row;
    if (given.revision !== 0 && given.revision !== row.revision)
      throw refusal("wrong_state", `variable set ${name} was changed meanwhile; try again`);
    if (given.pool && given.pool !== pool)
      throw refusal("invalid", `variable set ${name} cannot leave pool ${pool}; create one in the other pool`);
    await requirePools(tx, user, [pool]);
    return saveSet(context, tx, user, { ...given, pool }, row);
  }, SETTINGS_LOCK);
}

export async function getVariableSet(context: Context, user: User, name: string): Promise<VariableSet> {
  const { db } = context;
  const row = await findSet(db, user, name);
  const getCipher = hasRole(user, "operator", { pool: row.pool }) ? createCipherSource(context, db) : undefined;
  return addUsers(await store.readSet(row, getCipher), await selectWorkspaceNames(db, [row.pool]));
}

export async function listVariableSets({ db }: Context, user: User, pool: string): Promise<VariableSet[]> {
  const pools = await resolvePoolFilter(db, user, pool);
  const [rows, workspaces] = await Promise.all([store.selectSets(db, pools), selectWorkspaceNames(db, pools)]);
  return Promise.all(rows.map(async (row) => addUsers(await store.readSet(row), workspaces)));
}

export function deleteVariableSet(context: Context, user: User, { name, force }: DeleteVariableSetRequest) {
  return context.db.transaction(async (tx) => {
    const row = await findSet(tx, user, name);
    const { pool, trust } = row;
    const before = await store.readSet(row, createCipherSource(context, tx));
    const users = truncate(
      addUsers(before, await selectWorkspaceNames(tx, [pool])).usedBy.join(", "),
      MAX_NAMES_LENGTH,
    );
    if (users && !force)
      throw refusal("wrong_state", `variable set ${name} is used by ${users}, which would lose its variables`, "force");
    await passOnChange(context, tx, { name, pool, before, trust });
    store.deleteSet(tx, name);
    audit(tx, user, { action: "variable-set.delete", subject: name, pool, detail: users && `it was used by ${users}` });
  }, SETTINGS_LOCK);
}

export const findVariableSetsUsing: FindSecretUsers = async (tx, { pool, name }) => {
  const sets = await Promise.all((await store.selectSets(tx, [pool])).map((row) => store.readSet(row)));
  const users = sets.filter(({ values }) => values?.secrets.some((use) => use.name === name));
  return users.map((set) => `variable set ${set.name}`);
};

async function findSet(db: Queries, user: User, name: string): Promise<store.SetRow> {
  const notFound = () => refusal("not_found", `there is no variable set ${quoted(name)}; see: muster tf varset list`);
  return requireFound(user, await store.selectSet(db, name), ({ pool }) => ({ pool }), notFound);
}

async function saveSet(context: Context, tx: Transaction, user: User, given: VariableSet, old?: store.SetRow) {
  const after = { ...given, workspacePatterns: [...new Set(given.workspacePatterns)] };
  const { name, pool } = after;
  const before = old && (await store.readSet(old, createCipherSource(context, tx)));
  checkSet(after);
  await checkAddedSecrets(tx, pool, before?.values?.secrets ?? [], after.values?.secrets ?? []);
  const trust = minTrust(old?.trust ?? "owner", getTrust(user, pool));
  await passOnChange(context, tx, { name, pool, before, after, trust });
  const row = await store.upsertSet(tx, await loadCipher(context, tx), after, { name: user.name, trust });
  const change = describeSettingsChange(toSettings(before?.values), toSettings(after.values));
  const detail = `for ${truncate(after.workspacePatterns.join(", "), MAX_NAMES_LENGTH) || "no workspace"}; ${change}`;
  audit(tx, user, { action: old ? "variable-set.set" : "variable-set.create", subject: name, pool, detail });
  const saved = await store.readSet(row, createCipherSource(context, tx));
  return addUsers(saved, await selectWorkspaceNames(tx, [pool]));
}

function checkSet(set: VariableSet): void {
  const { workspacePatterns, values } = set;
  if ([set, values, ...(values?.secrets ?? [])].some((message) => message?.$unknown?.length))
    throw refusal("invalid", "the variable set asks for something that this server does not know; upgrade the server");
  const problem = workspacePatterns.map(findPatternProblem).find(Boolean);
  if (problem) throw refusal("invalid", problem, "variable_set.workspace_patterns");
  checkWorkspaceSettings(workspacePatterns[0] ?? "*", toSettings(values));
}

function addUsers(set: VariableSet, workspaces: WorkspaceIdentity[]): VariableSet {
  const users = workspaces.filter(
    ({ name, pool }) => pool === set.pool && coversWorkspace(set.workspacePatterns, name),
  );
  return { ...set, usedBy: users.map(({ name }) => name) };
}
