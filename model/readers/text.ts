// How the bytes of a file that a user wrote become text, wherever the file comes from.
import { UsageError } from "../errors.js";

export const STDIN = "-";

export function getDisplayName(file: string): string {
  return file === STDIN ? "stdin" : file;
}

export function createFileError(file: string, line: number, message: string): UsageError {
  return new UsageError(`${getDisplayName(file)}:${line}: ${message}`);
}

/** Drops a byte order mark, and leaves the line endings as they are. */
export async function decodeText(file: string, bytes: Uint8Array): Promise<string> {
  // Loaded on demand, since most commands read no file.
  const { legacyHookDecode } = await import("@exodus/bytes/encoding-lite.js");
  const text = legacyHookDecode(bytes);
  // The decoder leaves U+FFFD where bytes were not text, and valid UTF-8 may hold that character too.
  const at = text.search(text.includes("\ufffd") && !isUtf8(bytes) ? /[\0\ufffd]/ : /\0/);
  if (at < 0) return text;
  const problem = text[at] === "\0" ? "has a NUL byte" : "is not UTF-8";
  throw createFileError(file, findLineNumber(text, at), `this line ${problem}; save the file as UTF-8 text`);
}

/** Ends every line in LF. A bare CR ends a line only in a text that has no LF. */
export function normalizeLines(exact: string): string {
  const text = exact.replaceAll(exact.includes("\n") ? "\r\n" : "\r", "\n");
  return text === "" || text.endsWith("\n") ? text : `${text}\n`;
}

export function findLineNumber(text: string, offset: number): number {
  let line = 1;
  for (let end = text.indexOf("\n"); end >= 0 && end < offset; end = text.indexOf("\n", end + 1)) line++;
  return line;
}

function isUtf8(bytes: Uint8Array): boolean {
  try {
    new TextDecoder("utf-8", { fatal: true }).decode(bytes);
    return true;
  } catch {
    return false;
  }
}
