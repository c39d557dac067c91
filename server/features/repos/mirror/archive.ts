import { pipeline, Readable } from "node:stream";
import { createGzip } from "node:zlib";
import { execa } from "execa";
import { LIMITS } from "../../../../model/limits.js";
import { staysInside } from "../../../../model/paths.js";
import { refusal } from "../../../../model/refusal.js";
import { DamagedArchiveError, END, encodeEntry, getPadding, TarReader } from "../../../../model/tar-format.js";
import { formatSize, KiB } from "../../../../model/units.js";
import { Pacer } from "../../../platform/pacing/slices.js";
import { buildLocalOptions } from "./local-git.js";

/** Gets the path of each file, link and folder. Leaving out a folder does not leave out what is in it. */
export type ArchiveFilter = (path: string) => boolean;

type OnOmittedLink = (path: string) => void;

const PIECE_BYTES = 256 * KiB;

/** Yields a gzipped tar archive, whose bytes depend only on the commit and the filter. */
export function packCommit(folder: string, commit: string, keep: ArchiveFilter, onOmitted: OnOmittedLink) {
  const tar = Readable.from(joinPieces(copyEntries(folder, commit, keep, onOmitted)));
  // A failure anywhere in a pipeline is thrown to whoever reads its last stream.
  return pipeline(tar, createGzip({ level: 3, chunkSize: PIECE_BYTES }), () => {});
}

async function* copyEntries(folder: string, commit: string, keep: ArchiveFilter, onOmitted: OnOmittedLink) {
  const args = ["-c", "tar.umask=022", "archive", "--format=tar", commit];
  const git = execa("git", args, { ...buildLocalOptions(folder), stdin: "ignore", stderr: "ignore", buffer: false });
  const reader = new TarReader(git.stdout[Symbol.asyncIterator]());
  const pacer = new Pacer();
  const total = { entries: 0, bytes: 0 };
  try {
    for (let entry = await reader.next(); entry; entry = await reader.next()) {
      await pacer.yieldIfDue();
      total.entries++;
      total.bytes += entry.size;
      if (total.entries > LIMITS.archiveEntries || total.bytes > LIMITS.archiveBytes) throw tooLargeError();
      const path = Buffer.from(entry.path, "latin1").toString().replace(/\/$/, "");
      const isWanted = keep(path);
      const leadsOut = entry.type === "SymbolicLink" && !staysInside(entry.path, entry.target);
      if (isWanted && leadsOut) onOmitted(path);
      const isKept = isWanted && !leadsOut;
      if (isKept) yield encodeEntry(entry);
      for await (const piece of reader.content(entry.size)) if (isKept) yield piece;
      if (isKept) yield getPadding(entry.size);
    }
    yield END;
  } catch (error) {
    throw error instanceof DamagedArchiveError ? new Error(`git cannot read the files of commit ${commit}`) : error;
  } finally {
    git.stdout.destroy();
    git.kill();
    await git;
  }
}

/** Each write to zlib is a trip to another thread, which for a small file costs more than compressing it. */
async function* joinPieces(pieces: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let held: Buffer[] = [];
  let size = 0;
  for await (const piece of pieces) {
    held.push(piece);
    size += piece.length;
    if (size < PIECE_BYTES) continue;
    yield Buffer.concat(held);
    held = [];
    size = 0;
  }
  yield Buffer.concat(held);
}

function tooLargeError(): Error {
  const limit = `${LIMITS.archiveEntries} files or ${formatSize(LIMITS.archiveBytes)}`;
  return refusal("invalid", `the commit has more than the limit of ${limit}`);
}
