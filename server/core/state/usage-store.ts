import { as } from "../../platform/db/columns.js";
import type { Queries } from "../../platform/db/database.js";
import { sql } from "../../platform/db/sql.js";

const TOTAL = sql`
  sum(cpu_seconds) ${as("cpu_seconds", "float8 | null")},
  max(peak_memory_bytes) ${as("peak_memory_bytes", "bigint | null")}`;

export function selectJobUsage(db: Queries, jobId: string) {
  return db.first(sql`select ${TOTAL} from attempts where job_id = ${jobId}`);
}

/** It includes the jobs that a retry has replaced. A batch keeps its own sum, so its members are not read. */
export function selectPipelineUsage(db: Queries, pipelineId: string) {
  const ids = sql`array(select needed_id from needs where waiter_id = ${pipelineId})`;
  return db.first(sql`
    select ${TOTAL} from (
      select cpu_seconds, peak_memory_bytes from attempts where job_id = any(${ids})
      union all
      select cpu_seconds, peak_memory_bytes from batches where id = any(${ids})
    ) used`);
}
