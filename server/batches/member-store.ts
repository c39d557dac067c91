import { JOB_STATES, type JobStateName } from "../../model/states.js";
import type { Queries } from "../db/database.js";
import { allOf, raw, type Sql, sql } from "../db/sql.js";
import { type JobRow, LOCKED_JOB, type LockedJob } from "../jobs/store.js";

export interface MemberFilter {
  batchId: string;
  /** Empty means all. */
  states: readonly JobStateName[];
  order: "asc" | "desc";
  /** Where the page before ended. */
  pastSeq?: number;
}

/** The index is by state first, so this merges the front of each. */
function memberIds({ batchId, states, order, pastSeq }: MemberFilter, limit: number): Sql {
  const past = pastSeq !== undefined && (order === "asc" ? sql`seq > ${pastSeq}` : sql`seq < ${pastSeq}`);
  const page = sql`order by seq ${raw(order)} limit ${limit}`;
  return sql`array(
    select id from unnest(${[...new Set(states.length > 0 ? states : JOB_STATES)]}::text[]) wanted, lateral (
      select id, seq from jobs where ${allOf(sql`batch_id = ${batchId} and state = wanted`, past)} ${page}
    ) front ${page}
  )`;
}

export function selectMembers(db: Queries, filter: MemberFilter, limit: number): Promise<JobRow[]> {
  return db.rows(sql`select * from jobs where id = any(${memberIds(filter, limit)}) order by seq ${raw(filter.order)}`);
}

/** A member may have left those states by the time it is locked. */
export function lockMembers(tx: Queries, batchId: string, states: JobStateName[], limit: number) {
  return tx.rows<LockedJob>(sql`
    select ${LOCKED_JOB} from jobs where id = any(${memberIds({ batchId, states, order: "asc" }, limit)})
    order by id for no key update`);
}

/** In the order in which they ended. */
export function selectResults(db: Queries, batchId: string, afterRank: number, limit: number) {
  return db.rows<JobRow & { endRank: number; hasOutput: boolean }>(sql`
    select j.*, (select max(stdout_end + stderr_end) from attempts where job_id = j.id) > 0 is true as has_output
    from jobs j where batch_id = ${batchId} and end_rank > ${afterRank} order by end_rank limit ${limit}`);
}
