// How another feature plugs into workspaces. main/workspace-extensions.ts lists those that do.
import type { Workspace, WorkspaceSettings } from "../../../../proto/gen/muster/v1/terraform_service_pb.js";
import type { VariableSet } from "../../../../proto/gen/muster/v1/variable_set_service_pb.js";
import type { User } from "../../../base/access/callers.js";
import type { CipherSource } from "../../../base/secrets/cipher.js";
import type { Context } from "../../../core/state/context.js";
import type { Queries, Transaction } from "../../../platform/db/database.js";
import type { WorkspaceRow } from "../store/workspace-store.js";

declare module "../../../core/state/context.js" {
  interface Context {
    readonly workspaceExtensions: WorkspaceExtension[];
  }
}

/**
 * Every transaction that creates, changes or deletes a workspace or a variable set takes this lock. So a rule across
 * several of them, such as that none comes after itself, cannot be broken by two changes at once.
 */
export const SETTINGS_LOCK = { lock: "workspace settings" };

export type WorkspaceIdentity = Pick<WorkspaceRow, "name" | "pool">;

export interface SavedWorkspace {
  row: WorkspaceRow;
  /** Undefined if it has just been created or undeleted. */
  before: WorkspaceSettings | undefined;
  after: WorkspaceSettings;
}

/** Submits a plan in a transaction that has locked its workspace, and returns its ID. */
export type SubmitPlan = (tx: Transaction) => Promise<string>;

export interface RequestedWorkspace {
  name: string;
  /** Undefined if it is to be created. */
  row: WorkspaceRow | undefined;
  after: WorkspaceSettings;
}

export interface WorkspaceExtension {
  /** Makes the slow checks of new settings, before their transaction begins. */
  beforeSave?(context: Context, user: User, requested: RequestedWorkspace): Promise<void>;
  /** Runs in the transaction that has stored the workspace's settings, and may still refuse them. */
  onSaved?(context: Context, tx: Transaction, user: User, saved: SavedWorkspace): Promise<void>;
  beforeDeleted?(context: Context, tx: Transaction, user: User, row: WorkspaceRow): Promise<void>;
  /** Fills in the fields of these messages that the feature keeps in tables of its own. */
  describe?(db: Queries, user: User, workspaces: Workspace[]): Promise<void>;
  /**
   * Fetches the workspace's latest configuration, outside any transaction, for a plan that the server is to set off.
   * Returns undefined if the feature has none for this workspace.
   */
  preparePlan?(context: Context, row: WorkspaceRow): Promise<SubmitPlan | undefined>;
  /** Without `getCipher`, the sets have the names of their variables and no values. */
  listVariableSets?(db: Queries, workspace: WorkspaceIdentity, getCipher?: CipherSource): Promise<VariableSet[]>;
}

export async function runOnSaved(context: Context, tx: Transaction, user: User, saved: SavedWorkspace): Promise<void> {
  for (const extension of context.workspaceExtensions) await extension.onSaved?.(context, tx, user, saved);
}
