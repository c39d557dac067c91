import { MiB } from "../../../model/units.js";
import type { LogRow } from "../state/log-store.js";

const NEWLINE = 10;

/**
 * Returns the position at which the last `lines` lines of a log start, counting both streams together, and a gap as one
 * line. `readPage` gives some of the rows that end after a position. The log is read backwards, a mebibyte at a time.
 */
export async function findTailStart(
  readPage: (after: number) => Promise<LogRow[]>,
  end: number,
  lines: number,
): Promise<number> {
  if (lines >= end) return 0;
  let wanted = lines;
  for (let to = end; to > 0 && wanted > 0; ) {
    const rows = await readRowsBetween(readPage, Math.max(0, to - MiB), to);
    // Retention has taken the rest, which the reader is told when it gets there.
    if (!rows[0]) return 0;
    for (const row of rows.toReversed()) {
      for (const start of listLineStarts(row)) {
        if (start === end) continue;
        wanted--;
        if (wanted === 0) return start;
      }
    }
    to = rows[0].endPosition - rows[0].length;
  }
  return wanted === 0 ? end : 0;
}

async function readRowsBetween(readPage: (after: number) => Promise<LogRow[]>, from: number, to: number) {
  const rows: LogRow[] = [];
  for (let position = from; position < to; ) {
    const page = await readPage(position);
    // Packing regroups rows but keeps their bounds, so none lies across `to`.
    rows.push(...page.filter(({ endPosition }) => endPosition <= to));
    position = page.at(-1)?.endPosition ?? to;
  }
  return rows;
}

/** The positions that follow each of the row's line ends, last first. */
function* listLineStarts({ data, endPosition, length }: LogRow): Generator<number> {
  if (!data) {
    yield endPosition;
    return;
  }
  for (let at = data.lastIndexOf(NEWLINE); at >= 0; at = at > 0 ? data.lastIndexOf(NEWLINE, at - 1) : -1)
    yield endPosition - length + at + 1;
}
