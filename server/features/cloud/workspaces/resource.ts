// An organization is a pool, and a workspace's ID is made from its name.
import { toEngineName } from "../../../../model/plans.js";
import { refusal } from "../../../../model/refusal.js";
import type { RoleName } from "../../../../model/roles.js";
import { quoted } from "../../../../model/text.js";
import { hasRole } from "../../../base/access/rights.js";
import { readSettingsOutline } from "../../terraform/sealed/messages.js";
import { findSharedWorkspace } from "../../terraform/state/http-backend.js";
import { getWorkspacePlace, type WorkspaceRow } from "../../terraform/store/workspace-store.js";
import { findWorkspace, noSuchWorkspace } from "../../terraform/workspaces/workspaces.js";
import type { Call } from "../protocol/call.js";
import { linkTo, type Resource } from "../protocol/documents.js";

const ID_PREFIX = "ws-";

export function toWorkspaceId(name: string): string {
  return ID_PREFIX + name;
}

/** Finds the workspace that a route's path names, either by its ID or by its organization and name. */
export function findRouteWorkspace(call: Call): Promise<WorkspaceRow> {
  const { workspace: id, organization = "", name = "" } = call.params;
  if (id === undefined) return findInOrganization(call, organization, name);
  if (!id.startsWith(ID_PREFIX)) throw noSuchWorkspace(id);
  return findByName(call, id.slice(ID_PREFIX.length));
}

export async function findInOrganization(call: Call, organization: string, name: string): Promise<WorkspaceRow> {
  const workspace = await findByName(call, name);
  if (workspace.pool === organization) return workspace;
  // After a 404 the engine would try to create the workspace, whose name is taken.
  const remedy = `set organization = "${workspace.pool}", or choose another name`;
  throw refusal(
    "invalid",
    `workspace ${name} is in pool ${workspace.pool}, and not ${quoted(organization)}; ${remedy}`,
  );
}

export function findByName({ context, caller }: Call, name: string): Promise<WorkspaceRow> {
  return caller.kind === "job" ? findSharedWorkspace(context, caller, name) : findWorkspace(context.db, caller, name);
}

export function toWorkspaceResource({ caller }: Call, row: WorkspaceRow): Resource {
  const { engine, tags, stateOnly, workingDirectory, requireApproval } = readSettingsOutline(row.settings);
  const is = (role: RoleName) => caller.kind === "user" && hasRole(caller, role, getWorkspacePlace(row));
  return {
    type: "workspaces",
    id: toWorkspaceId(row.name),
    attributes: {
      name: row.name,
      "created-at": row.createdAt,
      "execution-mode": stateOnly ? "local" : "remote",
      operations: !stateOnly,
      "auto-apply": false,
      "terraform-version": engine?.version || "latest",
      "muster-engine": engine?.engine ? toEngineName(engine.engine) : null,
      "working-directory": workingDirectory,
      "tag-names": tags.filter((tag) => !tag.includes("=")),
      "global-remote-state": false,
      "structured-run-output-enabled": false,
      locked: row.lockedAt !== null,
      permissions: {
        "can-queue-run": is("planner"),
        // Where someone else applies in any case, a planner may ask for an apply and wait for it.
        "can-queue-apply": is(requireApproval ? "planner" : "operator"),
        "can-update": is("operator"),
        "can-lock": is("operator"),
        "can-unlock": is("operator"),
        "can-force-unlock": is("operator"),
        "can-destroy": is("admin"),
        "can-force-delete": is("admin"),
      },
    },
    relationships: { organization: linkTo("organizations", row.pool) },
  };
}
