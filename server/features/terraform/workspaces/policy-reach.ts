// The ways round a mandatory policy that need no plan. Each is left to those who could override it.
import { refusal } from "../../../../model/refusal.js";
import type { WorkspaceSettings } from "../../../../proto/gen/muster/v1/terraform_service_pb.js";
import type { User } from "../../../base/access/callers.js";
import { hasRole } from "../../../base/access/rights.js";
import type { Queries } from "../../../platform/db/database.js";
import { readSettingsOutline } from "../sealed/messages.js";
import { selectMandatoryPolicies } from "../store/policy-store.js";
import type { WorkspaceRow } from "../store/workspace-store.js";

/** An engine on a user's machine would apply what no policy has seen, and a push would record just that. */
export async function refuseUncheckedState(db: Queries, user: User, { name, pool, settings }: WorkspaceRow) {
  if (hasRole(user, "admin", { pool }) || readSettingsOutline(settings).stateOnly) return;
  const [policy] = await selectMandatoryPolicies(db, name, pool);
  if (!policy) return;
  const rule = `only a checked plan or an admin of pool ${pool} writes its state`;
  throw refusal(
    "forbidden",
    `workspace ${name} has policy ${policy}, so ${rule}; use import, moved and removed blocks`,
  );
}

/** Refuses settings that take a workspace out of a policy's reach. `before` is undefined for a new workspace. */
export async function refusePolicyEscape(
  db: Queries,
  user: User,
  name: string,
  before: WorkspaceSettings | undefined,
  after: WorkspaceSettings,
): Promise<void> {
  const refuse = (policy: string | undefined, pool: string, action: string) => {
    if (policy && !hasRole(user, "admin", { pool }))
      throw refusal(
        "forbidden",
        `policy ${policy} covers workspace ${name}, so only an admin of pool ${pool} can ${action}`,
      );
  };
  const remaining = await selectMandatoryPolicies(db, name, after.pool);
  if (after.stateOnly && !before?.stateOnly) refuse(remaining[0], after.pool, "make it state-only");
  if (!before || before.pool === after.pool) return;
  const left = (await selectMandatoryPolicies(db, name, before.pool)).find((policy) => !remaining.includes(policy));
  refuse(left, before.pool, "move it out");
}
