import { create } from "@bufbuild/protobuf";
import {
  type Workspace,
  WorkspaceSchema,
  type WorkspaceSettings,
} from "../../../../proto/gen/muster/v1/terraform_service_pb.js";
import type { User } from "../../../base/access/callers.js";
import { hasRole } from "../../../base/access/rights.js";
import { createCipherSource } from "../../../base/secrets/cipher.js";
import type { Context } from "../../../core/state/context.js";
import { only, type Queries } from "../../../platform/db/database.js";
import { toTimestamp } from "../../../platform/db/timestamps.js";
import { listVariableSets } from "../extensions/inheritance.js";
import { openSettings, readSettingsOutline } from "../sealed/messages.js";
import { type PlanRow, selectLatestPlans } from "../store/plan-store.js";
import { type StateRow, selectCurrentStates } from "../store/state-store.js";
import { getWorkspacePlace, type WorkspaceRow } from "../store/workspace-store.js";
import { describeLock } from "./lock.js";
import { describePlan } from "./plan.js";
import { describeState } from "./state.js";

export async function describeWorkspace(
  context: Context,
  db: Queries,
  user: User,
  row: WorkspaceRow,
): Promise<Workspace> {
  const workspace = only(await describeWorkspaces(context, db, user, [row]));
  const getCipher = hasRole(user, "operator", getWorkspacePlace(row)) ? createCipherSource(context, db) : undefined;
  return { ...workspace, variableSets: await listVariableSets(context, db, row, getCipher) };
}

export async function describeWorkspaces(
  context: Context,
  db: Queries,
  user: User,
  rows: WorkspaceRow[],
): Promise<Workspace[]> {
  const names = rows.map(({ name }) => name);
  const states = new Map((await selectCurrentStates(db, rows)).map((state) => [state.workspace, state]));
  const plans = new Map((await selectLatestPlans(db, names)).map((plan) => [plan.workspace, plan]));
  const getCipher = createCipherSource(context, db);
  const workspaces: Workspace[] = [];
  for (const row of rows) {
    const settings = hasRole(user, "operator", getWorkspacePlace(row))
      ? await openSettings(getCipher, row.settings)
      : readSettingsOutline(row.settings);
    workspaces.push(toWorkspace(user, row, settings, states.get(row.name), plans.get(row.name)));
  }
  for (const extension of context.workspaceExtensions) await extension.describe?.(db, user, workspaces);
  return workspaces;
}

function toWorkspace(
  user: User,
  row: WorkspaceRow,
  settings: WorkspaceSettings,
  state?: StateRow,
  latestPlan?: PlanRow,
): Workspace {
  return create(WorkspaceSchema, {
    name: row.name,
    settings,
    revision: row.revision,
    lock: describeLock(row),
    state: state && describeState(state),
    latestPlan: latestPlan && describePlan(user, latestPlan),
    createdAt: toTimestamp(row.createdAt),
  });
}
