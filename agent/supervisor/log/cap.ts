import { buildGapFrames, type DataFrame, type Offsets, type SpoolFrame, type StreamName } from "./frames.js";

const MAX_TAIL_BYTES = 1024 * 1024;
// This bounds the memory that a tail of many tiny writes takes.
const MAX_TAIL_FRAMES = 20_000;

/**
 * Keeps a log within its limit. The head is passed on at once, the tail is held until the end, and the bytes between
 * them are only counted.
 */
export class LogCap {
  readonly #tailLimit: number;
  readonly #dropped: Offsets = { stdout: 0, stderr: 0 };
  readonly #tail: DataFrame[] = [];
  #tailBytes = 0;
  #headRoom: number;

  constructor(limit: number) {
    this.#tailLimit = Math.min(Math.floor(limit / 2), MAX_TAIL_BYTES);
    this.#headRoom = limit - this.#tailLimit;
  }

  /** Returns what is to be spooled now. */
  take(stream: StreamName, data: Buffer, timeMs?: number): SpoolFrame[] {
    const head = data.subarray(0, this.#headRoom);
    this.#headRoom -= head.length;
    if (head.length < data.length) this.#addToTail({ stream, data: data.subarray(head.length), timeMs });
    return head.length > 0 ? [{ stream, data: head, timeMs }] : [];
  }

  /** Returns what is to be spooled last. */
  end(): SpoolFrame[] {
    return [...buildGapFrames(this.#dropped), ...this.#tail];
  }

  #addToTail(frame: DataFrame): void {
    this.#tail.push(frame);
    this.#tailBytes += frame.data.length;
    for (let oldest = this.#tail[0]; oldest; oldest = this.#tail[0]) {
      const excess = this.#tail.length > MAX_TAIL_FRAMES ? oldest.data.length : this.#tailBytes - this.#tailLimit;
      if (excess <= 0) return;
      const cut = Math.min(excess, oldest.data.length);
      this.#dropped[oldest.stream] += cut;
      this.#tailBytes -= cut;
      oldest.data = oldest.data.subarray(cut);
      if (oldest.data.length === 0) this.#tail.shift();
    }
  }
}
