import { TOKEN, type TokenRow } from "../../base/access/store.js";
import { as, columns } from "../../platform/db/columns.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { type Row, sql } from "../../platform/db/sql.js";

const PERSON = sql`
  ${columns("people", "id, name, email, issuer, subject, groups, created_at, signed_in_at, confirmed_until, disabled_at")},
  list_teams(id) ${as("teams", "text[]")}`;

export type PersonRow = Row<typeof PERSON>;

const IS_VALID = sql`revoked_at is null and coalesce(expires_at > now(), true)`;

export function selectPeople(db: Queries): Promise<PersonRow[]> {
  return db.rows(sql`select ${PERSON} from people order by name`);
}

export function selectPeopleNamed(db: Queries, names: string[]): Promise<PersonRow[]> {
  return db.rows(sql`select ${PERSON} from people where name = any(${names})`);
}

export async function selectNamesResembling(db: Queries, text: string): Promise<string[]> {
  const rows = await db.rows(sql`
    select ${columns("people", "name")} from people where lower(${text}) in (lower(name), lower(email))
    order by name limit 5`);
  return rows.map(({ name }) => name);
}

/** This locks the person before their tokens, so whatever is making a token of theirs comes wholly before or after. */
export async function markDisabled(tx: Transaction, id: string): Promise<PersonRow> {
  const person = await tx.one(sql`
    update people set disabled_at = coalesce(disabled_at, now()) where id = ${id} returning ${PERSON}`);
  tx.write(sql`update tokens set revoked_at = now() where person_id = ${id} and revoked_at is null`);
  return person;
}

export function markEnabled(tx: Transaction, id: string): Promise<PersonRow> {
  return tx.one(sql`update people set disabled_at = null where id = ${id} returning ${PERSON}`);
}

export function selectPoolTokensCreatedBy(db: Queries, personId: string): Promise<TokenRow[]> {
  return db.rows(sql`
    select ${TOKEN} from tokens where kind = 'pool' and ${personId} = any(creator_ids) and ${IS_VALID} order by id`);
}

/** Selects the user tokens that count as users of their own: no person's, no trust rule's, no repository's and no login. */
export function selectPlainTokens(db: Queries): Promise<TokenRow[]> {
  return db.rows(sql`
    select ${TOKEN} from tokens
    where kind = 'user' and user_id = id and trust_rule_id is null and origin is distinct from 'repo' and ${IS_VALID}
    order by name, id`);
}

/** A batch stands for its members. */
export async function selectLiveJobIds(db: Queries, personId: string, limit: number): Promise<string[]> {
  const rows = await db.rows(sql`
    select distinct coalesce(batch_id, id) ${as("id", "text")} from jobs
    where ended_at is null and demand ->> 'userId' = ${personId} order by 1 limit ${limit}`);
  return rows.map(({ id }) => id);
}
