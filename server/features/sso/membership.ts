import type { User } from "../../base/access/callers.js";
import { IS_ADMIN_PERSON } from "../../base/access/last-admin.js";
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
  return { ...membership, admins: token.person?.rights.length ? [] : await listAdmins(db, membership.email) };
}

/** Those who signed in last come first, as the likeliest to answer. A stranger is not told their addresses. */
async function listAdmins(db: Queries, ownEmail: string): Promise<string[]> {
  const admins = await db.rows(sql`
    select ${columns("people p", "name, email")} from people p where confirmed_until > now() and ${IS_ADMIN_PERSON}
    order by signed_in_at desc limit ${MAX_ADMINS}`);
  return admins.map(({ name, email }) => {
    const [, domain] = email.split("@");
    if (!domain || !ownEmail.endsWith(`@${domain}`)) return name.replace(/@.*/, "");
    return name === email ? name : `${name} (${email})`;
  });
}
