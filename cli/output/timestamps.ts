import type { LogRecord, LogStream } from "../../proto/gen/muster/v1/log_pb.js";

const NEWLINE = 10;
// Output from before agents recorded times has this, which keeps the lines in one column.
const NO_TIME = "-".padEnd(new Date(0).toISOString().length);

/** Puts in front of each line of one attempt the time at which its first byte was written. */
export class Timestamps {
  readonly #streamsInMidLine = new Set<LogStream>();

  add(records: LogRecord[]): LogRecord[] {
    return records.map((record) => this.#addTo(record));
  }

  #addTo(record: LogRecord): LogRecord {
    const { stream, content, timeMs } = record;
    if (content.case !== "data") {
      // The notice of a gap ends its line.
      this.#streamsInMidLine.delete(stream);
      return record;
    }
    const time = Buffer.from(`${timeMs > 0 ? new Date(Number(timeMs)).toISOString() : NO_TIME} `);
    const parts: Uint8Array[] = [];
    for (let rest = content.value; rest.length > 0; ) {
      const lineEnd = rest.indexOf(NEWLINE) + 1;
      if (!this.#streamsInMidLine.has(stream)) parts.push(time);
      if (lineEnd > 0) this.#streamsInMidLine.delete(stream);
      else this.#streamsInMidLine.add(stream);
      parts.push(rest.subarray(0, lineEnd || rest.length));
      rest = rest.subarray(lineEnd || rest.length);
    }
    return { ...record, content: { case: "data", value: Buffer.concat(parts) } };
  }
}
