import type { BrowserClient } from "../../client/browser.js";
import { getErrorMessage } from "../../model/errors.js";
import { KiB } from "../../model/units.js";
import { JobState } from "../../proto/gen/muster/v1/job_pb.js";
import type { LogRecord } from "../../proto/gen/muster/v1/log_pb.js";
import { Log } from "./log.js";
import { createYielder } from "./yielder.js";

const STEP_BYTES = 16 * KiB;

export type LogSource = Pick<BrowserClient, "logs" | "downloadUrl">;

/** Reads one attempt's output into a log. It can close its connection, and later resume from the same byte. */
export class LogFeed {
  readonly log = new Log();
  state: "connecting" | "open" | "reconnecting" | "done" | "failed" = "connecting";
  failure = "";
  /** The bytes read, dropped ones included. */
  position = 0n;
  /** The attempt's agent may still be sending output. */
  isRunning = false;
  isIncomplete = false;
  private connection?: AbortController;
  private reading = Promise.resolve();

  constructor(
    private readonly source: Pick<LogSource, "logs">,
    private readonly jobId: string,
    readonly attempt: number,
    private readonly onChange: () => void,
  ) {}

  resume(): void {
    if (this.connection || this.state === "done") return;
    this.connection = new AbortController();
    const { signal } = this.connection;
    // Waits for the previous reader, which may be in the middle of a message. Only a message's end is a position to
    // resume from.
    this.reading = this.reading.then(() => this.read(signal));
  }

  suspend(): void {
    this.connection?.abort();
    this.connection = undefined;
  }

  private async read(signal: AbortSignal): Promise<void> {
    if (signal.aborted || this.state === "done") return;
    if (this.state === "failed") this.setState("connecting");
    const { attempt, position } = this;
    const options = { attempt, position, follow: true, signal, onRetry: () => this.setState("reconnecting") };
    const yieldIfDue = createYielder();
    try {
      for await (const message of this.source.logs(this.jobId, options)) {
        for (const record of message.records) await this.addRecord(record, yieldIfDue);
        if (message.done) this.log.close();
        this.position = message.position;
        this.isIncomplete = message.incomplete;
        this.isRunning = message.job?.attempt === message.attempt && message.job.state === JobState.RUNNING;
        this.setState(message.done ? "done" : "open");
      }
    } catch (error) {
      if (signal.aborted) return;
      this.suspend();
      this.failure = getErrorMessage(error);
      this.setState("failed");
    }
  }

  private async addRecord({ stream, content, timeMs }: LogRecord, yieldIfDue: () => Promise<void>): Promise<void> {
    if (content.case === "dropped") this.log.skip(stream, Number(content.value));
    if (content.case !== "data") return;
    for (let at = 0; at < content.value.length; at += STEP_BYTES) {
      this.log.write(stream, content.value.subarray(at, at + STEP_BYTES), Number(timeMs));
      await yieldIfDue();
    }
  }

  private setState(state: LogFeed["state"]): void {
    this.state = state;
    this.onChange();
  }
}
