import { TOKEN, type TokenRow } from "../../base/access/store.js";
import { columns, type TableRow } from "../../platform/db/columns.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { interval, sql } from "../../platform/db/sql.js";

declare module "../../platform/db/columns.js" {
  interface NarrowedColumns {
    trust_rules: { claims: Record<string, string> };
  }
}

const RULE = columns("trust_rules");

export type RuleRow = TableRow<"trust_rules">;

export function selectRules(db: Queries): Promise<RuleRow[]> {
  return db.rows(sql`select ${RULE} from trust_rules order by name`);
}

/** The issuer is given without a slash at its end. */
export function selectRulesOfIssuer(db: Queries, issuer: string): Promise<RuleRow[]> {
  return db.rows(sql`select ${RULE} from trust_rules where rtrim(issuer, '/') = ${issuer} order by name`);
}

export function insertRuleIfNew(tx: Transaction, rule: Omit<RuleRow, "createdAt">): Promise<RuleRow | undefined> {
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
export async function storeRuleKeys(tx: Transaction, name: string, jwks: string, creatorIds: string[]) {
  const rule = await tx.first(sql`
    update trust_rules set jwks = ${jwks}, creator_ids = array(select distinct unnest(creator_ids || ${creatorIds}::text[]))
    where name = ${name} returning ${RULE}`);
  if (rule) tx.write(sql`update tokens set creator_ids = ${rule.creatorIds} where id = ${rule.id}`);
  return rule;
}

/** Returns whether the rule still exists. Deleting it then waits for the transaction, and revokes what that has made. */
export async function lockRuleAgainstDeletion(tx: Transaction, id: string): Promise<boolean> {
  return (await tx.rows(sql`select 1 from trust_rules where id = ${id} for key share`)).length > 0;
}

export async function deleteRuleAndRevokeTokens(tx: Transaction, name: string): Promise<RuleRow | undefined> {
  const rule = await tx.first(sql`delete from trust_rules where name = ${name} returning ${RULE}`);
  if (rule)
    tx.write(sql`
      update tokens set revoked_at = now()
      where trust_rule_id = ${rule.id} and revoked_at is null and coalesce(expires_at > now(), true)`);
  return rule;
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
