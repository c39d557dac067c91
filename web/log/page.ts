import { STDERR, type Style } from "./style.js";

/** A longer line goes on in the next row, so no row costs much to draw. */
export const COLUMNS = 1000;

/** In a page's text, every row is led by one of these. A terminal prints none of them. */
export const LEADS = { line: "\n", continuation: "\v", notice: "\f" } as const;
export type Lead = (typeof LEADS)[keyof typeof LEADS];

/** A row before it is stored: a code point and a style for each of its first `length` columns. */
export interface Draft {
  readonly codes: ArrayLike<number>;
  readonly styles: readonly Style[];
  readonly length: number;
  /** The stream's style before any escape sequence. */
  readonly plain: Style;
  readonly continues: boolean;
}

/** How much of the log comes before some point. `offset` counts the UTF-16 units of the pages' text. */
export interface Place {
  readonly row: number;
  readonly line: number;
  readonly offset: number;
}

/** Whole rows, which can be read without any other page. Only pages are indexed, so a row costs just its lead. */
export interface Page {
  readonly start: Place;
  readonly end: Place;
  /** UTF-8, without escape sequences. */
  readonly bytes: Uint8Array;
  /** Three numbers wherever the style changes: offset in the page << 8 | flags, foreground and background. */
  readonly marks: Int32Array;
}

export interface Span {
  /** As in Place. */
  offset: number;
  text: string;
  style: Style;
}

export interface Row {
  index: number;
  kind: "stdout" | "stderr" | "notice";
  /** Set on the first row of a line. */
  line?: number;
  spans: Span[];
}

const decoder = new TextDecoder();

export function textOf(page: Page): string {
  return decoder.decode(page.bytes);
}

/** Those of the rows from `from` up to `to` that the page has. */
export function rowsOf(page: Page, from: number, to: number): Row[] {
  const text = textOf(page);
  const rows: Row[] = [];
  let { line } = page.start;
  let mark = 0;
  const markOffset = (at: number) => (at < page.marks.length ? (page.marks[at] ?? 0) >> 8 : text.length);
  const styleAt = (offset: number): Style => {
    while (markOffset(mark + 3) <= offset) mark += 3;
    const [packed = 0, foreground = 0, background = 0] = page.marks.subarray(mark, mark + 3);
    return { flags: packed & 0xff, foreground, background };
  };

  for (let index = page.start.row, start = 0; index < Math.min(to, page.end.row); index++) {
    const [lead, end] = [text[start], endOfRow(text, start)];
    if (lead === LEADS.line) line++;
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
      const kind = lead === LEADS.notice ? "notice" : stream;
      rows.push({ index, kind, line: lead === LEADS.line ? line : undefined, spans });
    }
    start = end;
  }
  return rows;
}

/** The index of the row that holds an offset of the page. */
export function rowAt(page: Page, offset: number): number {
  const text = textOf(page);
  let row = page.start.row;
  for (let end = endOfRow(text, 0); end <= offset - page.start.offset && end < text.length; end = endOfRow(text, end))
    row++;
  return row;
}

function endOfRow(text: string, start: number): number {
  let end = start + 1;
  // The three leads are neighbours in ASCII.
  while (end < text.length && (text.charCodeAt(end) < 10 || text.charCodeAt(end) > 12)) end++;
  return end;
}
