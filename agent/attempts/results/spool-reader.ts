import { closeSync, existsSync, openSync, readSync, rmSync } from "node:fs";
import { create } from "@bufbuild/protobuf";
import { getErrorCode } from "../../../model/errors.js";
import { type LogRecord, LogRecordSchema, LogStream } from "../../../proto/gen/muster/v1/log_pb.js";
import type { EndRecord } from "../../supervisor/common/journal.js";
import {
  buildGapFrames,
  decodeFrame,
  measureFrame,
  type Offsets,
  type SpoolFrame,
} from "../../supervisor/log/frames.js";
import { listSegments, locateSegment, SEGMENT_BYTES } from "../../supervisor/log/segments.js";

export interface SpoolPage {
  /** How many bytes of both streams come before these records. */
  position: number;
  records: LogRecord[];
  /** The page is full, so more records may be ready to read. */
  full: boolean;
}

// A page costs the server about the same whatever its size. This has room for 15 reads of a pipe, and with the most
// records still makes a request of under 1 MiB, which is what proxies allow by default.
const PAGE_BYTES = 976 * 1024;
const PAGE_RECORDS = 4096;
// A record has one time, so this is how exact the time of a line is.
const MAX_RUN_MS = 100;
// A damaged spool must not make a record that the server refuses for ever.
const MAX_TIME_MS = Date.UTC(9999, 0);
const START: Readonly<Offsets> = { stdout: 0, stderr: 0 };

/** Neighbouring frames of one stream. They become one record, or a chatty job would cost a row for each line. */
interface Run {
  offset: number;
  frames: [SpoolFrame, ...SpoolFrame[]];
}

const scratch = Buffer.allocUnsafeSlow(PAGE_BYTES);

/** Reads a spool a page at a time, while the supervisor may still be writing it. */
export class SpoolReader {
  #segment: string | undefined;
  #fileOffset = 0;
  #offsets: Offsets = { ...START };
  /** The segments that have been read to their end. */
  #finished: { path: string; end: number }[] = [];

  constructor(private readonly key: string) {}

  get position(): number {
    return this.#offsets.stdout + this.#offsets.stderr;
  }

  /** Returns the next page that ends after position `from`. The reader starts over if it is already past `from`. */
  read(from: number): SpoolPage {
    if (from < this.position) [this.#segment, this.#offsets, this.#finished] = [undefined, { ...START }, []];
    for (;;) {
      const page = this.#segment === undefined ? this.#begin() : this.#next(this.#segment);
      if (this.position > from) return page;
      if (!page.full) return { position: this.position, records: [], full: false };
    }
  }

  /** Builds a record that appends `data` to stderr at the reader's position. The data is not written to the spool. */
  recordAfterEnd(data: Buffer): LogRecord {
    return toLogRecord(this.#offsets.stderr, [{ stream: "stderr", data, timeMs: Date.now() }]);
  }

  /** Removes the segments that the server has acknowledged. */
  discardUpTo(position: number): void {
    for (let oldest = this.#finished[0]; oldest && oldest.end <= position; oldest = this.#finished[0]) {
      rmSync(oldest.path, { force: true });
      this.#finished.shift();
    }
  }

  /**
   * Starts at the oldest segment, and reports removed segments as a gap. The server ignores the gap, unless it was
   * restored from a backup that lacks those bytes.
   */
  #begin(): SpoolPage {
    const [start = START] = existsSync(locateSegment(this.key, START)) ? [] : listSegments(this.key);
    this.#enter(start);
    return { position: 0, records: buildGapFrames(start).map((gap) => toLogRecord(0, [gap])), full: true };
  }

  /** Returns the segment's path. */
  #enter(start: Offsets): string {
    [this.#segment, this.#fileOffset, this.#offsets] = [locateSegment(this.key, start), 0, { ...start }];
    return this.#segment;
  }

  /** A page goes on through as many segments as it has room for. */
  #next(first: string): SpoolPage {
    const { position } = this;
    const runs: Run[] = [];
    for (let segment = first, room = scratch; ; segment = this.#enter(this.#offsets)) {
      const chunk = readChunk(segment, this.#fileOffset, room);
      const used = this.#takeFrames(chunk, runs);
      const isFinished = this.#fileOffset >= SEGMENT_BYTES && existsSync(locateSegment(this.key, this.#offsets));
      if (!isFinished) {
        const full = runs.length > 0 && (chunk.length === room.length || runs.length === PAGE_RECORDS);
        return { position, records: runs.map(({ offset, frames }) => toLogRecord(offset, frames)), full };
      }
      this.#finished.push({ path: segment, end: this.position });
      room = room.subarray(used);
    }
  }

  /** Adds the chunk's whole frames to the runs, moves past them, and returns their size. */
  #takeFrames(chunk: Buffer, runs: Run[]): number {
    let used = 0;
    for (let next = decodeFrame(chunk); next && runs.length < PAGE_RECORDS; next = decodeFrame(chunk.subarray(used))) {
      const { frame, size } = next;
      const run = runs.at(-1);
      if (run && continuesRun(run, frame)) run.frames.push(frame);
      else runs.push({ offset: this.#offsets[frame.stream], frames: [frame] });
      this.#offsets[frame.stream] += measureFrame(frame);
      used += size;
    }
    this.#fileOffset += used;
    return used;
  }
}

function continuesRun({ frames: [first] }: Run, frame: SpoolFrame): boolean {
  if (first.stream !== frame.stream || !("data" in first) || !("data" in frame)) return false;
  return Math.abs((frame.timeMs ?? 0) - (first.timeMs ?? 0)) < MAX_RUN_MS;
}

/** A power cut, or a copy made in mid-write, can leave a spool shorter than its journal says. */
export function hasWholeLog(key: string, { logEnd = 0 }: EndRecord): boolean {
  const reader = new SpoolReader(key);
  reader.read(logEnd);
  return reader.position >= logEnd;
}

/** Returns the part of `room` that it has filled. */
function readChunk(path: string, offset: number, room: Buffer): Buffer {
  let file: number;
  try {
    file = openSync(path, "r");
  } catch (error) {
    // A job with no output has no spool.
    if (getErrorCode(error) === "ENOENT") return Buffer.alloc(0);
    throw error;
  }
  try {
    return room.subarray(0, readSync(file, room, 0, room.length, offset));
  } finally {
    closeSync(file);
  }
}

function toLogRecord(offset: number, frames: [SpoolFrame, ...SpoolFrame[]]): LogRecord {
  const [first] = frames;
  return create(LogRecordSchema, {
    stream: first.stream === "stdout" ? LogStream.STDOUT : LogStream.STDERR,
    offset: BigInt(offset),
    timeMs: BigInt("data" in first ? Math.min(first.timeMs ?? 0, MAX_TIME_MS) : 0),
    content:
      "dropped" in first
        ? { case: "dropped", value: BigInt(first.dropped) }
        : { case: "data", value: Buffer.concat(frames.flatMap((frame) => ("data" in frame ? frame.data : []))) },
  });
}
