import type { PlacementStrategy } from "../../../model/strategies.js";
import { columns } from "../../platform/db/columns.js";
import type { Queries } from "../../platform/db/database.js";
import { allOf, type Sql, sql } from "../../platform/db/sql.js";

/** Null selects every pool. */
export async function selectPoolNames(db: Queries, names: string[] | null): Promise<string[]> {
  const rows = await db.rows(sql`
    select ${columns("pools", "name")} from pools where ${allOf(names && sql`name = any(${names})`)} order by name`);
  return rows.map(({ name }) => name);
}

export interface PoolSettings {
  description: string;
  strategy: PlacementStrategy;
  maxPerUser: number;
  maxPriority: number;
}

export async function insertPoolIfNew(db: Queries, pool: PoolSettings & { name: string }) {
  const rows = await db.rows(sql`
    insert into pools (name, description, strategy, max_per_user, max_priority)
    values (${pool.name}, ${pool.description}, ${pool.strategy}, ${pool.maxPerUser}, ${pool.maxPriority})
    on conflict do nothing returning name`);
  return rows.length > 0;
}

export async function updatePoolRow(db: Queries, name: string, change: Partial<PoolSettings>): Promise<void> {
  await db.rows(sql`
    update pools
    set description = coalesce(${change.description}, description), strategy = coalesce(${change.strategy}, strategy),
      max_per_user = coalesce(${change.maxPerUser}, max_per_user), max_priority = coalesce(${change.maxPriority}, max_priority)
    where name = ${name}`);
}

export function selectPoolLimits(db: Queries, names: string[]) {
  return db.rows(
    sql`select ${columns("pools", "name, max_per_user, max_priority")} from pools where name = any(${names})`,
  );
}

/** Returns the names of the pools that exist, and keeps them from being deleted until the transaction ends. */
export async function lockPoolsAgainstDeletion(db: Queries, names: string[]): Promise<string[]> {
  const rows = await db.rows(sql`
    select ${columns("pools", "name")} from pools where name = any(${names}) for key share`);
  return rows.map(({ name }) => name);
}

export async function lockPool(db: Queries, name: string): Promise<void> {
  await db.rows(sql`select 1 from pools where name = ${name} for update`);
}

export async function deletePoolRow(db: Queries, name: string): Promise<void> {
  await db.rows(sql`
    with served as (delete from served_users where pool = ${name}) delete from pools where name = ${name}`);
}

export async function hasWorkspaceWhere(db: Queries, pool: string, condition: Sql): Promise<boolean> {
  return (await db.rows(sql`select 1 from workspaces where pool = ${pool} and ${condition} limit 1`)).length > 0;
}

export async function countWorkspacesIn(db: Queries, pool: string): Promise<number> {
  return (await db.rows(sql`select 1 from workspaces where pool = ${pool}`)).length;
}
