import { refusal } from "../../../model/refusal.js";
import { as, columns } from "../../platform/db/columns.js";
import type { Database, Queries, Transaction } from "../../platform/db/database.js";
import { sql } from "../../platform/db/sql.js";

// Two admins who remove each other at the same moment would otherwise each see the other as the one who is left.
const LOCK = { lock: "admins" };

/** The condition that the person `p` is an admin of every pool. */
export const IS_ADMIN_PERSON = sql`p.disabled_at is null and exists (
  select from grants g join teams t on t.name = g.team
  where g.role = 'admin' and g.pool is null and g.workspace is null
    and (t.groups && p.groups or exists (select from team_members m where m.person_id = p.id and m.team = t.name)))`;

/**
 * Runs a change in a transaction, and undoes it if it removes the last admin of every pool. Only a person counts in
 * place of a person, since the admin token of a company that signs in has often been put away or lost.
 */
export function changeKeepingAnAdmin<T>(db: Database, force: boolean, change: (tx: Transaction) => Promise<T>) {
  return db.transaction(async (tx) => {
    const before = await selectAdmins(tx);
    const result = await change(tx);
    const after = await selectAdmins(tx);
    if (force || after.some(({ isPerson, isUsable }) => isPerson && isUsable)) return result;
    const lost = before.filter(({ id }) => !after.some((admin) => admin.id === id));
    if (lost.some(({ isPerson }) => isPerson))
      throw lastAdminError("no person", "muster grant admin --team TEAM --every-pool");
    if (lost.length > 0 && !after.some(({ isUsable }) => isUsable))
      throw lastAdminError("nobody", "muster token create --role admin");
    return result;
  }, LOCK);
}

function lastAdminError(who: string, command: string): Error {
  const problem = `that would leave ${who} who is an admin of every pool`;
  return refusal("wrong_state", `${problem}; first make another, with "${command}", or add --force`, "force");
}

/** Logins and the tokens of people and trust rules are left out, since each ends with whatever it comes from. */
function selectAdmins(db: Queries) {
  return db.rows(sql`
    select ${columns("people p", "id")}, true ${as("is_person", "boolean")},
      p.confirmed_until > now() ${as("is_usable", "boolean")}
    from people p where ${IS_ADMIN_PERSON}
    union all
    select id, false, true from tokens
    where user_id = id and trust_rule_id is null and role = 'admin' and pools is null and workspaces is null
      and revoked_at is null and coalesce(expires_at > now(), true)`);
}
