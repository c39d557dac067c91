import { LogStream } from "../../../proto/gen/muster/v1/log_pb.js";
import { columns } from "../../platform/db/columns.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { type Row, sql } from "../../platform/db/sql.js";
import { withoutEncryptedPart } from "./sealed.js";

const DATA_KEY = columns("data_key", "wrapped, fingerprint, bound");

/**
 * Once the row is `bound`, data has been encrypted under it, and only the secret key with its fingerprint opens the
 * database.
 */
export type DataKeyRow = Row<typeof DATA_KEY>;
export type WrappedDataKey = Pick<DataKeyRow, "wrapped" | "fingerprint">;

export function selectDataKey(db: Queries): Promise<DataKeyRow | undefined> {
  return db.first(sql`select ${DATA_KEY} from data_key`);
}

export function lockDataKey(tx: Transaction): Promise<DataKeyRow | undefined> {
  return tx.first(sql`select ${DATA_KEY} from data_key for update`);
}

export async function insertDataKeyIfNone(db: Queries, { wrapped, fingerprint }: WrappedDataKey): Promise<void> {
  await db.rows(sql`
    insert into data_key (wrapped, fingerprint, bound) values (${wrapped}, ${fingerprint}, false) on conflict do nothing`);
}

export async function bindDataKeyIfUnchanged(db: Queries, { wrapped }: WrappedDataKey): Promise<void> {
  await db.rows(sql`update data_key set bound = true where wrapped = ${wrapped}`);
}

export async function deleteDataKeyIfUnbound(db: Queries, { wrapped }: WrappedDataKey): Promise<void> {
  await db.rows(sql`delete from data_key where wrapped = ${wrapped} and not bound`);
}

export async function replaceDataKey(tx: Transaction, { wrapped, fingerprint }: WrappedDataKey): Promise<void> {
  await tx.rows(sql`update data_key set wrapped = ${wrapped}, fingerprint = ${fingerprint}, bound = true`);
}

/**
 * Workspaces are deleted too, since one that had lost its state would plan to create everything again. Jobs stay, with
 * the outlines of their sealed specs, and their sealed output counts as dropped.
 */
export async function deleteAllEncrypted(tx: Transaction): Promise<void> {
  await tx.script(`
    delete from data_key; delete from secrets; delete from webhooks; delete from certificate where sealed_key is not null;
    delete from workspaces; delete from deleted_workspaces; delete from variable_sets; delete from sealed_files;
    delete from submissions where sealed; delete from refresh_tokens; delete from tokens where origin = 'repo';
    update log_records set sealed = false, data = null where sealed and object is null`);
  await replaceSealedSegmentsWithGaps(tx);
  await tx.rows(sql`update specs set spec = ${withoutEncryptedPart(sql`spec`)} where sealed`);
  // The collector deletes a blob that has no digest.
  await tx.script(`
    with discarded as (
      update blobs set digest = null where id in (select blob_id from blob_chunks where sealed) returning id
    ), their_inputs as (delete from inputs where blob_id in (select id from discarded))
    delete from artifacts where blob_id in (select id from discarded)`);
}

/**
 * A segment may hold both streams, but its row has only the first's offset. The next row, or the log's end, tells how
 * far that stream had come, since a position is the sum of both offsets. The rest is the other stream's.
 */
async function replaceSealedSegmentsWithGaps(tx: Transaction): Promise<void> {
  const { STDOUT, STDERR } = LogStream;
  await tx.script(`
    with segments as (
      delete from log_records where sealed returning job_id, attempt, end_position, stream, stream_offset, length
    )
    insert into log_records (job_id, attempt, end_position, stream, stream_offset, length, sealed)
    select s.job_id, s.attempt, gap.end_position, gap.stream, gap.stream_offset, gap.length, false
    from segments s,
      lateral (
        select least(s.length, greatest(0, coalesce(
          (select case when n.stream = s.stream then n.stream_offset else n.end_position - n.length - n.stream_offset end
            from log_records n where n.job_id = s.job_id and n.attempt = s.attempt and n.end_position > s.end_position
            order by n.end_position limit 1),
          (select case s.stream when ${STDOUT} then stdout_end else stderr_end end
            from attempts where job_id = s.job_id and number = s.attempt)
        ) - s.stream_offset)) as length
      ) own,
      lateral (values
        (s.end_position - s.length + own.length, s.stream, s.stream_offset, own.length),
        (s.end_position, ${STDOUT + STDERR} - s.stream, s.end_position - s.length - s.stream_offset, s.length - own.length)
      ) gap (end_position, stream, stream_offset, length)
    where gap.length > 0`);
}
