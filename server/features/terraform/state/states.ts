import { LIMITS } from "../../../../model/limits.js";
import { refusal } from "../../../../model/refusal.js";
import { describeResources } from "../../../../model/resource-count.js";
import { ARRIVED_AFTER_UNLOCK, type StateFacts, scanStateFacts } from "../../../../model/state-file.js";
import { formatSize } from "../../../../model/units.js";
import type {
  ListStatesRequest,
  ReadStateRequest,
  StateVersion,
  WrittenFile,
} from "../../../../proto/gen/muster/v1/terraform_service_pb.js";
import type { JobCaller, User } from "../../../base/access/callers.js";
import { requireRole } from "../../../base/access/rights.js";
import { getTrust } from "../../../base/access/trust.js";
import { audit } from "../../../base/audit/audit.js";
import { lacksKey } from "../../../base/secrets/binding.js";
import type { Context } from "../../../core/state/context.js";
import type { Queries, Transaction } from "../../../platform/db/database.js";
import { cutPage, DEFAULT_PAGE_SIZE } from "../../../platform/db/pages.js";
import { explainLock, readClientLock } from "../describe/lock.js";
import { describeState } from "../describe/state.js";
import { type ClosedFile, readSealedFile, streamFile, withUploadedFile } from "../sealed/files.js";
import { readSettingsOutline } from "../sealed/messages.js";
import { markFileInUse } from "../store/file-store.js";
import { selectApply, selectTerraformRun } from "../store/plan-store.js";
import * as store from "../store/state-store.js";
import {
  getWorkspacePlace,
  lowerWorkspaceTrust,
  selectWorkspace,
  type WorkspaceRow,
} from "../store/workspace-store.js";
import { refuseUncheckedState } from "../workspaces/policy-reach.js";
import { findWorkspace, noSuchWorkspace } from "../workspaces/workspaces.js";

type WrittenFileRef = Pick<WrittenFile, "name" | "digest">;

type StateIdentity = Pick<StateFacts, "lineage" | "serial">;

const UNREADABLE: StateFacts = { serial: 0, lineage: "", resources: null };

export async function listStates({ db }: Context, user: User, { workspace, pageSize, pageToken }: ListStatesRequest) {
  await findWorkspace(db, user, workspace);
  const size = pageSize || DEFAULT_PAGE_SIZE;
  const rows = await store.selectStatePage(db, workspace, Number(pageToken || 2 ** 31 - 1), size + 1);
  const { items, nextPageToken } = cutPage(rows, size, ({ version }) => version);
  return { states: items.map(describeState), nextPageToken };
}

export async function* readState(context: Context, caller: User | JobCaller, request: ReadStateRequest) {
  const { db } = context;
  let { workspace, version } = request;
  if (caller.kind === "user") {
    const { stateVersion } = await findWorkspace(db, caller, workspace);
    version ||= stateVersion;
  } else {
    const run = await selectTerraformRun(db, caller.jobId);
    if (!run) throw refusal("forbidden", "only a plan's or an apply's job reads state");
    [workspace, version] = [run.workspace, run.stateVersion];
  }
  const state = await store.selectState(db, workspace, version);
  if (!state && version > 0)
    throw refusal("not_found", `the state of workspace ${workspace} has no version ${version}`);
  if (!state) {
    yield {};
    return;
  }
  for await (const message of streamFile(context, caller, state.fileId, request.offset)) yield { ...message, version };
}

export interface StatePush {
  workspace: string;
  /** Set if it comes from an engine on the user's machine, and not from a person. */
  backend?: "http" | "cloud";
  force?: boolean;
  /** The ID of the lock that the engine has taken, if any. */
  lockId?: string;
  /** The version that must still be current. */
  replacesVersion?: number;
}

/** Makes a state that an operator has uploaded the workspace's current one. */
export async function pushState(context: Context, user: User, push: StatePush, file: WrittenFileRef) {
  const name = push.workspace;
  await findWorkspace(context.db, user, name);
  return withUploadedFile(context, user, file, async (closed) => {
    const facts = await requireStateFacts(context, closed);
    return context.db.transaction(async (tx) => {
      const workspace = await findWorkspace(tx, user, name, "lock");
      const current = await store.selectState(tx, name, workspace.stateVersion);
      await requireWritableState(tx, user, workspace, push);
      if (current?.digest === closed.digest) return describeState(current);
      const isForced = requireSuccessor(current, facts, push);
      lowerWorkspaceTrust(tx, name, getTrust(user, workspace.pool));
      const detail = `serial ${facts.serial}, with ${describeResources(facts.resources)}${isForced ? ", by force" : ""}`;
      audit(tx, user, { action: "state.push", subject: name, pool: workspace.pool, detail });
      return storeStateVersion(tx, closed, {
        ...facts,
        workspace: name,
        author: user.name,
        jobId: null,
        recoveryReason: null,
      });
    });
  });
}

/** Refuses a push that would get round the workspace's approval or policies, or someone else's lock. */
export async function requireWritableState(
  db: Queries,
  user: User,
  workspace: WorkspaceRow,
  { backend, lockId }: StatePush,
) {
  await (backend ? refuseUnreviewedEngine : refuseUncheckedState)(db, user, workspace);
  if (readSettingsOutline(workspace.settings).requireApproval)
    requireRole(user, "admin", getWorkspacePlace(workspace), "pushing a state to a workspace that requires approval");
  const isOwnLock = lockId !== undefined && readClientLock(workspace)?.ID === lockId;
  if (workspace.lockedAt && !isOwnLock) throw refusal("wrong_state", explainLock(workspace) ?? "");
  if (lockId !== undefined && !isOwnLock)
    throw refusal("wrong_state", `the lock on workspace ${workspace.name} was taken away`);
}

