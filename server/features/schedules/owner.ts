import { isPersonPresent, type User } from "../../base/access/callers.js";

/**
 * Returns the ID of the token that a user's schedule is to submit with. A person's login and a token that a trust rule
 * has given end soon, so the lasting token of the person or the rule takes their place, provided that it can do no more.
 */
export function chooseScheduleTokenId(user: User): string {
  const { id, role, pools, workspaces, origin, rootId, trustRuleId } = user.token;
  if (origin === "trust-rule") return trustRuleId ?? id;
  const isUnlimited = role === "admin" && pools === null && workspaces === null;
  return isUnlimited && isPersonPresent(user) ? (rootId ?? id) : id;
}
