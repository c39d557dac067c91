import { LogStream, type ReadLogsResponse } from "../../client/index.js";
import type { Log } from "./evidence.js";

/** Adds a message to what a reader has received. */
export function receive(log: Log, { attempt, records, incomplete }: ReadLogsResponse) {
  log[attempt] ??= { stdout: Buffer.alloc(0), stderr: Buffer.alloc(0), incomplete, misplaced: 0 };
  const reading = log[attempt];
  reading.incomplete = incomplete;
  for (const { stream, offset, content } of records) {
    const name = stream === LogStream.STDOUT ? "stdout" : "stderr";
    if (content.case !== "data" || Number(offset) !== reading[name].length) reading.misplaced++;
    if (content.case === "data") reading[name] = Buffer.concat([reading[name], content.value]);
  }
}
