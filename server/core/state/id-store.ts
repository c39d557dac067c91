import type { User } from "../../base/access/callers.js";
import { areAccessible, isAccessible } from "../../base/access/rights.js";
import { as } from "../../platform/db/columns.js";
import type { Queries } from "../../platform/db/database.js";
import { type Sql, sql } from "../../platform/db/sql.js";

/**
 * Selects the jobs, batches and pipelines whose IDs start with the prefix, before or after the word for their kind. It
 * leaves out members, whose IDs start as their batch's does.
 */
export async function selectIdsByPrefix(db: Queries, user: User, prefix: string, limit: number) {
  const getStart = (kind: string) => (prefix.includes("_") ? prefix : `${kind}_${prefix}`);
  // In ASCII, the tilde follows every character of an ID.
  const startsAs = (kind: string): Sql => sql`id >= ${getStart(kind)} and id < ${`${getStart(kind)}~`}`;
  // Each step of the walk passes all the members of a batch at once, since there may be a million.
  const rows = await db.rows(sql`
    with recursive walk as (
      (select id, batch_id, pool, workspace from jobs where ${startsAs("job")} order by id limit 1)
      union all select following.id, following.batch_id, following.pool, following.workspace from walk, lateral (
        select id, batch_id, pool, workspace from jobs
        where id > split_part(walk.id, 'i', 1) || '~' and id < ${`${getStart("job")}~`} order by id limit 1
      ) following
    )
    select id ${as("id", "text")} from (
      (select id from walk where batch_id is null and ${isAccessible(user, sql`pool`, sql`workspace`)} limit ${limit})
      union all (select id from batches where ${startsAs("batch")} and ${isAccessible(user, sql`pool`, sql`null::text`)} order by id limit ${limit})
      union all (select id from pipelines where ${startsAs("pipeline")} and ${areAccessible(user, sql`pools`, sql`workspace`)} order by id limit ${limit})
    ) found order by id limit ${limit}`);
  return rows.map(({ id }) => id);
}
