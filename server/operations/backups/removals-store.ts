// Like a revoked token, a person or a trust rule that has lost its access does not get it back through a restore.
import { as } from "../../platform/db/columns.js";
import type { Transaction } from "../../platform/db/database.js";
import { sql } from "../../platform/db/sql.js";
import { insertRows } from "./store.js";

/** Returns their rows as JSON. */
export async function selectDisabledPeople(tx: Transaction): Promise<string[]> {
  const rows = await tx.rows(sql`
    select row_to_json(p)::text ${as("json", "text")} from people p where disabled_at is not null`);
  return rows.map(({ json }) => json);
}

/** Someone whom the backup does not know is added, since their groups could otherwise let them in afresh. */
export async function keepPeopleDisabled(tx: Transaction, rows: string[]): Promise<void> {
  await insertRows(tx, "people", rows, "skip");
  await tx.rows(sql`
    update people p set disabled_at = coalesce(p.disabled_at, d.disabled_at)
    from json_populate_recordset(null::people, ${`[${rows.join()}]`}) d
    where (p.issuer, p.subject) = (d.issuer, d.subject)`);
  await tx.rows(sql`
    update tokens set revoked_at = now()
    where revoked_at is null and person_id in (select id from people where disabled_at is not null)`);
}

/** The provider may have dropped someone since the backup, which has no refresh token with which to ask about them. */
export async function markEveryoneUnconfirmed(tx: Transaction): Promise<void> {
  await tx.rows(sql`update people set confirmed_until = least(confirmed_until, now())`);
}

/** Deleting a rule has revoked the token that has its ID, so this comes after the revocations have been applied. */
export async function keepRulesDeleted(tx: Transaction): Promise<void> {
  await tx.rows(sql`delete from trust_rules r where (select revoked_at from tokens where id = r.id) is not null`);
}
