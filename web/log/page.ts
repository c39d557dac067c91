import { STDERR, type Style } from "./style.js";

/** A longer line goes on in the next row, so no row costs much to draw. */
export const COLUMNS = 1000;

/**
 * In a page's text, every row starts with one of these characters, which says what kind of row it is. None can occur in
 * a row, since a terminal prints none of them.
 */
export const ROW_PREFIXES = { line: "\n", continuation: "\v", notice: "\f" } as const;
export type RowPrefix = (typeof ROW_PREFIXES)[keyof typeof ROW_PREFIXES];

/** A row before it is stored: a code point and a style for each of its first `length` columns. */
export interface PendingRow {
  readonly codes: ArrayLike<number>;
  readonly styles: readonly Style[];
  readonly length: number;
  /** The stream's style before any escape sequence. */
  readonly plain: Style;
  readonly continues: boolean;
  /** When its first character was written, or 0 if that is not known. */
  readonly timeMs: number;
}

/** How much of the log comes before some point. `offset` counts the UTF-16 units of the pages' text. */
export interface LogPosition {
  readonly row: number;
  readonly line: number;
  readonly offset: number;
}

/**
 * A run of whole rows, which can be read without any other page. Only pages are indexed, so a row costs no memory
 * beyond its text and prefix.
 */
export interface LogPage {
  readonly start: LogPosition;
  readonly end: LogPosition;
  /** UTF-8, without escape sequences. */
  readonly bytes: Uint8Array;
  /** Three numbers wherever the style changes: offset in the page << 8 | flags, foreground and background. */
  readonly marks: Int32Array;
  /** Two numbers wherever the time changes: the index of the row in the log, and its `timeMs`. */
  readonly times: Float64Array;
}

export interface Span {
  /** As in LogPosition. */
  offset: number;
  text: string;
  style: Style;
}

export interface LogViewRow {
  index: number;
  kind: "stdout" | "stderr" | "notice";
  /** Set on the first row of a line. */
  line?: number;
  /** Set on the first row of a line, if its agent recorded times. */
  timeMs?: number;
  spans: Span[];
}

const decoder = new TextDecoder();

export function decodePage(page: LogPage): string {
  return decoder.decode(page.bytes);
}

/** Lists the page's rows whose indexes are from `from` up to `to`. */
export function listPageRows(page: LogPage, from: number, to: number): LogViewRow[] {
  const text = decodePage(page);
  const rows: LogViewRow[] = [];
  let { line } = page.start;
  let mark = 0;
  const markOffset = (at: number) => (at < page.marks.length ? (page.marks[at] ?? 0) >> 8 : text.length);
  const styleAt = (offset: number): Style => {
    while (markOffset(mark + 3) <= offset) mark += 3;
    const [packed = 0, foreground = 0, background = 0] = page.marks.subarray(mark, mark + 3);
    return { flags: packed & 0xff, foreground, background };
  };

  let timeMark = 0;
  const timeAt = (index: number) => {
    while ((page.times[timeMark + 2] ?? Number.POSITIVE_INFINITY) <= index) timeMark += 2;
    return page.times[timeMark + 1] || undefined;
  };

  for (let index = page.start.row, start = 0; index < Math.min(to, page.end.row); index++) {
    const [prefix, end] = [text[start], findRowEnd(text, start)];
    if (prefix === ROW_PREFIXES.line) line++;
    if (index >= from) {
      const stream = styleAt(start).flags & STDERR ? "stderr" : "stdout";
      const spans: Span[] = [];
      for (let at = start + 1; at < end; at = markOffset(mark + 3)) {
        const style = styleAt(at);
        spans.push({
          offset: page.start.offset + at,
          text: text.slice(at, Math.min(end, markOffset(mark + 3))),
          style,
        });
      }
      const kind = prefix === ROW_PREFIXES.notice ? "notice" : stream;
      const isFirst = prefix === ROW_PREFIXES.line;
      rows.push({ index, kind, line: isFirst ? line : undefined, timeMs: isFirst ? timeAt(index) : undefined, spans });
    }
    start = end;
  }
  return rows;
}

/** The index of the row that holds an offset of the page. */
export function findRowAt(page: LogPage, offset: number): number {
  const text = decodePage(page);
  let row = page.start.row;
  for (
    let end = findRowEnd(text, 0);
    end <= offset - page.start.offset && end < text.length;
    end = findRowEnd(text, end)
  )
    row++;
  return row;
}

function findRowEnd(text: string, start: number): number {
  let end = start + 1;
  // The three prefixes are neighbours in ASCII.
  while (end < text.length && (text.charCodeAt(end) < 10 || text.charCodeAt(end) > 12)) end++;
  return end;
}
