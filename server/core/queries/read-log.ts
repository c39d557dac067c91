import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { refusal } from "../../../model/refusal.js";
import { getMaxAttempts } from "../../../model/retries.js";
import { isFinal } from "../../../model/states.js";
import { counted } from "../../../model/units.js";
import type { ReadLogsRequest } from "../../../proto/gen/muster/v1/job_service_pb.js";
import type { User } from "../../base/access/callers.js";
import { createCipherSource } from "../../base/secrets/cipher.js";
import { retryIfMoved } from "../../base/storage/errors.js";
import { selectAttempt } from "../state/attempt-store.js";
import type { Context } from "../state/context.js";
import { findJob } from "../state/find-job.js";
import { expandLogRows, toLogRecord } from "../state/log-segments.js";
import { type LogRow, selectLogPage } from "../state/log-store.js";
import { describeJob } from "./describe-job.js";
import { KeepaliveGate } from "./keepalive-gate.js";
import { findTailStart } from "./log-tail.js";
import { getLogPosition } from "./splice-log.js";

// Output that arrives at another replica is found only by polling.
const POLL_MS = 250;

/** Streams a job's log. It reads at most one page ahead of the client, so a slow client holds up nothing. */
export async function* readLogs(context: Context, user: User, request: ReadLogsRequest, signal: AbortSignal) {
  const { db, notifier, settings } = context;
  const { id, follow, laterAttempts } = request;
  const gate = new KeepaliveGate(settings);
  const keepalive = durationFromMs(2 * gate.keepaliveMs);
  let number = await findFirstAttempt(context, user, request);
  let position = Number(request.position);
  let isRunning = false;
  let nextPage: Promise<LogRow[]> | undefined;
  const readPage = (attempt: number, after: number) => retryIfMoved(() => readLogPage(context, id, attempt, after));
  if (request.tail !== undefined) {
    if (position > 0) throw refusal("invalid", "give either a position or a number of lines to start from");
    const first = await selectAttempt(db, id, number);
    const readUnlessGone = (after: number) => {
      signal.throwIfAborted();
      return readPage(number, after);
    };
    position = await findTailStart(readUnlessGone, first ? getLogPosition(first) : 0, request.tail);
  }
  const pollMs = () =>
    Math.min(isRunning && !notifier.isOnlyReplica ? POLL_MS : Number.POSITIVE_INFINITY, gate.keepaliveMs);

  for await (const _ of notifier.watch([`job:${id}`, `log:${id}`], pollMs, signal)) {
    for (let more = true; more && !signal.aborted; ) {
      // The attempt is read before its records, so that if it has ended, the records that follow are complete.
      const attempt = await selectAttempt(db, id, number);
      isRunning = attempt?.state === "running";
      const end = attempt ? getLogPosition(attempt) : 0;
      const rows = position < end ? await (nextPage ?? readPage(number, position)) : [];
      if (position < end && !isContiguous(rows, position))
        throw refusal("not_found", `the log of job ${id} has passed retention`);
      const records = rows.map((row) => toLogRecord(row, position));
      position = rows.at(-1)?.endPosition ?? position;
      // The next page is fetched while this one is sent. The reader may leave before it comes.
      nextPage = position < end ? readPage(number, position) : undefined;
      nextPage?.catch(() => {});
      const row = await findJob(db, user, id);

      const caughtUp = attempt ? position >= end : row.attempt < number;
      const attemptOver = caughtUp && attempt !== undefined && attempt.state !== "running";
      const hasNext = laterAttempts && row.attempt > number;
      const nothingToCome = attempt ? attemptOver && (!laterAttempts || isFinal(row.state)) : isFinal(row.state);
      const done = caughtUp && !hasNext && (!follow || nothingToCome);
      const job = await describeJob(context, row);
      if (gate.shouldSend(job, records.length > 0 || done || (attemptOver && hasNext))) {
        const incomplete = attempt?.state === "lost" && !attempt.closed;
        yield { records, attempt: number, position: BigInt(position), job, done, keepalive, incomplete };
      }
      if (done) return;
      more = !caughtUp || hasNext;
      if (attemptOver && hasNext) {
        number++;
        position = 0;
      }
    }
  }
}

/** The key is read for each page, since a follower can outlast a rotation. */
async function readLogPage(context: Context, id: string, attempt: number, position: number): Promise<LogRow[]> {
  const { db, storage } = context;
  const stored = await selectLogPage(db, id, attempt, position);
  const rows = await expandLogRows(storage, createCipherSource(context, db), stored);
  // The position may be in the middle of a segment.
  return rows.filter(({ endPosition }) => endPosition > position);
}

async function findFirstAttempt(
  { db }: Context,
  user: User,
  { id, attempt, follow }: ReadLogsRequest,
): Promise<number> {
  const job = await findJob(db, user, id);
  const mayCome = follow && !isFinal(job.state) && attempt <= getMaxAttempts(job.retries);
  if (attempt > Math.max(job.attempt, 1) && !mayCome) {
    throw refusal(
      "not_found",
      `job ${id} has had ${counted(job.attempt, "attempt")}, so there is no attempt ${attempt}`,
    );
  }
  return attempt || Math.max(job.attempt, 1);
}

/** Retention deletes a log in parts, and a reader must not be handed what is left as if it were whole. */
function isContiguous(rows: LogRow[], position: number): boolean {
  return (
    rows.length > 0 &&
    rows.every((row, index) => row.endPosition - row.length <= (rows[index - 1]?.endPosition ?? position))
  );
}
