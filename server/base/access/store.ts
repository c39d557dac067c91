import { createHash } from "node:crypto";
import type { Right } from "../../../model/rights.js";
import { splitPin } from "../../../model/tokens.js";
import { as, columns, json } from "../../platform/db/columns.js";
import type { Queries } from "../../platform/db/database.js";
import { interval, type Row, sql, table } from "../../platform/db/sql.js";

/** The person whose token it is, as they are now. */
export interface TokenPerson {
  name: string;
  isDisabled: boolean;
  /** The identity provider has vouched for them lately. */
  isConfirmed: boolean;
  /** All that their teams have been granted. */
  rights: Right[];
}

export const TOKEN = sql`
  ${columns("tokens", "id, kind, name, role, pools, origin, one_agent, claimed_by, created_at, expires_at, revoked_at, evicted")},
  ${columns("tokens", "parent_id, root_id, workspaces, person_id, trust_rule_id, creator_ids, user_id")},
  read_person(person_id) ${as("person", json<TokenPerson | null>())},
  coalesce(expires_at <= now(), false) ${as("expired", "boolean")}`;

export type TokenRow = Row<typeof TOKEN>;

/** Only the tokens that the server makes for itself have an origin. */
export type TokenOrigin = NonNullable<TokenRow["origin"]>;

export interface NewToken
  extends Pick<TokenRow, "id" | "kind" | "name" | "role" | "pools">,
    Partial<Pick<TokenRow, "workspaces" | "personId" | "trustRuleId" | "creatorIds">> {
  secret: string;
  origin?: TokenOrigin;
  oneAgent?: boolean;
  expiresInMs?: number;
  /** The expiry when there is no `expiresInMs`. */
  expiresAt?: Date | null;
  /** For a login: the token that approved it, and the root of that one. */
  parentId?: string;
  rootId?: string;
  /** For a token that a person creates: the one that they do it with, whose revocation ends it too. */
  creatorTokenId?: string;
}

/** Tokens are long and random, so a fast hash is enough. */
export function hashToken(token: string): Buffer {
  return createHash("sha256").update(splitPin(token).secret).digest();
}

export function insertToken(db: Queries, token: NewToken): Promise<TokenRow> {
  return db.one(sql`
    insert into tokens (
      id, hash, kind, name, role, pools, origin, one_agent, parent_id, root_id,
      workspaces, person_id, trust_rule_id, creator_ids, creator_token_id, expires_at
    )
    values (
      ${token.id}, ${hashToken(token.secret)}, ${token.kind}, ${token.name}, ${token.role}, ${token.pools},
      ${token.origin}, ${token.oneAgent ?? false}, ${token.parentId}, ${token.rootId},
      ${token.workspaces}, ${token.personId}, ${token.trustRuleId}, ${token.creatorIds ?? []}, ${token.creatorTokenId},
      coalesce(now() + ${interval(sql`${token.expiresInMs}`)}, ${token.expiresAt})
    )
    returning ${TOKEN}`);
}

/** `reset-admin-token` does not migrate its database, so this names only columns that every schema has. */
export async function insertTokenOfOrigin(
  db: Queries,
  origin: TokenOrigin,
  { id, secret, kind, role, pools }: Pick<NewToken, "id" | "secret" | "kind" | "role" | "pools">,
): Promise<void> {
  await db.rows(sql`
    insert into tokens (id, hash, kind, name, role, pools, origin)
    values (${id}, ${hashToken(secret)}, ${kind}, ${origin}, ${role}, ${pools}, ${origin})`);
}

export function findTokenBySecret(db: Queries, secret: string): Promise<TokenRow | undefined> {
  return db.first(sql`select ${TOKEN} from tokens where hash = ${hashToken(secret)}`);
}

export function selectToken(db: Queries, id: string): Promise<TokenRow | undefined> {
  return db.first(sql`select ${TOKEN} from tokens where id = ${id}`);
}

export function lockToken(db: Queries, id: string, mode: "share" | "change"): Promise<TokenRow | undefined> {
  const lock = mode === "share" ? sql`for share` : sql`for no key update`;
  return db.first(sql`select ${TOKEN} from tokens where id = ${id} ${lock}`);
}

/** Leaves out the tokens that users do not manage, such as those of the built-in agent, of machines and of trust rules. */
export function selectTokens(db: Queries): Promise<TokenRow[]> {
  return db.rows(
    sql`select ${TOKEN} from tokens where origin is null or origin in ('admin', 'dev') order by created_at, id`,
  );
}

export async function hasTokenOfOrigin(db: Queries, origin: TokenOrigin): Promise<boolean> {
  return (await db.rows(sql`select 1 from tokens where origin = ${origin} limit 1`)).length > 0;
}

/** Binds a token that admits only one agent to that agent. */
export async function claimToken(db: Queries, id: string, agentId: string): Promise<void> {
  await db.rows(sql`update tokens set claimed_by = ${agentId} where id = ${id}`);
}

export function markRevoked(db: Queries, id: string, evict: boolean): Promise<TokenRow> {
  return db.one(sql`
    update tokens set revoked_at = coalesce(revoked_at, now()), evicted = evicted or ${evict}
    where id = ${id}
    returning ${TOKEN}`);
}

export async function revokeTokensOfOrigin(db: Queries, origin: TokenOrigin): Promise<void> {
  await db.rows(sql`update tokens set revoked_at = now() where origin = ${origin} and revoked_at is null`);
}

export async function revokePoolTokens(db: Queries, pool: string): Promise<void> {
  await db.rows(
    sql`update tokens set revoked_at = now() where kind = 'pool' and pools[1] = ${pool} and revoked_at is null`,
  );
}

/** Deletes the revoked tokens of machines, once their agents have been deleted too. */
export async function deleteMachineTokensBefore(db: Queries, time: Date, limit: number): Promise<number> {
  const deleted = await db.rows(sql`
    delete from tokens where id = any(array(
      select id from tokens t where origin = 'machine' and revoked_at < ${time}
        and not exists (select from agents where id = t.claimed_by and token_id = t.id)
      limit ${limit}
    )) returning 1`);
  return deleted.length;
}

/** Returns the agent of each secret, in order. */
export async function findAgentsBySecrets(db: Queries, secrets: string[]) {
  const given = secrets.map((secret) => ({ hash: hashToken(secret) }));
  const rows = await db.rows(sql`
    select s.ordinal ${as("ordinal", "bigint")}, ${columns("agents a", "id")}, ${columns("tokens t", "evicted")},
      a.pause_after_failures > 0 ${as("pauses_after_failures", "boolean")}
    from ${table("s", given, { hash: "bytea" })},
    lateral (select id, token_id, pause_after_failures from agents where secret_hash = s.hash limit 1) a
    join tokens t on t.id = a.token_id`);
  const byOrdinal = new Map(rows.map((row) => [row.ordinal, row]));
  return secrets.map((_, index) => byOrdinal.get(index + 1));
}

export function findAttemptByToken(db: Queries, token: string) {
  return db.first(sql`
    select ${columns("attempts a", "job_id, number as attempt")}, ${columns("jobs j", "pool")}
    from attempts a join jobs j on j.id = a.job_id
    join agents on agents.id = a.agent_id join tokens t on t.id = agents.token_id
    where a.token_hash = ${hashToken(token)} and not t.evicted`);
}
