import { closeSync, existsSync, openSync, statfsSync, writeSync } from "node:fs";
import { dirname } from "node:path";
import type { Readable } from "node:stream";
import { LogCap } from "./cap.js";
import { encodeFrame, formatNotes, measureFrame, type Offsets, type SpoolFrame, type StreamName } from "./frames.js";
import type { Mask } from "./mask.js";
import { locateSegment, SEGMENT_BYTES } from "./segments.js";

export interface SpoolEvents {
  onGrowth(): void;
  /** Resolves with whether a write that failed is worth another try. */
  onFailure(error: unknown): Promise<boolean>;
}

// This is more than the two output pipes can hold.
const BACKLOG_BYTES = 3 * 1024 * 1024;
const MIN_FREE_BYTES = 48 * 1024 * 1024;

/** Writes an attempt's output to disk. While the disk is full the job is made to wait, so no byte is lost. */
export class Spool {
  readonly #cap: LogCap;
  readonly #sources = new Map<Readable, StreamName>();
  #unwritten = Buffer.alloc(0);
  #blocked: Promise<void> | undefined;
  #maxBacklog = 0;
  #failure: unknown;
  /**
   * Writing has failed for good. Output is still counted, so that the agent sees that the spool stops short of its end.
   */
  #hasGivenUp = false;
  #file: number | undefined;
  readonly #offsets: Offsets = { stdout: 0, stderr: 0 };
  #segment = { start: { ...this.#offsets }, bytes: 0 };
  /** The paths of the two segments before the current one, oldest first. */
  #previousSegments: string[] = [];

  constructor(
    private readonly key: string,
    limit: number,
    private readonly events: SpoolEvents,
    private readonly mask?: Mask,
  ) {
    this.#cap = new LogCap(limit);
  }

  get isPausingSources(): boolean {
    return this.#blocked !== undefined && this.#unwritten.length > this.#maxBacklog;
  }

  /** Continues after this many bytes of stderr, which the agent has already put in the first segment. */
  startAt(stderr: number): void {
    this.#offsets.stderr = stderr;
  }

  /** Lets some more output wait in memory while the disk is full, before the sources are paused. */
  allowBacklog(): void {
    this.#maxBacklog = this.#unwritten.length + BACKLOG_BYTES;
    for (const source of this.#sources.keys()) source.resume();
  }

  note(text: string): void {
    this.writeStderr(formatNotes([text]).toString());
  }

  /** Adds Muster's own words to stderr. */
  writeStderr(text: string): void {
    this.#write("stderr", Buffer.from(this.mask?.maskText(text) ?? text));
  }

  /**
   * Resolves when the source has closed. Each source is masked separately, since a hook can print between the two
   * halves of a secret.
   */
  async capture(stream: StreamName, source: Readable): Promise<void> {
    this.#sources.set(source, stream);
    source.on("error", () => {});
    source.on("data", (data: Buffer) => {
      this.#write(stream, this.mask?.maskChunk(source, data) ?? data);
      if (this.isPausingSources) source.pause();
    });
    await new Promise((resolve) => source.once("close", resolve));
    this.#finishSource(source);
  }

  /** Resolves with the position at the end, once everything is in the file. */
  async close(): Promise<number> {
    for (const source of this.#sources.keys()) this.#finishSource(source);
    this.#append(this.#cap.end());
    await this.#blocked;
    this.#closeFile();
    return this.#offsets.stdout + this.#offsets.stderr;
  }

  #finishSource(source: Readable): void {
    const stream = this.#sources.get(source);
    this.#sources.delete(source);
    if (stream && this.mask) this.#write(stream, this.mask.end(source));
  }

  #write(stream: StreamName, data: Buffer): void {
    this.#append(this.#cap.take(stream, data, Date.now()));
  }

  #append(frames: SpoolFrame[]): void {
    if (frames.length === 0) return;
    if (!this.#blocked && !this.#hasGivenUp && this.#segment.bytes >= SEGMENT_BYTES) {
      this.#closeFile();
      this.#previousSegments = [...this.#previousSegments.slice(-1), locateSegment(this.key, this.#segment.start)];
      this.#segment = { start: { ...this.#offsets }, bytes: 0 };
    }
    for (const frame of frames) this.#offsets[frame.stream] += measureFrame(frame);
    if (this.#hasGivenUp) return;
    const encoded = frames.flatMap(encodeFrame);
    for (const { length } of encoded) this.#segment.bytes += length;
    this.#unwritten = Buffer.concat([this.#unwritten, ...encoded]);
    if (this.#blocked) return;
    const isWritten = this.#flush();
    if (!isWritten) this.#blocked = this.#waitForRoom();
  }

  /** Returns whether everything was written. */
  #flush(): boolean {
    try {
      if (this.#file === undefined) this.#requireRoom();
      this.#file ??= openSync(locateSegment(this.key, this.#segment.start), "a", 0o600);
      while (this.#unwritten.length > 0)
        this.#unwritten = this.#unwritten.subarray(writeSync(this.#file, this.#unwritten));
    } catch (error) {
      this.#failure = error;
      return false;
    }
    this.events.onGrowth();
    return true;
  }

  /**
   * Throws if unsent segments are piling up on a disk that is nearly full. They must not fill it, since it may be the
   * server's disk too.
   */
  #requireRoom(): void {
    const [older, previous] = this.#previousSegments;
    if (!older || !previous || !existsSync(older)) return;
    const { bavail, bsize } = statfsSync(dirname(older));
    if (bavail * bsize < MIN_FREE_BYTES) throw Object.assign(new Error("the disk is nearly full"), { code: "ENOSPC" });
  }

  #closeFile(): void {
    if (this.#file !== undefined) closeSync(this.#file);
    this.#file = undefined;
  }

  async #waitForRoom(): Promise<void> {
    for (let isDone = false; !isDone; ) {
      const isWorthRetrying = await this.events.onFailure(this.#failure);
      this.#hasGivenUp = !isWorthRetrying;
      isDone = isWorthRetrying ? this.#flush() : true;
    }
    this.#blocked = undefined;
    for (const source of this.#sources.keys()) source.resume();
  }
}
