import { LIMITS } from "../../../../model/limits.js";
import { columns } from "../../../platform/db/columns.js";
import type { Queries } from "../../../platform/db/database.js";
import { sql } from "../../../platform/db/sql.js";

/** How many values of a secret are kept that may have ended up in a state, through an apply or a push. */
const APPLIED_VALUES = 10;
/** How many of a secret's most recent values are always kept, because a running plan may still be using one. */
const LATEST_VALUES = 3;

/**
 * Saves the current value of a secret in the workspace's pool, and deletes its earlier values beyond the two limits
 * above.
 */
export async function insertEarlierSecret(tx: Queries, workspace: string, name: string, isVariable: boolean) {
  await tx.rows(sql`
    insert into earlier_secrets (workspace, pool, name, sealed, bytes, is_variable, epoch)
    select w.name, s.pool, s.name, s.sealed, s.bytes, ${isVariable}::boolean,
      concat_ws(' ', w.apply_count, w.state_version, w.lock_job_id)
    from workspaces w join secrets s using (pool) where w.name = ${workspace} and s.name = ${name}`);
  const isOwn = sql`workspace = ${workspace} and name = ${name}`;
  await tx.rows(sql`
    delete from earlier_secrets where ${isOwn}
      and id not in (select id from earlier_secrets where ${isOwn} order by id desc limit ${LATEST_VALUES})
      and id not in (select min(id) from earlier_secrets where ${isOwn} group by epoch order by 1 desc limit ${APPLIED_VALUES})`);
}

export function selectAllEarlierSecrets(db: Queries, workspace: string) {
  return db.rows(
    sql`select ${columns("earlier_secrets", "pool, name, sealed")} from earlier_secrets where workspace = ${workspace}`,
  );
}

/**
 * Selects as many earlier values as a job can mask, Terraform variables first and then the newest. After a workspace
 * has moved, only variables are selected from its former pool: they are in its state anyway, whereas that pool's
 * credentials must not reach the new pool's agents.
 */
export function selectEarlierSecrets(db: Queries, workspace: string, pool: string) {
  const secret = columns("earlier_secrets", "pool, name, sealed");
  return db.rows(sql`
    select ${secret} from (
      select ${secret.untyped()}, sum(bytes) over (order by is_variable desc, id desc) as total from earlier_secrets
      where workspace = ${workspace} and (pool = ${pool} or is_variable)
    ) earlier where total <= ${LIMITS.earlierSecretBytesPerJob}`);
}
