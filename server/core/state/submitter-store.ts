import type { Queries } from "../../platform/db/database.js";
import { type Sql, sql } from "../../platform/db/sql.js";

/** Keeps what one user submitted, or with `isExcluded`, what everyone else did. */
export interface SubmitterFilter {
  /** From `getUserId`. */
  userId: string;
  tokenName: string;
  isExcluded: boolean;
}

/** Two tokens may share a name, but that is all that release 0.1.0 stored of a job's submitter. */
export function jobMatchesSubmitter({ userId, tokenName, isExcluded }: SubmitterFilter): Sql {
  return sql`(case
    when submitter_token_id is null then submitted_by = ${tokenName}
    else coalesce(demand ->> 'userId', submitter_token_id) = ${userId}
  end) <> ${isExcluded}`;
}

/** Only its members record a batch's user. The order is that of their index. */
export function batchMatchesSubmitter(batchId: Sql | string, filter: SubmitterFilter): Sql {
  return sql`(select ${jobMatchesSubmitter(filter)} from jobs where batch_id = ${batchId} order by state, seq limit 1)`;
}

export async function isBatchOfSubmitter(db: Queries, batchId: string, filter: SubmitterFilter): Promise<boolean> {
  return (await db.rows(sql`select 1 where ${batchMatchesSubmitter(batchId, filter)}`)).length > 0;
}

export function pipelineMatchesSubmitter({ userId, isExcluded }: SubmitterFilter): Sql {
  return sql`(user_id = ${userId}) <> ${isExcluded}`;
}
