// Like a revoked token, whoever has lost some access since a backup does not get it back through its restore.
import { as, json } from "../../platform/db/columns.js";
import type { Transaction } from "../../platform/db/database.js";
import { type Row, raw, type Sql, sql } from "../../platform/db/sql.js";
import { insertRows } from "./store.js";

const ACCESS = sql`
  ${toJson("table people")} ${as("people", json<{ id: string; disabled_at: string | null }[]>())},
  ${toJson("table teams")} ${as("teams", json<object[]>())},
  ${toJson("table team_members")} ${as("members", json<object[]>())},
  ${toJson("table grants")} ${as("grants", json<object[]>())},
  array(select name from pools) ${as("pools", "text[]")},
  array(select id from tokens where id = trust_rule_id except select id from trust_rules) ${as("deleted_rule_ids", "text[]")},
  ${toJson("select id, stopped_because from webhooks where stopped_because is not null")}
    ${as("stopped_webhooks", json<object[]>())}`;

/** Who had what just before the restore. */
export type Access = Row<typeof ACCESS>;

export function selectAccess(tx: Transaction): Promise<Access> {
  return tx.one(sql`select ${ACCESS}`);
}

export async function keepRemovals(tx: Transaction, before: Access): Promise<void> {
  // Only a database that shares a person with the backup descends from it. What any other lacks was never taken away.
  const shared = await tx.first(sql`select 1 from people where id = any(${before.people.map(({ id }) => id)}) limit 1`);
  if (shared) keepRightsRemoved(tx, before);
  await keepPeopleDisabled(tx, before);
  tx.write(sql`delete from trust_rules where id = any(${before.deletedRuleIds})`);
  tx.write(sql`
    update webhooks w set stopped_because = b.stopped_because, last_error = b.stopped_because
    from ${toTable("webhooks", before.stoppedWebhooks)} b where b.id = w.id`);
  // The provider may have dropped someone since the backup, which has no refresh token with which to ask about them.
  tx.write(sql`update people set confirmed_until = least(confirmed_until, now())`);
}

/** The grants of a pool that was deleted come back with it. */
function keepRightsRemoved(tx: Transaction, { teams, members, grants, pools }: Access): void {
  tx.write(sql`delete from teams where name not in (select name from ${toTable("teams", teams)})`);
  tx.write(sql`
    update teams t set groups = array(select name from unnest(t.groups) name where name = any(b.groups))
    from ${toTable("teams", teams)} b where b.name = t.name`);
  tx.write(sql`
    delete from team_members
    where (team, person_id) not in (select team, person_id from ${toTable("team_members", members)})`);
  tx.write(sql`
    delete from grants g where coalesce(g.pool = any(${pools}), true) and not exists (
      select from ${toTable("grants", grants)} b
      where (b.team, b.role, b.pool, b.workspace) is not distinct from (g.team, g.role, g.pool, g.workspace))`);
}

/** Someone whom the backup does not know is added, since their groups could otherwise let them in afresh. */
async function keepPeopleDisabled(tx: Transaction, { people }: Access): Promise<void> {
  const disabled = people.filter((person) => person.disabled_at !== null);
  const rows = disabled.map((person) => JSON.stringify(person));
  await insertRows(tx, "people", rows, "skip");
  tx.write(sql`
    update people p set disabled_at = coalesce(p.disabled_at, b.disabled_at) from ${toTable("people", disabled)} b
    where (p.issuer, p.subject) = (b.issuer, b.subject)`);
  tx.write(sql`
    update tokens set revoked_at = now()
    where revoked_at is null and person_id in (select id from people where disabled_at is not null)`);
}

function toTable(table: string, rows: object[]): Sql {
  return sql`json_populate_recordset(null::${raw(table)}, ${JSON.stringify(rows)})`;
}

function toJson(query: string): Sql {
  return raw(`(select coalesce(jsonb_agg(r), '[]') from (${query}) r)`);
}
