import { existsSync, readdirSync } from "node:fs";
import { JOURNALS_FOLDER } from "../common/journal.js";
import { type Offsets, TIMED_HEADER_BYTES } from "./frames.js";

/**
 * A spool is a series of files, called segments, so that what the server has acknowledged can be deleted while the job
 * runs. Otherwise a log that is larger than the free space would block its job for ever. Each segment is named after
 * the offsets at its start.
 */
export const SEGMENT_BYTES = 2 * 1024 * 1024;

export function locateSegment(key: string, { stdout, stderr }: Offsets): string {
  return `${JOURNALS_FOLDER}/${key}.spool${stdout + stderr > 0 ? `.${stdout}-${stderr}` : ""}`;
}

/**
 * Returns the offsets at which the segments on disk start, oldest first. A log whose `logEnd` is small has at most one,
 * which saves listing the folder.
 */
export function listSegments(key: string, logEnd = Number.POSITIVE_INFINITY): Offsets[] {
  if (logEnd * (TIMED_HEADER_BYTES + 1) < SEGMENT_BYTES) return logEnd > 0 ? [{ stdout: 0, stderr: 0 }] : [];
  const prefix = `${key}.spool`;
  const starts = (existsSync(JOURNALS_FOLDER) ? readdirSync(JOURNALS_FOLDER) : []).flatMap((name) => {
    const match = name.startsWith(prefix) && /^(?:\.(\d+)-(\d+))?$/.exec(name.slice(prefix.length));
    return match ? { stdout: Number(match[1] ?? 0), stderr: Number(match[2] ?? 0) } : [];
  });
  return starts.sort((a, b) => a.stdout + a.stderr - (b.stdout + b.stderr));
}
