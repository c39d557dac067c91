export type StreamName = "stdout" | "stderr";
export type Offsets = Record<StreamName, number>;

/** Bytes of one stream, and when they were read, in milliseconds since 1970. Earlier versions wrote no time. */
export interface DataFrame {
  stream: StreamName;
  data: Buffer;
  timeMs?: number;
}

/** A piece of a spool: some bytes, or the number of a stream's bytes that were dropped. */
export type SpoolFrame = DataFrame | { stream: StreamName; dropped: number };

// A frame is a byte of flags, a 48-bit count, perhaps a 48-bit time and, unless they were dropped, that many bytes.
const HEADER_BYTES = 7;
export const TIMED_HEADER_BYTES = 13;
const STDERR = 1;
const DROPPED = 2;
const TIMED = 4;

/** Returns the frames that stand for this many missing bytes of each stream. */
export function buildGapFrames(missing: Offsets): SpoolFrame[] {
  return (["stdout", "stderr"] as const).flatMap((stream) =>
    missing[stream] > 0 ? { stream, dropped: missing[stream] } : [],
  );
}

/**
 * Formats Muster's own lines for a job's stderr. They start with a line break, since the job may be in the middle of a
 * line.
 */
export function formatNotes(texts: string[]): Buffer {
  return Buffer.from(`\n${texts.map((text) => `[muster: ${text}]\n`).join("")}`);
}

export function measureFrame(frame: SpoolFrame): number {
  return "data" in frame ? frame.data.length : frame.dropped;
}

export function encodeFrame(frame: SpoolFrame): Buffer[] {
  const timeMs = "data" in frame ? frame.timeMs : undefined;
  const header = Buffer.allocUnsafe(timeMs ? TIMED_HEADER_BYTES : HEADER_BYTES);
  header[0] = (frame.stream === "stderr" ? STDERR : 0) | ("data" in frame ? 0 : DROPPED) | (timeMs ? TIMED : 0);
  if (timeMs) header.writeUIntBE(timeMs, HEADER_BYTES, 6);
  header.writeUIntBE(measureFrame(frame), 1, 6);
  return "data" in frame ? [header, frame.data] : [header];
}

/** Returns the frame at the start of the bytes, with its size, or undefined if it is not all there. */
export function decodeFrame(bytes: Buffer): { frame: SpoolFrame; size: number } | undefined {
  if (bytes.length < HEADER_BYTES) return undefined;
  const flags = bytes.readUInt8(0);
  const stream = flags & STDERR ? "stderr" : "stdout";
  const count = bytes.readUIntBE(1, 6);
  // A power cut can leave zeros where the end of a file should be.
  if (count === 0 || flags > (STDERR | TIMED)) return undefined;
  if (flags & DROPPED) return { frame: { stream, dropped: count }, size: HEADER_BYTES };
  const start = flags & TIMED ? TIMED_HEADER_BYTES : HEADER_BYTES;
  const size = start + count;
  if (bytes.length < size) return undefined;
  const timeMs = flags & TIMED ? bytes.readUIntBE(HEADER_BYTES, 6) : undefined;
  return { frame: { stream, data: bytes.subarray(start, size), timeMs }, size };
}
