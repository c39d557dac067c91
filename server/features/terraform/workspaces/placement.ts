// A role on a workspace lets its holder use what the workspace has been given. Giving it more takes an operator of the
// whole pool, who has all of that anyway.
import { quoted } from "../../../../model/text.js";
import type { WorkspaceSettings } from "../../../../proto/gen/muster/v1/terraform_service_pb.js";
import type { User } from "../../../base/access/callers.js";
import { requireRole } from "../../../base/access/rights.js";

/** `before` is undefined for a new workspace. Both settings must name their pools. */
export function requireMayGive(user: User, before: WorkspaceSettings | undefined, after: WorkspaceSettings): void {
  const requireOperator = ({ pool }: WorkspaceSettings, action: string) =>
    requireRole(user, "operator", { pool }, action);
  if (before?.pool !== after.pool) {
    if (before) requireOperator(before, "taking a workspace out of its pool");
    requireOperator(after, "putting a workspace in a pool");
    return;
  }
  const secret = after.secrets.find(({ name }) => !before.secrets.some((use) => use.name === name));
  if (secret) requireOperator(after, `giving a workspace the secret ${quoted(secret.name)}`);
  const audience = Object.values(after.identities).find((each) => !Object.values(before.identities).includes(each));
  if (audience !== undefined) requireOperator(after, `giving a workspace an identity for ${quoted(audience)}`);
}
