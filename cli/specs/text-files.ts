import { isUtf8 } from "node:buffer";
import { createReadStream } from "node:fs";
import { getErrorCode, getErrorMessage } from "../../model/errors.js";
import { formatSize } from "../../model/units.js";
import { UsageError } from "../terminal/failure.js";

export const STDIN = "-";

const READ_FAILURES: Record<string, string> = { ENOENT: "there is no such file", EISDIR: "it is a folder" };

let hasReadStdin = false;

export function isStdinTaken(): boolean {
  return hasReadStdin;
}

export function getDisplayName(file: string): string {
  return file === STDIN ? "stdin" : file;
}

export function createFileError(file: string, line: number, message: string): UsageError {
  return new UsageError(`${getDisplayName(file)}:${line}: ${message}`);
}

/** Reads a whole file, and ends every line in LF. A bare CR ends a line only in a file that has no LF. */
export async function readDocument(file: string, maxBytes: number): Promise<string> {
  const exact = await readExactText(file, maxBytes);
  const text = exact.replaceAll(exact.includes("\n") ? "\r\n" : "\r", "\n");
  return text === "" || text.endsWith("\n") ? text : `${text}\n`;
}

/** Reads a whole file without its byte order mark, and leaves its line endings as they are. */
export async function readExactText(file: string, maxBytes: number): Promise<string> {
  const bytes = await readBytes(file, maxBytes);
  // Loaded on demand, since most commands read no file.
  const { legacyHookDecode } = await import("@exodus/bytes/encoding-lite.js");
  const text = legacyHookDecode(bytes);
  // The decoder leaves U+FFFD where bytes were not text, and valid UTF-8 may hold that character too.
  const at = text.search(isUtf8(bytes) ? /\0/ : /[\0\ufffd]/);
  if (at < 0) return text;
  const problem = text[at] === "\0" ? "has a NUL byte" : "is not UTF-8";
  throw createFileError(file, findLineNumber(text, at), `this line ${problem}; save the file as UTF-8 text`);
}

export function findLineNumber(text: string, offset: number): number {
  let line = 1;
  for (let end = text.indexOf("\n"); end >= 0 && end < offset; end = text.indexOf("\n", end + 1)) line++;
  return line;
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
