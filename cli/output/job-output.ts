import { formatSize } from "../../model/units.js";
import { type LogRecord, LogStream } from "../../proto/gen/muster/v1/log_pb.js";

/** Writes a job's bytes as they are, each to its own stream, and no faster than they are read. */
export async function writeRecords(records: LogRecord[]): Promise<void> {
  for (const { stream, content } of records) {
    const target = stream === LogStream.STDERR ? process.stderr : process.stdout;
    // The notice stands in the stream itself, so that no redirection can make the gap a silent one.
    const chunk = content.case === "dropped" ? gapNotice(Number(content.value)) : content.value;
    if (chunk && !target.write(chunk)) await new Promise((resolve) => target.once("drain", resolve));
  }
}

function gapNotice(bytes: number): string {
  return `\n[muster: ${bytes} bytes (${formatSize(bytes)}) dropped here, as the log passed --max-log-size]\n`;
}
