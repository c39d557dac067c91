import { getPlanSettings } from "../../../../model/variable-sets.js";
import { hasRole } from "../../../base/access/rights.js";
import { getWorkspacePlace } from "../../terraform/store/workspace-store.js";
import { getWorkspace } from "../../terraform/workspaces/workspaces.js";
import { type Answer, type Call, getUser } from "../protocol/call.js";
import { type Resource, toListAnswer } from "../protocol/documents.js";
import { findRouteWorkspace } from "./resource.js";

const PREFIX = "TF_VAR_";

/** The engines read these for what they run locally, such as `import`. A value that the caller may not see is sensitive. */
export async function listVariables(call: Call): Promise<Answer> {
  const user = getUser(call);
  const row = await findRouteWorkspace(call);
  const workspace = await getWorkspace(call.context, user, row.name);
  const settings = getPlanSettings(workspace);
  const { variables = {}, hclVariables = [] } = settings?.engine ?? {};
  // A variable's declared type can make it an expression too, and only a plan has seen that.
  const expressions = new Set([...hclVariables, ...(workspace.latestPlan?.summary?.hclVariables ?? [])]);
  const toResource = (category: "terraform" | "env", key: string, given?: string): Resource => {
    const value = given !== undefined && hasRole(user, "operator", getWorkspacePlace(row)) ? given : null;
    const hcl = category === "terraform" && (given === undefined || expressions.has(key));
    const attributes = { key, value, category, hcl, sensitive: value === null };
    return { type: "vars", id: `var-${category}-${key}`, attributes };
  };
  const secrets = (settings?.secrets ?? []).flatMap(({ variable }) => {
    if (!variable.startsWith(PREFIX)) return toResource("env", variable);
    const key = variable.slice(PREFIX.length);
    return Object.hasOwn(variables, key) ? [] : toResource("terraform", key);
  });
  const all = [
    ...Object.entries(variables).map(([key, value]) => toResource("terraform", key, value)),
    ...Object.entries(settings?.env ?? {}).map(([key, value]) => toResource("env", key, value)),
    ...secrets,
  ];
  return toListAnswer(
    call,
    all.sort((a, b) => (a.id < b.id ? -1 : 1)),
  );
}
