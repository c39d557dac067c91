import { closeSync, constants, lstatSync, openSync, readlinkSync, readSync } from "node:fs";
import type { TarEntry } from "../../model/tar-format.js";
import { quotePath, type RawPath } from "./paths.js";

/** Where an archive comes from, for when several are unpacked into one folder. */
export interface ArchiveOrigin {
  /** What error messages call it. */
  name: string;
  /** Advice for the user on keeping its files apart from those of another archive. */
  remedy: string;
  /** Whether its files are meant to replace the other's. */
  supersedes(other: ArchiveOrigin): boolean;
}

export const INPUT_REMEDY = "give one a folder of its own, with --input PATH:DIR";

const EXECUTABLE = 0o100;

/** Two archives have different files at one path. */
export class CollisionError extends Error {
  constructor(
    readonly path: RawPath,
    readonly first: ArchiveOrigin,
    second: ArchiveOrigin,
  ) {
    super(describeCollision(path, first.name, second.name, second.remedy));
  }
}

export function describeCollision(path: RawPath, first: string, second: string, remedy: string): string {
  return `${quotePath(path)} differs between ${first} and ${second}; ${remedy}`;
}

/**
 * Whether the file on disk is what an entry would put there. Times and umasks differ between machines, so they do not
 * count.
 */
export async function isSameOnDisk(
  place: Buffer,
  entry: TarEntry,
  content: () => AsyncIterable<Buffer>,
): Promise<boolean> {
  const stats = lstatSync(place);
  if (entry.type === "SymbolicLink") return stats.isSymbolicLink() && readlinkSync(place, "latin1") === entry.target;
  if (!stats.isFile() || stats.size !== entry.size || (stats.mode ^ entry.mode) & EXECUTABLE) return false;
  const fd = openSync(place, constants.O_RDONLY | constants.O_NOFOLLOW);
  try {
    for await (const piece of content()) {
      const present = Buffer.allocUnsafe(piece.length);
      if (readSync(fd, present) !== piece.length || !present.equals(piece)) return false;
    }
    return true;
  } finally {
    closeSync(fd);
  }
}
