import { newId } from "../../model/ids.js";
import type { RoleName } from "../../model/roles.js";
import { newToken } from "../../model/tokens.js";
import { ensurePersonToken } from "../../server/base/access/people-store.js";
import { insertToken } from "../../server/base/access/store.js";
import { sql } from "../../server/platform/db/sql.js";
import type { Rig } from "./protocol.js";

/** With neither a pool nor a workspace, it is a role everywhere. */
export type TestGrant = { role: RoleName; pool?: string; workspace?: string };

/** Stores someone who has signed in and logged in the CLI, in a team of the same name that has these grants. */
export async function addPerson(rig: Pick<Rig, "db" | "clientFor">, name: string, ...grants: TestGrant[]) {
  const id = newId("person");
  const secret = newToken("user");
  const token = await rig.db.transaction(async (tx) => {
    await tx.rows(sql`
      insert into people (id, issuer, subject, name, groups, confirmed_until)
      values (${id}, 'https://sso.example', ${id}, ${name}, ${[name]}, now() + interval '1 day')`);
    await tx.rows(sql`insert into teams (name, groups) values (${name}, ${[name]})`);
    for (const { role, pool, workspace } of grants)
      await tx.rows(sql`
        insert into grants (id, team, role, pool, workspace, created_by)
        values (${newId("grant")}, ${name}, ${role}, ${pool}, ${workspace}, 'admin')`);
    const parentId = (await ensurePersonToken(tx, id))?.id;
    const login = { id: newId("token"), secret, name, personId: id, parentId, rootId: parentId };
    return insertToken(tx, { ...login, kind: "user", role: "admin", pools: null });
  });
  return { id, name, secret, token, client: rig.clientFor(secret) };
}
