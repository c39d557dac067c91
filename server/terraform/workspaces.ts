import { isDeepStrictEqual } from "node:util";
import { create, toBinary } from "@bufbuild/protobuf";
import { refusal } from "../../model/refusal.js";
import { quoted } from "../../model/text.js";
import { counted } from "../../model/units.js";
import { JobSpecSchema } from "../../proto/gen/muster/v1/job_pb.js";
import {
  type CreateWorkspaceRequest,
  type DeleteWorkspaceRequest,
  type UpdateWorkspaceRequest,
  type Workspace,
  type WorkspaceSettings,
  WorkspaceSettingsSchema,
} from "../../proto/gen/muster/v1/terraform_service_pb.js";
import { ownsServer, reaches, requireRole, type User } from "../access/callers.js";
import { audit } from "../audit/audit.js";
import type { Context } from "../context.js";
import type { Queries, Transaction } from "../db/database.js";
import { DEFAULT_POOL, holdPools } from "../pools/pools.js";
import { admit } from "../submissions/admit.js";
import { describeLock, describeWorkspace, describeWorkspaces, settingsOf, whyLocked } from "./describe.js";
import { countLiveJobsOf } from "./plan-store.js";
import { checkEngineSettings } from "./rules.js";
import * as store from "./workspace-store.js";

/** One that is out of the user's reach looks like one that does not exist. */
export async function findWorkspace(db: Queries, user: User, name: string, lock?: "lock"): Promise<store.WorkspaceRow> {
  const row = await store.selectWorkspace(db, name, lock);
  if (!row || !reaches(user, row.pool)) throw noSuchWorkspace(name);
  return row;
}

export function noSuchWorkspace(name: string): Error {
  return refusal(
    "not_found",
    `there is no workspace ${quoted(name)}; see "muster tf workspace list", or "muster tf workspace create"`,
  );
}

export function createWorkspace({ db }: Context, user: User, request: CreateWorkspaceRequest): Promise<Workspace> {
  const { name, settings = create(WorkspaceSettingsSchema) } = request;
  return db.transaction(async (tx) => {
    const { pool, bytes } = await accept(tx, user, settings);
    const row = await store.insertWorkspaceIfNew(tx, name, pool, bytes);
    if (!row) throw refusal("already_exists", `workspace ${name} already exists`);
    store.noteWriter(tx, name, ownsServer(user));
    await requireNoForeignShare(tx, user, name);
    audit(tx, user, { action: "workspace.create", subject: name, pool });
    return describeWorkspace(tx, user, row);
  });
}

export function updateWorkspace({ db }: Context, user: User, request: UpdateWorkspaceRequest): Promise<Workspace> {
  const { name, revision, settings = create(WorkspaceSettingsSchema) } = request;
  return db.transaction(async (tx) => {
    const row = await findWorkspace(tx, user, name, "lock");
    if (revision !== 0 && revision !== row.revision)
      throw refusal("wrong_state", `workspace ${name} was changed meanwhile; try again`);
    if (settingsOf(row).requireApproval && !settings.requireApproval)
      requireRole(user, "admin", "turning approval off");
    const { pool, bytes } = await accept(tx, user, settings);
    if (pool !== row.pool) await requireIdle(tx, row);
    const detail = whatChanged(settingsOf(row), { ...settings, pool });
    audit(tx, user, { action: "workspace.set", subject: name, pool: [...new Set([row.pool, pool])], detail });
    store.noteWriter(tx, name, ownsServer(user));
    return describeWorkspace(tx, user, await store.storeSettings(tx, name, pool, bytes));
  });
}

export async function getWorkspace({ db }: Context, user: User, name: string): Promise<Workspace> {
  return describeWorkspace(db, user, await findWorkspace(db, user, name));
}

export async function listWorkspaces({ db }: Context, user: User): Promise<Workspace[]> {
  return describeWorkspaces(db, user, await store.selectWorkspaces(db, user.token.pools));
}

