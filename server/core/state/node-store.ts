// A node is a job or a batch, as the graph of needs sees it.
import type { Unmet } from "../../../model/needs.js";
import { as, columns } from "../../platform/db/columns.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { type Row, type Sql, sql, table } from "../../platform/db/sql.js";
import { BATCH_STATE } from "./batch-store.js";
import { BATCH_VERDICT, JOB_VERDICT } from "./verdicts.js";

const NODE = sql`
  ${columns("jobs n", "id, name, pool, workspace, trust, seq, ended_at, unmet, pipeline_id, retried_as, state, exit_code")},
  ${columns("jobs n", "batch_id, member_index")}, n.verdict ${as("verdict", "needs.verdict")}`;
export type NodeRow = Row<typeof NODE>;

/** They come in order of submission. */
export async function selectNodes(db: Queries, ids: string[]): Promise<NodeRow[]> {
  if (ids.length === 0) return [];
  return db.rows(sql`
    select ${NODE} from (
      select id, name, pool, workspace, trust, seq, ended_at, unmet, pipeline_id, retried_as, state, exit_code, batch_id, member_index,
        ${JOB_VERDICT} as verdict
      from jobs where id = any(${ids})
      union all
      select id, name, pool, null, trust, seq, ended_at, unmet, pipeline_id, retried_as, ${BATCH_STATE}, first_unsuccessful[2], null, null,
        ${BATCH_VERDICT}
      from batches where id = any(${ids})
    ) n order by n.seq`);
}

/** Whether the job or batch still waits for its needs or its approval. It is null for a pipeline. */
export function isBlocked(id: Sql): Sql {
  return sql`coalesce(
    (select state = 'blocked' from jobs where id = ${id}),
    (select ended_at is null and stop_cause is null and not released from batches where id = ${id})
  )`;
}

/** Records why locked jobs are about to be canceled. It must come before their moves, which copy their verdicts. */
export function storeUnmet(tx: Transaction, jobs: { id: string; unmet: Unmet }[]): void {
  if (jobs.length === 0) return;
  tx.write(sql`
    update jobs j set unmet = given.unmet from ${table("given", jobs, { id: "text", unmet: "text" })} where j.id = given.id`);
}
