import { formatSize, MiB } from "../../model/units.js";
import { LogStream } from "../../proto/gen/muster/v1/log_pb.js";
import {
  type LogPage,
  type LogPosition,
  type LogViewRow,
  listPageRows,
  type PendingRow,
  ROW_PREFIXES,
  type RowPrefix,
} from "./page.js";
import { PageWriter } from "./page-writer.js";
import { PLAIN, STDERR } from "./style.js";
import { LineTerminal } from "./terminal.js";

/** This holds the largest log that a server keeps by default, with some room for colours. */
const MAX_BYTES = 320 * MiB;

/**
 * An attempt's output as rows. The streams are merged a whole row at a time, in the order in which the rows ended, and
 * those still open come last. So a progress bar on stderr stays at the bottom, and never lands in a line of stdout.
 */
export class Log {
  /** Rises with every change. */
  version = 0;
  /** The pages before this one have been dropped, to bound memory. */
  firstPage = 0;
  heldBytes = 0;
  /** The most columns that a finished row has had. */
  widest = 0;
  private readonly pages: LogPage[] = [];
  private readonly writer = new PageWriter();
  private readonly stdout = new LineTerminal(PLAIN, this.add.bind(this));
  private readonly stderr = new LineTerminal({ ...PLAIN, flags: STDERR }, this.add.bind(this));
  private preview?: LogPage;

  constructor(private readonly maxBytes = MAX_BYTES) {}

  write(stream: LogStream, bytes: Uint8Array, timeMs = 0): void {
    (stream === LogStream.STDERR ? this.stderr : this.stdout).write(bytes, timeMs);
    this.markChanged();
  }

  /** Adds a notice for bytes that the server did not keep. */
  skip(stream: LogStream, bytes: number): void {
    this.close();
    const name = stream === LogStream.STDERR ? "stderr" : "stdout";
    const text = `${formatSize(bytes)} of ${name} dropped here, as the log passed --max-log-size or the server's room`;
    const codes = Array.from(text, (character) => character.charCodeAt(0));
    const row = { codes, styles: [], length: codes.length, plain: PLAIN, continues: false, timeMs: 0 };
    this.add(row, ROW_PREFIXES.notice);
  }

  close(): void {
    this.stdout.close();
    this.stderr.close();
    this.markChanged();
  }

  get start(): LogPosition {
    return this.getPage(this.firstPage).start;
  }

  get end(): LogPosition {
    return this.getPage(this.lastPage).end;
  }

  /** The number of the only page that still changes. It may be empty. */
  get lastPage(): number {
    return this.firstPage + this.pages.length;
  }

  getPage(number: number): LogPage {
    const full = this.pages[number - this.firstPage];
    if (full) return full;
    this.preview ??= this.writer.preview([this.stdout, this.stderr].filter((open) => open.length > 0));
    return this.preview;
  }

  /** The number of the page that has a row, or else of the nearest. */
  findPageNumber(row: number): number {
    let [low, high] = [this.firstPage, this.lastPage];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.getPage(middle).end.row > row) high = middle;
      else low = middle + 1;
    }
    return low;
  }

  listRows(from: number, to: number): LogViewRow[] {
    const pages: LogPage[] = [];
    for (let number = this.findPageNumber(from); number <= this.findPageNumber(to - 1); number++)
      pages.push(this.getPage(number));
    return pages.flatMap((page) => listPageRows(page, from, to));
  }

  private add(row: PendingRow, prefix?: RowPrefix): void {
    this.writer.add(row, prefix);
    if (row.length > this.widest) this.widest = row.length;
    if (!this.writer.isFull) return;
    const page = this.writer.finishPage();
    this.pages.push(page);
    this.heldBytes += countPageBytes(page);
    for (; this.heldBytes > this.maxBytes; this.firstPage++)
      this.heldBytes -= countPageBytes(this.pages.shift() ?? page);
  }

  private markChanged(): void {
    this.version++;
    this.preview = undefined;
  }
}

function countPageBytes({ bytes, marks, times }: LogPage): number {
  return bytes.byteLength + marks.byteLength + times.byteLength;
}
