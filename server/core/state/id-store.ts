import { as } from "../../platform/db/columns.js";
import type { Queries } from "../../platform/db/database.js";
import { type Sql, sql } from "../../platform/db/sql.js";

/**
 * Selects the jobs, batches and pipelines whose IDs start with the prefix, before or after the word for their kind. It
 * leaves out members, whose IDs start as their batch's does. A null `pools` stands for every pool.
 */
export async function selectIdsByPrefix(db: Queries, prefix: string, pools: string[] | null, limit: number) {
  const startsAs = (kind: string): Sql => {
    const start = prefix.includes("_") ? prefix : `${kind}_${prefix}`;
    // In ASCII, the tilde follows every character of an ID.
    return sql`id >= ${start} and id < ${`${start}~`}`;
  };
  const isInPool = pools ? sql`pool = any(${pools})` : sql`true`;
  const areInPools = pools ? sql`pools <@ ${pools}::text[]` : sql`true`;
  const rows = await db.rows(sql`
    select id ${as("id", "text")} from (
      (select id from jobs where ${startsAs("job")} and batch_id is null and ${isInPool} order by id limit ${limit})
      union all (select id from batches where ${startsAs("batch")} and ${isInPool} order by id limit ${limit})
      union all (select id from pipelines where ${startsAs("pipeline")} and ${areInPools} order by id limit ${limit})
    ) found order by id limit ${limit}`);
  return rows.map(({ id }) => id);
}
