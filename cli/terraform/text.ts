import { createReadStream } from "node:fs";
import { causeOf } from "../../client/files/paths.js";
import { codeOf } from "../../model/errors.js";
import { LIMITS } from "../../model/limits.js";
import { formatSize } from "../../model/units.js";
import { UsageError } from "../failure.js";
import { nameOf, STDIN } from "../specs/lines.js";

const UTF16_MARKS: Record<string, string> = { fffe: "utf-16le", feff: "utf-16be" };

/** A file, a pipe or stdin, without its byte order mark. Unlike `readDocument`, it leaves the line ends as they are. */
export async function readExactText(file: string): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of (file === STDIN ? process.stdin : createReadStream(file)) as AsyncIterable<Buffer>) {
      size += chunk.length;
      if (size > LIMITS.stateBytes) throw new Error(`it is larger than the limit of ${formatSize(LIMITS.stateBytes)}`);
      chunks.push(chunk);
    }
    const bytes = Buffer.concat(chunks);
    return new TextDecoder(UTF16_MARKS[bytes.toString("hex", 0, 2)] ?? "utf-8", { fatal: true }).decode(bytes);
  } catch (error) {
    if (codeOf(error) === "ERR_ENCODING_INVALID_ENCODED_DATA")
      throw new UsageError(`${nameOf(file)} is not UTF-8 text; save it as that`);
    throw new UsageError(`cannot read ${nameOf(file)}: ${causeOf(error)}; check the path`);
  }
}
