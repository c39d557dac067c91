import { refusal } from "../../../model/refusal.js";
import { findPatternProblem, type Scope } from "../../../model/rights.js";
import { toRole, toRoleName } from "../../../model/roles.js";
import type { UserScope } from "../../../proto/gen/muster/v1/token_service_pb.js";

export function readScope({ role, pools, workspaces }: UserScope): Scope {
  const [problem] = workspaces.flatMap((pattern) => findPatternProblem(pattern) ?? []);
  if (problem) throw refusal("invalid", problem);
  const toLimit = (names: string[]) => (names.length > 0 ? [...new Set(names)] : null);
  return { role: toRoleName(role), pools: toLimit(pools), workspaces: toLimit(workspaces) };
}

export function toScopeMessage({ role, pools, workspaces }: Scope): Omit<UserScope, "$typeName"> {
  return { role: toRole(role), pools: pools ?? [], workspaces: workspaces ?? [] };
}

export function describeScope({ role, pools, workspaces }: Scope): string {
  return `the role ${role}${workspaces ? ` on ${workspaces.join(", ")}` : ""} in ${pools?.join(", ") ?? "every pool"}`;
}
