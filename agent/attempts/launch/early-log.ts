import { appendFileSync, existsSync, readFileSync, truncateSync } from "node:fs";
import { decodeFrame, encodeFrame, measureFrame } from "../../supervisor/log/frames.js";
import { locateSegment } from "../../supervisor/log/segments.js";

const MAX_BYTES = 256 * 1024;

/** Writes to an attempt's stderr before the launch, so that users can follow slow preparation such as an image pull. */
export class EarlyLog {
  /** The log offset at which the supervisor continues. */
  length = 0;
  readonly #path: string;
  readonly #maxLength: number;
  #fileBytes = 0;

  /** Continues after whatever an earlier try has written. */
  constructor(key: string, logLimit: number) {
    this.#path = locateSegment(key, { stdout: 0, stderr: 0 });
    this.#maxLength = Math.min(MAX_BYTES, logLimit / 4);
    if (!existsSync(this.#path)) return;
    const bytes = readFileSync(this.#path);
    for (let next = decodeFrame(bytes); next; next = decodeFrame(bytes.subarray(this.#fileBytes))) {
      this.#fileBytes += next.size;
      this.length += measureFrame(next.frame);
    }
    truncateSync(this.#path, this.#fileBytes);
  }

  readonly writeLine = (line: string): void => {
    const data = Buffer.from(`muster: ${line}\n`);
    if (this.length + data.length > this.#maxLength) return;
    const frame = Buffer.concat(encodeFrame({ stream: "stderr", data, timeMs: Date.now() }));
    try {
      appendFileSync(this.#path, frame, { mode: 0o600 });
      this.#fileBytes += frame.length;
      this.length += data.length;
    } catch {
      // On a full disk the line is dropped. A partly written frame would corrupt the spool, so it is cut off.
      if (existsSync(this.#path)) truncateSync(this.#path, this.#fileBytes);
    }
  };
}
