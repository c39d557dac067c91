import { COLUMNS, type LogPage, type LogPosition, type PendingRow, ROW_PREFIXES, type RowPrefix } from "./page.js";
import { isSameStyle, type Style } from "./style.js";

/** A page is small enough to be decoded in every frame. */
const PAGE_UNITS = 32 * 1024;
/** A page may be a row short of full, and then take the open row of each stream. */
const CAPACITY = PAGE_UNITS + 2 * (1 + 2 * COLUMNS);

const utf16 = new TextDecoder("utf-16le");
const utf8 = new TextEncoder();

/** Packs rows into pages. */
export class PageWriter {
  private readonly units = new Uint16Array(CAPACITY);
  private readonly marks = new Int32Array(3 * CAPACITY);
  private readonly times = new Float64Array(2 * CAPACITY);
  private start: LogPosition = { row: 0, line: 0, offset: 0 };
  private filled = createFillState();

  get isFull(): boolean {
    return this.filled.units >= PAGE_UNITS;
  }

  /** If the other stream has come between the rows of a long line, what is left of it counts as a new line. */
  add(
    row: PendingRow,
    prefix: RowPrefix = row.continues && this.filled.last === row ? ROW_PREFIXES.continuation : ROW_PREFIXES.line,
  ): void {
    const { units, times, filled } = this;
    if (filled.times === 0 || row.timeMs !== times[filled.times - 1]) {
      times[filled.times++] = this.start.row + filled.rows;
      times[filled.times++] = row.timeMs;
    }
    filled.rows++;
    filled.last = row;
    if (prefix === ROW_PREFIXES.line) filled.lines++;
    // The prefix only needs to have the right stream, so it takes the first character's style. A colour that runs
    // through many lines is then marked once.
    this.restyle(row.length > 0 ? (row.styles[0] ?? row.plain) : row.plain);
    units[filled.units++] = prefix.charCodeAt(0);
    for (let column = 0; column < row.length; column++) {
      const code = row.codes[column] ?? 0;
      const style = row.styles[column] ?? row.plain;
      if (style !== filled.style) this.restyle(style);
      if (code > 0xffff) units[filled.units++] = 0xd7c0 + (code >> 10);
      units[filled.units++] = code > 0xffff ? 0xdc00 + (code & 0x3ff) : code;
    }
  }

  /** The page so far, as it would be with these rows added. */
  preview(open: PendingRow[]): LogPage {
    const before = { ...this.filled };
    for (const row of open) this.add(row);
    const { start, filled } = this;
    this.filled = before;
    return {
      start,
      end: { row: start.row + filled.rows, line: start.line + filled.lines, offset: start.offset + filled.units },
      bytes: utf8.encode(utf16.decode(this.units.subarray(0, filled.units))),
      marks: this.marks.slice(0, filled.marks),
      times: this.times.slice(0, filled.times),
    };
  }

  /** Returns the full page, and starts the next. */
  finishPage(): LogPage {
    const page = this.preview([]);
    this.start = page.end;
    this.filled = createFillState(this.filled.last);
    return page;
  }

  private restyle(style: Style): void {
    const { marks, filled } = this;
    if (!filled.style || !isSameStyle(style, filled.style)) {
      marks[filled.marks++] = (filled.units << 8) | style.flags;
      marks[filled.marks++] = style.foreground;
      marks[filled.marks++] = style.background;
    }
    filled.style = style;
  }
}

function createFillState(last?: PendingRow) {
  return { units: 0, marks: 0, times: 0, rows: 0, lines: 0, style: undefined as Style | undefined, last };
}
