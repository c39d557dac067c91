import { type Duration, durationMs } from "@bufbuild/protobuf/wkt";
import type { Client } from "@connectrpc/connect";
import { isRetryable } from "../model/refusal.js";
import { hasEnded } from "../model/states.js";
import { pause } from "../model/waiting.js";
import type { Job } from "../proto/gen/muster/v1/job_pb.js";
import type { JobService, ReadLogsResponse, WatchBatchResponse } from "../proto/gen/muster/v1/job_service_pb.js";
import { withIdleTimeout } from "./connection/idle-timeout.js";
import { backoffMs, type RetryOptions, unreachableError } from "./connection/retry.js";

export interface JobStreamSource extends RetryOptions {
  jobs: Client<typeof JobService>;
  url: string;
}

export interface WatchOptions {
  signal?: AbortSignal;
  /** How long to try for a first answer. Once the server has answered, any outage is waited out. */
  retryForMs?: number;
}

export interface LogOptions extends WatchOptions {
  /** Defaults to the latest. */
  attempt?: number;
  /** Where to start in that attempt: the position of an earlier response. */
  position?: bigint;
  /** In place of a position: start this many lines before the end of what that attempt has written so far. */
  tail?: number;
  /** Wait for more output. */
  follow?: boolean;
  /** Go on through later attempts. */
  laterAttempts?: boolean;
}

const FIRST_ANSWER_MS = 30_000;
const MAX_IDLE_MS = 120_000;

/** Reads a job's log. Each byte comes once, in order, however often the connection breaks. */
export async function* readLogs(
  source: JobStreamSource,
  id: string,
  options: LogOptions,
): AsyncGenerator<ReadLogsResponse> {
  const { follow, laterAttempts } = options;
  let cursor = { attempt: options.attempt ?? 0, position: options.position ?? 0n, tail: options.tail };
  const open = (signal: AbortSignal) => source.jobs.readLogs({ id, follow, laterAttempts, ...cursor }, { signal });
  for await (const message of streamWithReconnect(source, open, options)) {
    cursor = { attempt: message.attempt, position: message.position, tail: undefined };
    yield message;
    if (message.done) return;
  }
}

export async function* watchJob(source: JobStreamSource, id: string, options: WatchOptions): AsyncGenerator<Job> {
  for await (const { job } of streamWithReconnect(
    source,
    (signal) => source.jobs.watchJob({ id }, { signal }),
    options,
  )) {
    if (!job) continue;
    yield job;
    if (hasEnded(job)) return;
  }
}

/** Watches a batch. Each member's result comes once, however often the connection breaks. */
export async function* watchBatch(
  source: JobStreamSource,
  id: string,
  options: WatchOptions,
): AsyncGenerator<WatchBatchResponse> {
  let position = 0;
  const open = (signal: AbortSignal) => source.jobs.watchBatch({ id, position }, { signal });
  for await (const message of streamWithReconnect(source, open, options)) {
    position = message.position;
    yield message;
    if (message.done) return;
  }
}

/** Opens the stream again whenever it breaks, ends or falls silent, until the reader leaves or the server refuses. */
async function* streamWithReconnect<T extends { keepalive?: Duration }>(
  source: JobStreamSource,
  open: (signal: AbortSignal) => AsyncIterable<T>,
  { signal, retryForMs = source.retryForMs }: WatchOptions,
): AsyncGenerator<T> {
  let giveUpAt = performance.now() + retryForMs;
  let idleMs = FIRST_ANSWER_MS;
  for (let tries = 0; ; tries++) {
    // On a slow link a large message can take longer than the limit, so each try that brought nothing waits longer.
    const limitMs = () => Math.min(idleMs * (1 + tries / 2), MAX_IDLE_MS);
    try {
      for await (const message of withIdleTimeout(open, limitMs, signal)) {
        tries = 0;
        giveUpAt = Number.POSITIVE_INFINITY;
        if (message.keepalive) idleMs = 2 * durationMs(message.keepalive) + 1000;
        yield message;
      }
    } catch (error) {
      if (signal?.aborted || !isRetryable(error)) throw error;
      if (performance.now() >= giveUpAt) throw unreachableError(error, source.url);
      source.onRetry?.(error, false);
    }
    await pause(backoffMs(tries), signal);
  }
}
