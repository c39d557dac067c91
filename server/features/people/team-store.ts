import { as, columns, type TableRow } from "../../platform/db/columns.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { allOf, type Row, sql } from "../../platform/db/sql.js";

const IS_NAMED = sql`exists (select from team_members m where m.person_id = p.id and m.team = t.name)`;

const TEAM = sql`
  ${columns("teams t", "name, groups, created_at")},
  array(select p.name from people p where ${IS_NAMED} order by 1) ${as("members", "text[]")},
  array(select p.name from people p where p.disabled_at is null and (p.groups && t.groups or ${IS_NAMED}) order by 1)
    ${as("people", "text[]")}`;

export type TeamRow = Row<typeof TEAM>;
export type GrantRow = TableRow<"grants">;

export function selectTeams(db: Queries): Promise<TeamRow[]> {
  return db.rows(sql`select ${TEAM} from teams t order by t.name`);
}

/** Keeps the team from being changed or deleted until the transaction ends. */
export function lockTeam(tx: Transaction, name: string): Promise<TeamRow | undefined> {
  return tx.first(sql`select ${TEAM} from teams t where t.name = ${name} for no key update`);
}

export async function insertTeamIfNew(tx: Transaction, name: string): Promise<boolean> {
  return (await tx.rows(sql`insert into teams (name) values (${name}) on conflict do nothing returning 1`)).length > 0;
}

export function storeMembership(tx: Transaction, team: string, groups: string[], personIds: string[]): void {
  tx.write(sql`update teams set groups = ${groups} where name = ${team}`);
  tx.write(sql`delete from team_members where team = ${team}`);
  tx.write(sql`insert into team_members (team, person_id) select ${team}::text, unnest(${personIds}::text[])`);
}

export function deleteTeamWithGrants(tx: Transaction, name: string): void {
  tx.write(sql`delete from teams where name = ${name}`);
}

/** Without a team, it selects those of every team. */
export function selectGrants(db: Queries, team = ""): Promise<GrantRow[]> {
  return db.rows(sql`
    select ${columns("grants")} from grants where ${allOf(team !== "" && sql`team = ${team}`)}
    order by team, created_at, id`);
}

export function insertGrantIfNew(tx: Transaction, grant: Omit<GrantRow, "createdAt">): Promise<GrantRow | undefined> {
  const { id, team, role, pool, workspace, createdBy } = grant;
  return tx.first(sql`
    insert into grants (id, team, role, pool, workspace, created_by)
    values (${id}, ${team}, ${role}, ${pool}, ${workspace}, ${createdBy})
    on conflict do nothing returning ${columns("grants")}`);
}

export function deleteGrant(tx: Transaction, id: string): Promise<GrantRow | undefined> {
  return tx.first(sql`delete from grants where id = ${id} returning ${columns("grants")}`);
}
