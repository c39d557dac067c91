import { closeSync, openSync, writeSync } from "node:fs";
import type { Readable } from "node:stream";
import { pause } from "../../model/waiting.js";
import { Cap } from "./cap.js";
import { encodeFrame, type Frame, lengthOfFrame, type StreamName, spoolPath } from "./frames.js";

const DISK_RETRY_MS = 200;

/** Writes an attempt's output to disk. While the disk is full the job is made to wait, so no byte is lost. */
export class Spool {
  readonly #cap: Cap;
  readonly #sources = new Set<Readable>();
  #unwritten = Buffer.alloc(0);
  #blocked: Promise<void> | undefined;
  #file: number | undefined;
  #position = 0;

  constructor(
    private readonly key: string,
    limit: number,
    private readonly onGrowth: () => void,
  ) {
    this.#cap = new Cap(limit);
  }

  get isBlocked(): boolean {
    return this.#blocked !== undefined;
  }

  write(stream: StreamName, data: Buffer): void {
    this.#append(this.#cap.take(stream, data));
  }

  /** Resolves when the source has closed. */
  capture(stream: StreamName, source: Readable): Promise<void> {
    this.#sources.add(source);
    source.on("error", () => {});
    source.on("data", (data: Buffer) => {
      this.write(stream, data);
      if (this.#blocked) source.pause();
    });
    return new Promise((resolve) => source.once("close", resolve)).then(() => void this.#sources.delete(source));
  }

  /** Resolves with the position at the end, once everything is in the file. */
  async close(): Promise<number> {
    this.#append(this.#cap.end());
    await this.#blocked;
    if (this.#file !== undefined) closeSync(this.#file);
    return this.#position;
  }

  #append(frames: Frame[]): void {
    if (frames.length === 0) return;
    for (const frame of frames) this.#position += lengthOfFrame(frame);
    this.#unwritten = Buffer.concat([this.#unwritten, ...frames.flatMap(encodeFrame)]);
    if (!this.#blocked && !this.#flush()) this.#blocked = this.#waitForRoom();
  }

  #flush(): boolean {
    try {
      this.#file ??= openSync(spoolPath(this.key), "a", 0o600);
      while (this.#unwritten.length > 0)
        this.#unwritten = this.#unwritten.subarray(writeSync(this.#file, this.#unwritten));
    } catch {
      return false;
    }
    this.onGrowth();
    return true;
  }

  async #waitForRoom(): Promise<void> {
    do await pause(DISK_RETRY_MS);
    while (!this.#flush());
    this.#blocked = undefined;
    for (const source of this.#sources) source.resume();
  }
}
