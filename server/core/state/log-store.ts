import type { LogStream } from "../../../proto/gen/muster/v1/log_pb.js";
import { columns, type TableRow } from "../../platform/db/columns.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { list, type Row, sql, table } from "../../platform/db/sql.js";

declare module "../../platform/db/columns.js" {
  interface NarrowedColumns {
    log_records: { stream: LogStream };
  }
}

export const LOG_RECORD = columns("log_records");

/**
 * A row with an object is a segment (see log-segments.ts). In any other, `data` is null for dropped bytes. `sealed` is
 * null while the data is in clear and may have to be encrypted.
 */
export type StoredLogRow = Omit<Row<typeof LOG_RECORD>, "data"> & { data: Uint8Array | null };
export type LogRow = Omit<StoredLogRow, "jobId" | "attempt" | "sealed" | "object">;

export type LogEnds = Pick<TableRow<"attempts">, "jobId" | "number" | "stdoutEnd" | "stderrEnd" | "logStored">;

/** So much of a log may stay in rows. The index `log_records_to_move` has the same number. */
export const LOG_FIRST_PART_BYTES = 65_536;

// A statement takes 65,535 parameters at most.
const ROWS_PER_INSERT = 2000;
const PAGE_ROWS = 1000;
const PAGE_BYTES = 1024 * 1024;
// A segment may have thousands of records, however few its bytes.
const PAGE_SEGMENTS = 4;

/**
 * Each record's bytes are a parameter of their own, because inside an array they would be sent as hex, at twice the
 * size.
 */
export function insertLogRows(tx: Transaction, rows: StoredLogRow[]): void {
  for (let start = 0; start < rows.length; start += ROWS_PER_INSERT) {
    const values = rows.slice(start, start + ROWS_PER_INSERT).map((row) => {
      return sql`(${row.jobId}, ${row.attempt}, ${row.endPosition}, ${row.stream}, ${row.streamOffset}, ${row.length}, ${row.data}, ${row.sealed}, ${row.object}, ${row.timeMs})`;
    });
    tx.write(sql`
      insert into log_records (job_id, attempt, end_position, stream, stream_offset, length, data, sealed, object, time_ms)
      values ${list(values)}`);
  }
}

export function advanceLogEnds(tx: Transaction, ends: LogEnds[]): void {
  const types = {
    jobId: "text",
    number: "integer",
    stdoutEnd: "bigint",
    stderrEnd: "bigint",
    logStored: "bigint",
  } as const;
  tx.write(sql`
    update attempts a set stdout_end = e.stdout_end, stderr_end = e.stderr_end, log_stored = e.log_stored
    from ${table("e", ends, types)}
    where a.job_id = e.job_id and a.number = e.number`);
}

/** About a mebibyte of the records that end after the position. */
export async function selectLogPage(
  db: Queries,
  jobId: string,
  attempt: number,
  position: number,
): Promise<StoredLogRow[]> {
  const rows = await db.rows(sql`
    select ${LOG_RECORD} from (
      select ${LOG_RECORD} from log_records
      where job_id = ${jobId} and attempt = ${attempt} and end_position > ${position}
      order by end_position limit ${PAGE_ROWS}
    ) page
    where end_position - length < ${position + PAGE_BYTES}
    order by end_position`);
  const beyond = rows.filter(({ object }) => object !== null)[PAGE_SEGMENTS];
  return beyond ? rows.slice(0, rows.indexOf(beyond)) : rows;
}

/** A job with unlimited retries may never end, so the logs of its attempts expire one by one. */
export async function deleteLogRowsOfPastAttempts(db: Queries, endedBefore: Date, limit: number): Promise<number> {
  const deleted = await db.rows(sql`
    delete from log_records where ctid = any(array(
      select r.ctid from jobs j, lateral (
        select job_id, attempt, ctid from log_records where job_id = j.id order by attempt, end_position limit ${limit}
      ) r
      where j.retries < 0 and j.ended_at is null
        and (select ended_at from attempts where job_id = r.job_id and number = r.attempt) < ${endedBefore}
      limit ${limit}
    )) returning 1`);
  return deleted.length;
}

export async function deleteLogRows(db: Queries, jobIds: string[], limit: number): Promise<number> {
  const deleted = await db.rows(sql`
    delete from log_records
    where ctid = any(array(select ctid from log_records where job_id = any(${jobIds}) limit ${limit}))
    returning 1`);
  return deleted.length;
}
