import { newId } from "../../../model/ids.js";
import { LIMITS } from "../../../model/limits.js";
import type { Cipher } from "../../base/secrets/cipher.js";
import { as, columns } from "../../platform/db/columns.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { interval, type Row, sql } from "../../platform/db/sql.js";

const PERSON = sql`
  ${columns("people p", "id, name, subject, groups, disabled_at")},
  p.confirmed_until > now() ${as("is_confirmed", "boolean")}`;
const DUE_CHECK = sql`${PERSON}, ${columns("refresh_tokens r", "sealed, needs_id_token")}`;

export type PersonRow = Row<typeof PERSON>;
export type DueCheck = Row<typeof DUE_CHECK>;

export interface Identity {
  issuer: string;
  subject: string;
}

const CONFIRMATION = interval(LIMITS.confirmationHours * 3_600_000);

export function lockPersonByIdentity(tx: Transaction, { issuer, subject }: Identity): Promise<PersonRow | undefined> {
  return tx.first(
    sql`select ${PERSON} from people p where issuer = ${issuer} and subject = ${subject} for no key update`,
  );
}

/** Lists the names that start so, among people and the tokens that the server makes for itself. */
export async function listTakenNames(db: Queries, prefix: string): Promise<string[]> {
  const rows = await db.rows(sql`
    select ${columns("people", "name")} from people where starts_with(name, ${prefix})
    union select name from tokens where origin in ('admin', 'dev') and starts_with(name, ${prefix})`);
  return rows.map(({ name }) => name);
}

export function insertPerson(tx: Transaction, { issuer, subject }: Identity, name: string): Promise<PersonRow> {
  return tx.one(sql`
    insert into people as p (id, issuer, subject, name, confirmed_until)
    values (${newId("person")}, ${issuer}, ${subject}, ${name}, now() + ${CONFIRMATION}) returning ${PERSON}`);
}

export function recordSignIn(tx: Transaction, id: string, email: string): void {
  tx.write(sql`update people set email = ${email}, signed_in_at = now() where id = ${id}`);
}

export function markConfirmed(tx: Transaction, id: string, groups: string[]): void {
  tx.write(sql`update people set groups = ${groups}, confirmed_until = now() + ${CONFIRMATION} where id = ${id}`);
}

/** Their browsers' sessions end for good. Their tokens work again once the provider vouches for them. */
export function markUnconfirmed(tx: Transaction, id: string): void {
  tx.write(sql`update people set confirmed_until = least(confirmed_until, now()) where id = ${id}`);
  tx.write(sql`delete from sign_ins where token_id = any(array(select id from tokens where person_id = ${id}))`);
}

/** Returns their names, and puts off their checks. An issuer's own name may differ from the setting by a last slash. */
export async function markOtherIssuersUnconfirmed(tx: Transaction, issuer: string, holdMs: number): Promise<string[]> {
  const people = await tx.rows(sql`
    update people p set confirmed_until = now()
    where confirmed_until > now() and disabled_at is null and coalesce(
      (select r.issuer <> ${issuer} from refresh_tokens r where r.person_id = p.id),
      rtrim(p.issuer, '/') <> rtrim(${issuer}, '/'))
    returning ${columns("people p", "id, name")}`);
  const ids = people.map(({ id }) => id);
  tx.write(sql`update refresh_tokens set check_at = now() + ${interval(holdMs)} where person_id = any(${ids}::text[])`);
  return people.map(({ name }) => name);
}

export async function isNonceUsed(db: Queries, nonce: string): Promise<boolean> {
  return (await db.rows(sql`select 1 from used_nonces where nonce = ${nonce}`)).length > 0;
}

/** Returns false if it was used already. It forgets those whose codes and ID tokens have long expired. */
export async function useNonce(tx: Transaction, nonce: string): Promise<boolean> {
  const inserted = await tx.rows(sql`
    with forgotten as (delete from used_nonces where used_at < now() - interval '1 day')
    insert into used_nonces (nonce) values (${nonce}) on conflict do nothing returning 1`);
  return inserted.length > 0;
}

export function sealRefreshToken(cipher: Cipher, personId: string, token: string): Buffer {
  return cipher.seal(Buffer.from(token), `refresh token of ${personId}`);
}

export function openRefreshToken(cipher: Cipher, { id, sealed }: DueCheck): string {
  return cipher.open(sealed, `refresh token of ${id}`).toString();
}

export function saveRefreshToken(
  tx: Transaction,
  { id, sealed, needsIdToken }: Pick<DueCheck, "id" | "sealed" | "needsIdToken">,
  issuer: string,
): void {
  tx.write(sql`
    insert into refresh_tokens (person_id, issuer, sealed, needs_id_token, check_at)
    values (${id}, ${issuer}, ${sealed}, ${needsIdToken}, now() + ${interval(LIMITS.providerCheckMs)})
    on conflict (person_id) do update set
      issuer = excluded.issuer, sealed = excluded.sealed, needs_id_token = excluded.needs_id_token,
      check_at = excluded.check_at`);
}

export function deleteRefreshToken(tx: Transaction, personId: string): void {
  tx.write(sql`delete from refresh_tokens where person_id = ${personId}`);
}

/** Deletes those of people who are disabled, or whom the provider has not vouched for in a long time. */
export async function deleteUnusedRefreshTokens(db: Queries): Promise<void> {
  await db.rows(sql`
    delete from refresh_tokens where person_id = any(array(
      select r.person_id from refresh_tokens r join people p on p.id = r.person_id
      where r.check_at <= now() and (p.disabled_at is not null or p.confirmed_until < now() - ${CONFIRMATION})
      for update of r skip locked))`);
}

export async function hasDueCheck(db: Queries, issuer: string): Promise<boolean> {
  return (
    (await db.rows(sql`select 1 from refresh_tokens where check_at <= now() and issuer = ${issuer} limit 1`)).length > 0
  );
}

/**
 * Takes the checks that are most overdue, and sets the time of the next. No other replica takes them meanwhile, which
 * matters because a provider may revoke a refresh token that is used twice. Those who have no rights to lose wait longer.
 */
export function claimDueChecks(db: Queries, issuer: string, limit: number, idleMs: number): Promise<DueCheck[]> {
  return db.rows(sql`
    update refresh_tokens r set check_at = now() + case
      when p.confirmed_until > now() and cardinality(list_teams(p.id)) > 0 then ${interval(LIMITS.providerCheckMs)}
      else ${interval(idleMs)} end
    from people p
    where p.id = r.person_id and r.person_id = any(array(
      select person_id from refresh_tokens where check_at <= now() and issuer = ${issuer}
      order by check_at limit ${limit} for update skip locked))
    returning ${DUE_CHECK}`);
}

/** Undefined if the person has signed in again since the check began, which makes its outcome outdated. */
export async function lockCheckedPerson(tx: Transaction, { id, sealed }: DueCheck): Promise<PersonRow | undefined> {
  const person = await tx.first(sql`select ${PERSON} from people p where id = ${id} for no key update`);
  const same = await tx.rows(sql`select 1 from refresh_tokens where person_id = ${id} and sealed = ${sealed}`);
  return same.length > 0 ? person : undefined;
}

/** Does nothing if the person has signed in again since the check began. */
export async function replaceRefreshToken(db: Queries, { id, sealed }: DueCheck, next: Buffer): Promise<void> {
  await db.rows(sql`update refresh_tokens set sealed = ${next} where person_id = ${id} and sealed = ${sealed}`);
}
