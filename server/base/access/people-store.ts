import { newId } from "../../../model/ids.js";
import { newToken } from "../../../model/tokens.js";
import { as, columns } from "../../platform/db/columns.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { sql } from "../../platform/db/sql.js";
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
