import { newId } from "../../../model/ids.js";
import { refusal } from "../../../model/refusal.js";
import { newToken } from "../../../model/tokens.js";
import { as, columns } from "../../platform/db/columns.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { sql } from "../../platform/db/sql.js";
import type { User } from "./callers.js";
import { insertToken, TOKEN, type TokenRow } from "./store.js";

/**
 * Returns the token that stands for a person: their browser sessions use it, and their logins descend from it. It has
 * no limits of its own and no end, and nobody knows its secret. It is undefined for someone who is disabled or unknown.
 *
 * The person's row stays locked, so that disabling them waits for the transaction, and then revokes what it has made.
 */
export async function ensurePersonToken(tx: Transaction, personId: string): Promise<TokenRow | undefined> {
  const person = await tx.first(sql`
    select ${columns("people", "name")} from people where id = ${personId} and disabled_at is null for no key update`);
  if (!person) return undefined;
  const existing = await tx.first(sql`
    select ${TOKEN} from tokens where person_id = ${personId} and origin = 'person' and revoked_at is null`);
  if (existing) return existing;
  return insertToken(tx, {
    id: newId("token"),
    secret: newToken("user"),
    kind: "user",
    name: person.name,
    role: "admin",
    pools: null,
    origin: "person",
    personId,
  });
}

/** Counts the valid tokens that a person has created for themselves, which leaves out their logins. */
export async function countCreatedTokens(db: Queries, personId: string): Promise<number> {
  const { count } = await db.one(sql`
    select count(*) ${as("count", "bigint")} from tokens
    where person_id = ${personId} and origin is null and parent_id is null
      and revoked_at is null and coalesce(expires_at > now(), true)`);
  return count;
}

/** For what disabling a person stops: that then either comes first, or waits for the transaction and sees what it made. */
export async function lockAgainstDisabling(tx: Transaction, { name, token }: User): Promise<void> {
  if (!token.personId) return;
  const own = await ensurePersonToken(tx, token.personId);
  if (!own) throw refusal("bad_token", `${name} has been disabled; ask an admin`);
}

export async function findDisabledName(db: Queries, userIds: string[]): Promise<string | undefined> {
  if (userIds.length === 0) return undefined;
  const person = await db.first(sql`
    select ${columns("people", "name")} from people where id = any(${userIds}) and disabled_at is not null limit 1`);
  return person?.name;
}