export function deleteWorkspace({ db }: Context, user: User, { name, force }: DeleteWorkspaceRequest): Promise<void> {
  return db.transaction(async (tx) => {
    const row = await findWorkspace(tx, user, name, "lock");
    await requireIdle(tx, row);
    const resources = (await store.selectState(tx, name, row.stateVersion))?.resources ?? 0;
    if (resources > 0 && !force) {
      const remedy = "destroy them first, or add --force to forget them";
      throw refusal("wrong_state", `the state of workspace ${name} has ${counted(resources, "resource")}; ${remedy}`);
    }
    await store.deleteWorkspaceRow(tx, name);
    const detail = resources > 0 ? `forgot ${counted(resources, "resource")}` : "";
    audit(tx, user, { action: "workspace.delete", subject: name, pool: row.pool, detail });
  });
}

export function unlockWorkspace({ db, log }: Context, user: User, name: string) {
  return db.transaction(async (tx) => {
    const row = await findWorkspace(tx, user, name, "lock");
    if (row.lockJobId && !row.heldBecause)
      throw refusal(
        "wrong_state",
        `${whyLocked(row)}, which is running; wait, or run: muster job cancel ${row.lockJobId}`,
      );
    store.freeWorkspace(tx, name);
    if (row.lockedAt) auditUnlock(tx, user, row);
    if (row.lockedAt) tx.afterCommit(() => log.warn(`workspace ${name} was unlocked by ${user.token.name}`));
    return describeLock(row);
  });
}

export function auditUnlock(
  tx: Transaction,
  user: User,
  { name, pool, lockJobId, lockedBy }: store.WorkspaceRow,
): void {
  const detail = lockJobId ? `it was held by apply ${lockJobId}` : `it was locked by ${lockedBy}`;
  audit(tx, user, { action: "workspace.unlock", subject: name, pool, detail });
}

/** Names the settings and not their values, which may be confidential. */
function whatChanged(before: WorkspaceSettings, after: WorkspaceSettings): string {
  const differs = (key: string) => !isDeepStrictEqual(Reflect.get(before, key), Reflect.get(after, key));
  const changed = WorkspaceSettingsSchema.fields.filter(({ localName }) => differs(localName));
  return `changed ${changed.map(({ name }) => name.replaceAll("_", " ")).join(", ") || "nothing"}`;
}

async function accept(tx: Transaction, user: User, given: WorkspaceSettings) {
  const { env, secrets, identities, engine } = given;
  const pool = given.pool || DEFAULT_POOL;
  if (given.$unknown?.length || engine?.$unknown?.length)
    throw refusal("invalid", "the workspace asks for something that this server does not know; upgrade the server");
  // What a plan would be refused for is refused now.
  admit(create(JobSpecSchema, { kind: { case: "terraform", value: {} }, env, secrets, identities }));
  checkEngineSettings(engine);
  await holdPools(tx, user, [pool]);
  return { pool, bytes: toBinary(WorkspaceSettingsSchema, { ...given, pool }) };
}

/** State is shared by name, so taking a name that is free, or free again, must not open another pool's state. */
async function requireNoForeignShare(tx: Transaction, user: User, name: string): Promise<void> {
  const foreign = (await store.selectWorkspaces(tx, null)).filter(({ pool }) => !reaches(user, pool));
  if (foreign.some((row) => settingsOf(row).shareStateWith.includes(name))) {
    const remedy = "choose another name, or use a token that reaches both pools";
    throw refusal("forbidden", `a workspace of another pool shares its state with the name ${name}; ${remedy}`);
  }
}

async function requireIdle(tx: Transaction, row: store.WorkspaceRow): Promise<void> {
  const locked = whyLocked(row);
  if (locked) throw refusal("wrong_state", locked);
  const live = await countLiveJobsOf(tx, row.name);
  if (live > 0)
    throw refusal("wrong_state", `workspace ${row.name} has ${counted(live, "live job")}; wait, or cancel them`);
}
