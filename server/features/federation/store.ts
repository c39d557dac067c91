import { TOKEN, type TokenRow } from "../../base/access/store.js";
import { as, columns } from "../../platform/db/columns.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { interval, type Row, sql } from "../../platform/db/sql.js";

declare module "../../platform/db/columns.js" {
  interface NarrowedColumns {
    trust_rules: { claims: Record<string, string> };
  }
}

/** A rule has stopped while the token that has its ID is revoked. */
const RULE = sql`
  ${columns("trust_rules")},
  exists (select from tokens t where t.id = trust_rules.id and t.revoked_at is not null) ${as("is_stopped", "boolean")}`;

export type RuleRow = Row<typeof RULE>;

export function selectRules(db: Queries): Promise<RuleRow[]> {
  return db.rows(sql`select ${RULE} from trust_rules order by name`);
}

export function selectRulesCreatedBy(db: Queries, userId: string): Promise<RuleRow[]> {
  return db.rows(sql`select ${RULE} from trust_rules where ${userId} = any(creator_ids) order by name`);
}

export function selectRule(db: Queries, name: string): Promise<RuleRow | undefined> {
  return db.first(sql`select ${RULE} from trust_rules where name = ${name}`);
}

/** The issuer is given without a slash at its end. */
export function selectRulesOfIssuer(db: Queries, issuer: string): Promise<RuleRow[]> {
  return db.rows(sql`select ${RULE} from trust_rules where rtrim(issuer, '/') = ${issuer} order by name`);
}

export function insertRuleIfNew(
  tx: Transaction,
  rule: Omit<RuleRow, "createdAt" | "isStopped">,
): Promise<RuleRow | undefined> {
  return tx.first(sql`
    insert into trust_rules (
      id, name, issuer, audience, subject, claims, jwks, role, pools, workspaces, creator_ids, lifetime_ms, created_by
    )
    values (
      ${rule.id}, ${rule.name}, ${rule.issuer}, ${rule.audience}, ${rule.subject}, ${JSON.stringify(rule.claims)},
      ${rule.jwks}, ${rule.role}, ${rule.pools}, ${rule.workspaces}, ${rule.creatorIds}, ${rule.lifetimeMs}, ${rule.createdBy}
    )
    on conflict do nothing returning ${RULE}`);
}

/** Whoever chooses the keys can get the rule's tokens, and so counts among its creators. */
export function storeRuleKeys(tx: Transaction, id: string, jwks: string, creatorIds: string[]): void {
  const creators = sql`creator_ids = array(select distinct unnest(creator_ids || ${creatorIds}::text[]))`;
  tx.write(sql`update trust_rules set jwks = ${jwks}, ${creators} where id = ${id}`);
  tx.write(sql`update tokens set ${creators} where id = ${id}`);
}

/** An exchange locks the rule's own token, so the second statement also sees the tokens that were being made. */
export function stopRules(tx: Transaction, ids: string[]): void {
  tx.write(sql`update tokens set revoked_at = now() where id = any(${ids}) and revoked_at is null`);
  tx.write(sql`
    update tokens set revoked_at = now()
    where trust_rule_id = any(${ids}) and revoked_at is null and coalesce(expires_at > now(), true)`);
}

export function resumeRule(tx: Transaction, id: string): void {
  tx.write(sql`update tokens set revoked_at = null where id = ${id}`);
}

export function deleteRuleIfExists(tx: Transaction, name: string): Promise<RuleRow | undefined> {
  return tx.first(sql`delete from trust_rules where name = ${name} returning ${RULE}`);
}

export function extendToken(tx: Transaction, id: string, lifetimeMs: number): Promise<TokenRow> {
  return tx.one(
    sql`update tokens set expires_at = now() + ${interval(lifetimeMs)} where id = ${id} returning ${TOKEN}`,
  );
}

/** The audit trail still says what each was given for. */
export async function deleteExchangedTokensBefore(db: Queries, time: Date, limit: number): Promise<number> {
  const deleted = await db.rows(sql`
    delete from tokens where id = any(array(
      select id from tokens t where trust_rule_id is not null and origin = 'trust-rule' and expires_at < ${time}
        and not exists (select from schedules where token_id = t.id)
      limit ${limit}
    )) returning 1`);
  return deleted.length;
}
