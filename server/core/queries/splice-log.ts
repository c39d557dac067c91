import { getRecordLength } from "../../../model/logs.js";
import { type LogRecord, LogStream } from "../../../proto/gen/muster/v1/log_pb.js";
import type { LogRow } from "../state/log-store.js";

export interface LogState {
  stdoutEnd: number;
  stderrEnd: number;
  logStored: number;
  logLimit: number;
}

export function getLogPosition(log: Pick<LogState, "stdoutEnd" | "stderrEnd">): number {
  return log.stdoutEnd + log.stderrEnd;
}

/**
 * Advances `log` over an upload, and returns the rows that are new. What is already stored is skipped, nothing after
 * a gap is taken, and bytes past the limit count as dropped.
 */
export function spliceLogRecords(log: LogState, position: number, records: LogRecord[]): LogRow[] {
  if (position > getLogPosition(log)) return [];
  const rows: LogRow[] = [];
  for (const record of records) {
    const end = record.stream === LogStream.STDOUT ? "stdoutEnd" : "stderrEnd";
    const known = log[end] - Number(record.offset);
    if (known < 0) break;
    const fresh = getRecordLength(record) - known;
    if (fresh <= 0) continue;
    const room = log.logLimit - log.logStored;
    const data = record.content.case === "data" ? record.content.value.subarray(known, known + room) : new Uint8Array();
    for (const [length, kept] of [[data.length, data] as const, [fresh - data.length, null] as const]) {
      if (length === 0) continue;
      rows.push({
        stream: record.stream,
        streamOffset: log[end],
        length,
        data: kept,
        timeMs: (kept && Number(record.timeMs)) || null,
        endPosition: getLogPosition(log) + length,
      });
      log[end] += length;
    }
    log.logStored += data.length;
  }
  return rows;
}
