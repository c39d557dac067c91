import { isUtf8 } from "node:buffer";
import { createReadStream } from "node:fs";
import { codeOf, messageOf } from "../../model/errors.js";
import { formatSize } from "../../model/units.js";
import { UsageError } from "../failure.js";

export const STDIN = "-";

const LF = 0x0a;
const BYTE_ORDER_MARK = /^\ufeff/;
const UTF16_MARKS: Record<string, string> = { fffe: "utf-16le", feff: "utf-16be" };
const READ_FAILURES: Record<string, string> = { ENOENT: "there is no such file", EISDIR: "it is a folder" };

let isStdinTaken = false;

export function nameOf(file: string): string {
  return file === STDIN ? "stdin" : file;
}

export function mistakeAt(file: string, line: number, message: string): UsageError {
  return new UsageError(`${nameOf(file)}:${line}: ${message}`);
}

/** A whole file, with every line ending in LF. */
export async function readDocument(file: string, maxBytes: number): Promise<string> {
  let text = "";
  for await (const lines of readLines(file, maxBytes)) text += `${lines.join("\n")}\n`;
  return text;
}

/** A whole file without its byte order mark, and with its line ends as they are. */
export async function readExactText(file: string, maxBytes: number): Promise<string> {
  const chunks: Buffer[] = [];
  for await (const chunk of readAtMost(file, maxBytes)) chunks.push(chunk);
  const bytes = Buffer.concat(chunks);
  checkText(bytes, file, 1);
  return bytes.toString().replace(BYTE_ORDER_MARK, "");
}

/** The lines of a text file, many at a time, and the same whichever editor or system saved it. */
export async function* readLines(file: string, maxBytes: number): AsyncGenerator<string[]> {
  let count = 0;
  let pending: Buffer[] = [];
  const take = (lineEnd: RegExp) => {
    const bytes = Buffer.concat(pending);
    checkText(bytes, file, count + 1);
    const text = count === 0 ? bytes.toString().replace(BYTE_ORDER_MARK, "") : bytes.toString();
    const lines = text.replace(/\r$/, "").split(lineEnd);
    count += lines.length;
    return lines;
  };
  for await (const chunk of readAtMost(file, maxBytes)) {
    const end = chunk.lastIndexOf(LF);
    if (end >= 0) {
      pending.push(chunk.subarray(0, end));
      yield take(/\r?\n/);
      pending = [];
    }
    pending.push(chunk.subarray(end + 1));
  }
  // A bare CR ends a line only in a file that has no LF.
  if (pending.some((part) => part.length > 0)) yield take(count === 0 ? /\r/ : /\n/);
}

function checkText(bytes: Buffer, file: string, firstLine: number): void {
  if (isUtf8(bytes) && !bytes.includes(0)) return;
  for (const [index, line] of bytes.toString("latin1").split("\n").entries()) {
    const problem = line.includes("\0") ? "has a NUL byte" : !isUtf8(Buffer.from(line, "latin1")) && "is not UTF-8";
    if (problem) throw mistakeAt(file, firstLine + index, `this line ${problem}; save the file as UTF-8 text`);
  }
}

async function* readAtMost(file: string, maxBytes: number): AsyncGenerator<Buffer> {
  let size = 0;
  for await (const chunk of readAsUtf8(file)) {
    size += chunk.length;
    if (size > maxBytes)
      throw new UsageError(`${nameOf(file)} is larger than the limit of ${formatSize(maxBytes)}; split it`);
    yield chunk;
  }
}

/** Windows PowerShell's `>` writes UTF-16. */
async function* readAsUtf8(file: string): AsyncGenerator<Buffer> {
  if (file === STDIN && isStdinTaken) throw new UsageError("stdin can be read only once; put one of the two in a file");
  isStdinTaken ||= file === STDIN;
  let head: Buffer | undefined = Buffer.alloc(0);
  let decoder: InstanceType<typeof TextDecoder> | undefined;
  try {
    for await (let chunk of (file === STDIN ? process.stdin : createReadStream(file)) as AsyncIterable<Buffer>) {
      if (head) {
        chunk = head = Buffer.concat([head, chunk]);
        if (head.length < 2) continue;
        const encoding = UTF16_MARKS[head.toString("hex", 0, 2)];
        if (encoding) decoder = new TextDecoder(encoding, { fatal: true });
        head = undefined;
      }
      yield decoder ? Buffer.from(decoder.decode(chunk, { stream: true })) : chunk;
    }
    yield head ?? Buffer.from(decoder?.decode() ?? "");
  } catch (error) {
    throw new UsageError(`cannot read ${nameOf(file)}: ${READ_FAILURES[codeOf(error) ?? ""] ?? messageOf(error)}`);
  }
}
