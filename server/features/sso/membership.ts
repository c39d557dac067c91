import type { User } from "../../base/access/callers.js";
import { as, columns } from "../../platform/db/columns.js";
import type { Queries } from "../../platform/db/database.js";
import { sql } from "../../platform/db/sql.js";

const MAX_ADMINS = 5;

/** Tells a person where their rights come from and, if they have none, whom to ask. It is undefined for other users. */
export async function describeMembership(db: Queries, { token }: User) {
  if (!token.personId) return undefined;
  const membership = await db.one(sql`
    select ${columns("people", "email, groups")}, list_teams(id) ${as("teams", "text[]")}
    from people where id = ${token.personId}`);
  return { ...membership, admins: token.person?.rights.length ? [] : await listAdmins(db) };
}

/** Those who signed in last come first, as the likeliest to answer. */
async function listAdmins(db: Queries): Promise<string[]> {
  const admins = await db.rows(sql`
    select ${columns("people p", "name, email")} from people p
    where disabled_at is null and confirmed_until > now() and exists (
      select from grants g join teams t on t.name = g.team
      where g.role = 'admin' and g.pool is null and g.workspace is null
        and (t.groups && p.groups or exists (select from team_members m where m.person_id = p.id and m.team = t.name)))
    order by signed_in_at desc limit ${MAX_ADMINS}`);
  return admins.map(({ name, email }) => (email ? `${name} (${email})` : name));
}
