import { posix } from "node:path";
import { UsageError } from "../../../model/errors.js";
import { JobFiles, type ReadingLimits } from "../../../model/options/files.js";
import { decodeText } from "../../../model/readers/text.js";
import { normalizeFolder, splitSubfolder } from "../../../model/subfolders.js";
import { quoted } from "../../../model/text.js";
import { formatSize, KiB, MiB } from "../../../model/units.js";
import type { RepoFile, Snapshot } from "../repos/mirror/snapshot.js";

/** The server reads these files between other users' calls, so they may be less work than the command line allows. */
export const TRIGGER_LIMITS: ReadingLimits = { fileBytes: 128 * KiB, expandedBytes: MiB, jobs: 500, members: 10_000 };
const MAX_FILES = 20;
const MAX_TOTAL_BYTES = MiB;

/** The files of one commit, relative to its job file. They come from git's objects, and never from the server's disk. */
export class CommitFiles extends JobFiles {
  override readonly limits = TRIGGER_LIMITS;
  /** Set once git has failed, which is no fault of the file's. */
  failure: unknown;
  readonly #read: RepoFile[] = [];

  constructor(
    private readonly snapshot: Pick<Snapshot, "readFiles">,
    private readonly tree: Map<string, RepoFile>,
    private readonly jobFile: string,
  ) {
    super();
  }

  /** Every job gets the whole commit, so an input is met already if that puts its files in the same place. */
  async resolveInput(given: string): Promise<string[]> {
    const { source, folder } = splitSubfolder(given);
    const path = normalizeFolder(this.locate(source));
    const place = this.tree.has(path) ? posix.join(folder ?? "", posix.basename(path)) : folder;
    if (normalizeFolder(place) === path) return [];
    throw new Error(
      `a trigger's jobs start in the repository's root, where ${quoted(given)} is at ${quoted(path || ".")}; make the root the input`,
    );
  }

  async readExactText(path: string, maxBytes: number): Promise<string> {
    const file = this.tree.get(path);
    if (!file) throw new UsageError(`this commit has no file ${quoted(path)}`);
    if (file.type !== "file") throw new UsageError(`${quoted(path)} is a ${file.type}; name a plain file`);
    if (file.size > maxBytes)
      throw new UsageError(`${quoted(path)} is larger than the limit of ${formatSize(maxBytes)}`);
    this.#read.push(file);
    if (this.#read.length > MAX_FILES || this.#read.reduce((sum, { size }) => sum + size, 0) > MAX_TOTAL_BYTES)
      throw new UsageError(`a trigger reads at most ${MAX_FILES} files, of ${formatSize(MAX_TOTAL_BYTES)} together`);
    const [bytes = Buffer.alloc(0)] = await this.snapshot.readFiles([file]).catch((error) => {
      this.failure = error;
      throw error;
    });
    return decodeText(path, bytes);
  }

  protected locate(given: string): string {
    const path = posix.join(posix.dirname(this.jobFile), given);
    if (posix.isAbsolute(given) || `${path}/`.startsWith("../"))
      throw new UsageError(`${quoted(given)} is outside the repository; give a path from the job file's folder`);
    return path;
  }
}
