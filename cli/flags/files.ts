import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { getErrorMessage } from "../../model/errors.js";
import { UsageError } from "../terminal/failure.js";

/** Reads a file, or stdin for 0, without the byte order mark and the surrounding white space that editors add. */
export async function readText(file: string | 0): Promise<string> {
  // Loaded on demand, since most commands read no file.
  const { legacyHookDecode } = await import("@exodus/bytes/encoding-lite.js");
  try {
    return legacyHookDecode(file === 0 ? await readStdin() : readFileSync(file)).trim();
  } catch (error) {
    throw new UsageError(`cannot read ${file || "stdin"}: ${getErrorMessage(error)}`);
  }
}

/** Loading some libraries makes a pipe non-blocking, and a plain read would then fail if its writer were slow. */
async function readStdin(): Promise<Buffer> {
  return Buffer.concat(await process.stdin.toArray());
}

/** Node would ignore a file that holds no certificate, and the error would then blame the server. */
export async function readCaCert(file: string): Promise<string> {
  const pem = await readText(file);
  try {
    new X509Certificate(pem);
    return pem;
  } catch {
    throw new UsageError(`${file} holds no PEM certificate; check --ca-cert`);
  }
}
