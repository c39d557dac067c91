// A log is a series of rows. A small upload becomes a row for each record, which needs no store and only one commit. A
// large one becomes a segment: one row, for an object that holds all its records. Small rows past the log's first part
// are later packed into segments too, by operations/storage/pack-logs.ts.
import { create, fromBinary } from "@bufbuild/protobuf";
import { toBinaryPieces } from "../../../model/encoding.js";
import { getRecordLength, sumRecordLengths } from "../../../model/logs.js";
import { LogUploadSchema } from "../../../proto/gen/muster/v1/agent_service_pb.js";
import { type LogRecord, LogRecordSchema } from "../../../proto/gen/muster/v1/log_pb.js";
import type { Cipher, CipherSource } from "../../base/secrets/cipher.js";
import type { Storage } from "../../base/storage/storage.js";
import { only } from "../../platform/db/database.js";
import type { LogRow, StoredLogRow } from "./log-store.js";
import { openLogRows } from "./sealed-logs.js";

export type SegmentRow = StoredLogRow & { object: string };

/** Consecutive records of an attempt, which start at `position`. */
export interface Segment {
  jobId: string;
  attempt: number;
  position: number;
  records: LogRecord[];
}

/** Writes the records to the store, encrypted if there is a cipher, and returns the row that is to stand for them. */
export async function writeSegment(storage: Storage, segment: Segment, cipher?: Cipher): Promise<SegmentRow> {
  const { jobId, attempt, position, records } = segment;
  const { stream, offset } = only(records);
  const length = sumRecordLengths(records);
  const row = { jobId, attempt, endPosition: position + length, stream, streamOffset: Number(offset), length };
  const bytes = Buffer.concat(toBinaryPieces(LogUploadSchema, create(LogUploadSchema, { records })));
  const object = await storage.write(cipher?.seal(bytes, formatLabel(row)) ?? bytes);
  return { ...row, data: null, sealed: cipher !== undefined, object, timeMs: null };
}

/** Returns a row for each record, in clear, whether it is stored in a row or in a segment. */
export async function expandLogRows(
  storage: Storage,
  getCipher: CipherSource,
  rows: StoredLogRow[],
): Promise<LogRow[]> {
  const opened = await openLogRows(getCipher, rows);
  const expand = async (row: StoredLogRow): Promise<LogRow[]> => {
    if (row.object === null) return [row];
    const stored = await storage.read(row.object);
    const bytes = row.sealed ? (await getCipher()).open(stored, formatLabel(row)) : stored;
    return toLogRows(row.endPosition - row.length, fromBinary(LogUploadSchema, bytes).records);
  };
  return (await Promise.all(opened.map(expand))).flat();
}

/** Leaves out what comes before `position`, since a reader may start in the middle of a record. */
export function toLogRecord(row: LogRow, position = 0): LogRecord {
  const { stream, streamOffset, endPosition, length, data, timeMs } = row;
  const skip = Math.max(0, position - (endPosition - length));
  return create(LogRecordSchema, {
    stream,
    offset: BigInt(streamOffset + skip),
    timeMs: BigInt((data && timeMs) ?? 0),
    content: data ? { case: "data", value: data.subarray(skip) } : { case: "dropped", value: BigInt(length - skip) },
  });
}

function toLogRows(position: number, records: LogRecord[]): LogRow[] {
  let endPosition = position;
  return records.flatMap((record) => {
    const length = getRecordLength(record);
    endPosition += length;
    const data = record.content.case === "data" ? record.content.value : null;
    const { stream, offset, timeMs } = record;
    if (length === 0) return [];
    return { stream, streamOffset: Number(offset), length, data, endPosition, timeMs: Number(timeMs) || null };
  });
}

function formatLabel({ jobId, attempt, endPosition }: Pick<StoredLogRow, "jobId" | "attempt" | "endPosition">): string {
  return `log ${jobId} attempt ${attempt} segment to ${endPosition}`;
}
