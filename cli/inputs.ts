import { textOf } from "../client/files/paths.js";
import type { JobClient } from "../client/job-client.js";
import { note } from "./failure.js";
import { showingTransfer } from "./output/transfer-line.js";

/** What would travel, by its path in the job's folder: files, links, and with a slash at the end, empty folders. */
export async function* listInputs(path: string): AsyncIterable<string> {
  const { findInputs } = await import("../client/files/inputs.js");
  let folder: string | undefined;
  for await (const entry of findInputs(path)) {
    if (folder && !entry.path.startsWith(folder)) yield textOf(folder);
    folder = entry.type === "Directory" ? `${entry.path}/` : undefined;
    if (!folder) yield textOf(entry.path);
  }
  if (folder) yield textOf(folder);
}

/** Returns each entry's digests. */
export async function uploadInputs(
  muster: JobClient,
  wanted: { pool: string; paths: string[] }[],
): Promise<string[][]> {
  const paths = new Set(wanted.flatMap((entry) => entry.paths));
  if (paths.size === 0) return wanted.map(() => []);
  for (const path of paths) {
    if (await isEmpty(path))
      note(`warning: input ${path} is empty, or all of it is ignored; see: muster run --dry-run`);
  }
  return showingTransfer((onProgress) => muster.uploadInputs(wanted, { onProgress }));
}

async function isEmpty(path: string): Promise<boolean> {
  for await (const _ of listInputs(path)) return false;
  return true;
}
