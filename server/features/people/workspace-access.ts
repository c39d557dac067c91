import { findRole, listScopeRights, type Right } from "../../../model/rights.js";
import { toRole } from "../../../model/roles.js";
import { toGrantedRight } from "../../../model/teams.js";
import type { User } from "../../base/access/callers.js";
import type { Queries } from "../../platform/db/database.js";
import { selectRules } from "../federation/store.js";
import { getWorkspacePlace } from "../terraform/store/workspace-store.js";
import { findWorkspace } from "../terraform/workspaces/workspaces.js";
import { describeGrant } from "./grants.js";
import { selectPeople, selectPlainTokens } from "./person-store.js";
import { selectGrants } from "./team-store.js";

/** Lists the grants that reach a workspace, and everyone who has a role on it. */
export async function getWorkspaceAccess(db: Queries, user: User, workspace: string) {
  const place = getWorkspacePlace(await findWorkspace(db, user, workspace));
  const [allGrants, people, tokens, rules] = await Promise.all([
    selectGrants(db),
    selectPeople(db),
    selectPlainTokens(db),
    selectRules(db),
  ]);
  const grants = allGrants.map(describeGrant).filter((grant) => findRole([toGrantedRight(grant)], place));
  const toHolders = (name: string, rights: Right[], teams: string[] = []) => {
    const role = findRole(rights, place);
    return role ? [{ name, role: toRole(role), teams: [...new Set(teams)] }] : [];
  };
  return {
    grants,
    people: people.flatMap(({ name, teams, disabledAt }) => {
      const own = disabledAt ? [] : grants.filter(({ team }) => teams.includes(team));
      const givingTeams = own.map(({ team }) => team);
      return toHolders(name, own.map(toGrantedRight), givingTeams);
    }),
    tokens: tokens.flatMap(({ role, ...token }) =>
      toHolders(token.name, role ? listScopeRights({ ...token, role }) : []),
    ),
    trustRules: rules.flatMap((rule) => toHolders(rule.name, rule.isStopped ? [] : listScopeRights(rule))),
  };
}