/** An engine on a user's machine makes changes that nobody has reviewed. */
export async function refuseUnreviewedEngine(db: Queries, user: User, workspace: WorkspaceRow): Promise<void> {
  const { name, settings } = workspace;
  if (!readSettingsOutline(settings).requireApproval) return refuseUncheckedState(db, user, workspace);
  const remedy = `use import, moved and removed blocks in a plan, or ask an admin for "muster tf state push"`;
  throw refusal(
    "forbidden",
    `workspace ${name} requires approval, so only an approved plan writes its state; ${remedy}`,
  );
}

/** Refuses a state that does not follow the current one. Returns whether only `force` lets it through. */
export function requireSuccessor(current: store.StateRow | undefined, next: StateIdentity, push: StatePush): boolean {
  const { workspace, backend, force, lockId, replacesVersion } = push;
  if (replacesVersion !== undefined && replacesVersion !== (current?.version ?? 0))
    throw refusal("wrong_state", `the state of workspace ${workspace} has changed meanwhile; try again`);
  const conflict = findStateConflict(current, next, backend === "http" && lockId !== undefined);
  if (conflict && !force) throw refusal("wrong_state", `${conflict}; if you are sure: muster tf state push --force`);
  return conflict !== undefined;
}

/**
 * Stores the state that an apply has written. One that cannot become the current state is kept as a recovery version
 * instead of being refused.
 */
export async function saveAppliedState(context: Context, job: JobCaller, file: WrittenFileRef, errored: boolean) {
  const apply = await selectApply(context.db, job.jobId);
  if (!apply) throw refusal("forbidden", "only an apply's job writes state");
  return withUploadedFile(context, job, file, async (closed) => {
    const facts = await readStoredFacts(context, closed);
    if ("problem" in facts && !errored) throw notAStateError(facts.problem);
    const { workspace: name, id: jobId, approvedBy: author } = apply;
    const state = { ...("problem" in facts ? UNREADABLE : facts), workspace: name, author, jobId };
    return context.db.transaction(async (tx) => {
      const workspace = await selectWorkspace(tx, name, "lock");
      if (!workspace) throw noSuchWorkspace(name);
      const current = await store.selectState(tx, name, workspace.stateVersion);
      const known = await store.selectStateWrittenByJob(tx, { ...state, digest: closed.digest }, apply.stateVersion);
      const same = known ?? (current?.digest === closed.digest ? current : undefined);
      if (same) return describeState(same);
      let recoveryReason = findStateConflict(current, state, true) ?? null;
      if (workspace.lockJobId !== jobId) recoveryReason = ARRIVED_AFTER_UNLOCK;
      if (errored) recoveryReason = "it is the errored.tfstate that the configuration's own backend refused";
      return storeStateVersion(tx, closed, { ...state, recoveryReason });
    });
  });
}

/**
 * An earlier release stored 0 resources for a state that it could not count. This recounts one such state, and returns
 * whether there was one.
 */
export async function recountOneState(context: Context): Promise<boolean> {
  const state = await store.selectStateToRecount(context.db);
  // A leader that lacks the secret key leaves the work to a later leader.
  if (!state || (await lacksKey(context.db, context.settings))) return false;
  // The state is marked as uncounted first, so that an unreadable file does not block the recounting of the others.
  await store.storeRecount(context.db, state.fileId, null);
  const facts = await readStoredFacts(context, { ...state, id: state.fileId });
  if (!("problem" in facts)) await store.storeRecount(context.db, state.fileId, facts.resources);
  return true;
}

/**
 * Explains why `next` may not replace `current`. The lock's holder may reuse a serial, as an engine does when only its
 * own version has changed.
 */
function findStateConflict(current: StateFacts | undefined, next: StateIdentity, hasLock: boolean): string | undefined {
  if (!current) return undefined;
  if (next.lineage !== current.lineage)
    return `its lineage is ${next.lineage}, and that of the current state ${current.lineage}`;
  if (next.serial > current.serial || (hasLock && next.serial === current.serial)) return undefined;
  return `its serial is ${next.serial}, and that of the current state ${current.serial}`;
}

export async function storeStateVersion(
  tx: Transaction,
  { id, digest, size }: ClosedFile,
  state: Omit<store.NewState, "fileId" | "digest" | "size">,
): Promise<StateVersion> {
  await markFileInUse(tx, id);
  return describeState(await store.insertState(tx, { ...state, fileId: id, digest, size }));
}

export async function requireStateFacts(context: Context, file: ClosedFile): Promise<StateFacts> {
  const facts = await readStoredFacts(context, file);
  if ("problem" in facts) throw notAStateError(facts.problem);
  return facts;
}

function readStoredFacts(context: Context, { id, size }: Pick<ClosedFile, "id" | "size">) {
  if (size > LIMITS.stateBytes) throw stateTooLargeError();
  return scanStateFacts(readSealedFile(context, id, 0));
}

export function stateTooLargeError(): Error {
  return refusal(
    "invalid",
    `the state is larger than the limit of ${formatSize(LIMITS.stateBytes)}; split the workspace`,
  );
}

function notAStateError(problem: string): Error {
  return refusal("invalid", `the file is not a Terraform state: ${problem}`);
}
