import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { create } from "@bufbuild/protobuf";
import { codeOf } from "../../model/errors.js";
import { type LogRecord, LogRecordSchema, LogStream } from "../../proto/gen/muster/v1/log_pb.js";
import { decodeFrame, type Frame, lengthOfFrame, type StreamName, spoolPath } from "../supervisor/frames.js";
import type { End } from "../supervisor/journal.js";

export interface Page {
  /** The bytes of both streams before the records. */
  position: number;
  records: LogRecord[];
  /** More may follow at once. */
  full: boolean;
}

const PAGE_BYTES = 768 * 1024;
const PAGE_RECORDS = 4096;

/** Reads a spool a page at a time, while the supervisor may still be writing it. */
export class SpoolReader {
  #fileOffset = 0;
  #offsets: Record<StreamName, number> = { stdout: 0, stderr: 0 };

  constructor(private readonly path: string) {}

  get position(): number {
    return this.#offsets.stdout + this.#offsets.stderr;
  }

  /** Returns the next page that goes past `from`, starting over if that is behind the reader. */
  read(from: number): Page {
    if (from < this.position) [this.#fileOffset, this.#offsets] = [0, { stdout: 0, stderr: 0 }];
    for (;;) {
      const page = this.#next();
      if (this.position > from) return page;
      if (!page.full) return { position: this.position, records: [], full: false };
    }
  }

  #next(): Page {
    const { position } = this;
    const chunk = this.#readChunk();
    // Neighbouring frames of one stream become one record, or a chatty job would cost a row a line.
    const runs: { offset: number; frames: [Frame, ...Frame[]] }[] = [];
    let used = 0;
    for (let next = decodeFrame(chunk); next && runs.length < PAGE_RECORDS; next = decodeFrame(chunk.subarray(used))) {
      const { frame, size } = next;
      const run = runs.at(-1);
      if (run?.frames[0].stream === frame.stream && "data" in run.frames[0] && "data" in frame) run.frames.push(frame);
      else runs.push({ offset: this.#offsets[frame.stream], frames: [frame] });
      this.#offsets[frame.stream] += lengthOfFrame(frame);
      used += size;
    }
    this.#fileOffset += used;
    const full = used > 0 && (chunk.length === PAGE_BYTES || runs.length === PAGE_RECORDS);
    return { position, records: runs.map(({ offset, frames }) => recordOf(offset, frames)), full };
  }

  #readChunk(): Buffer {
    let file: number;
    try {
      file = openSync(this.path, "r");
    } catch (error) {
      // A job with no output has no spool.
      if (codeOf(error) === "ENOENT") return Buffer.alloc(0);
      throw error;
    }
    try {
      const chunk = Buffer.allocUnsafe(Math.max(0, Math.min(PAGE_BYTES, fstatSync(file).size - this.#fileOffset)));
      return chunk.subarray(0, readSync(file, chunk, 0, chunk.length, this.#fileOffset));
    } finally {
      closeSync(file);
    }
  }
}

/** A power cut, or a copy made in mid-write, can leave a spool shorter than its journal says. */
export function hasWholeLog(key: string, { logEnd = 0 }: End): boolean {
  const reader = new SpoolReader(spoolPath(key));
  reader.read(logEnd);
  return reader.position >= logEnd;
}

function recordOf(offset: number, frames: [Frame, ...Frame[]]): LogRecord {
  const [first] = frames;
  return create(LogRecordSchema, {
    stream: first.stream === "stdout" ? LogStream.STDOUT : LogStream.STDERR,
    offset: BigInt(offset),
    content:
      "dropped" in first
        ? { case: "dropped", value: BigInt(first.dropped) }
        : { case: "data", value: Buffer.concat(frames.flatMap((frame) => ("data" in frame ? frame.data : []))) },
  });
}
