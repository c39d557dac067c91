import { createReadStream } from "node:fs";
import { getErrorCode, getErrorMessage } from "../../model/errors.js";
import { decodeText, getDisplayName, normalizeLines, STDIN } from "../../model/readers/text.js";
import { formatSize } from "../../model/units.js";
import { UsageError } from "../terminal/failure.js";

const READ_FAILURES: Record<string, string> = { ENOENT: "there is no such file", EISDIR: "it is a folder" };

let hasReadStdin = false;

export function isStdinTaken(): boolean {
  return hasReadStdin;
}

/** Reads a whole file, and ends every line in LF. */
export async function readDocument(file: string, maxBytes: number): Promise<string> {
  return normalizeLines(await readExactText(file, maxBytes));
}

/** Reads a whole file without its byte order mark, and leaves its line endings as they are. */
export async function readExactText(file: string, maxBytes: number): Promise<string> {
  return decodeText(file, await readBytes(file, maxBytes));
}

/** Stops reading at the limit, since a pipe or a device may have no end. */
async function readBytes(file: string, maxBytes: number): Promise<Buffer> {
  if (file === STDIN && hasReadStdin) throw new UsageError("stdin can be read only once; put one of the two in a file");
  hasReadStdin ||= file === STDIN;
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of (file === STDIN ? process.stdin : createReadStream(file)) as AsyncIterable<Buffer>) {
      size += chunk.length;
      if (size > maxBytes) break;
      chunks.push(chunk);
    }
  } catch (error) {
    throw new UsageError(
      `cannot read ${getDisplayName(file)}: ${READ_FAILURES[getErrorCode(error) ?? ""] ?? getErrorMessage(error)}`,
    );
  }
  if (size > maxBytes)
    throw new UsageError(`${getDisplayName(file)} is larger than the limit of ${formatSize(maxBytes)}; split it`);
  return Buffer.concat(chunks);
}
