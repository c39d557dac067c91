import { LIMITS } from "../../../../model/limits.js";
import { refusal } from "../../../../model/refusal.js";
import { printable, truncate } from "../../../../model/text.js";
import { formatSize, MiB } from "../../../../model/units.js";
import type { User } from "../../../base/access/callers.js";
import { storeSealedInput } from "../../../base/blobs/upload.js";
import type { StorageContext } from "../../../base/storage/context.js";
import { mapInSlices } from "../../../platform/pacing/slices.js";
import { type ArchiveFilter, packCommit } from "./archive.js";
import { askGit, runGit } from "./local-git.js";
import type { Mirror } from "./mirror.js";
import { MissingCommitError } from "./remote-git.js";

export interface RepoFile {
  /** From the repository's root, with no slash in front. */
  path: string;
  /** A link's content is its target. A submodule has none, and is an empty folder in a job. */
  type: "file" | "link" | "submodule";
  /** Files with the same content have the same hash. */
  hash: string;
  size: number;
}

export interface CommitFacts {
  subject: string;
  author: string;
  authorEmail: string;
  parents: string[];
}

const TYPES: Record<string, RepoFile["type"]> = { 120000: "link", 160000: "submodule" };
const MAX_READ_BYTES = 64 * MiB;
const MAX_TEXT_LENGTH = 200;

/** A repository's files at one commit, which the mirror has. Nothing is ever checked out on the server. */
export class Snapshot {
  #files: Promise<Map<string, RepoFile>> | undefined;

  constructor(
    private readonly mirror: Mirror,
    readonly commit: string,
  ) {}

  /** By path. Folders are not listed. */
  listFiles(): Promise<Map<string, RepoFile>> {
    this.#files ??= this.#readTree();
    return this.#files;
  }

  /** Reads any number of files with one run of git, and returns their contents in order. */
  async readFiles(files: RepoFile[]): Promise<Buffer[]> {
    if (files.reduce((sum, { size }) => sum + size, 0) > MAX_READ_BYTES)
      throw refusal("invalid", `the files to read are larger than the limit of ${formatSize(MAX_READ_BYTES)}`);
    const hashes = files.flatMap(({ type, hash }) => (type === "submodule" ? [] : `${hash}\n`));
    if (hashes.length === 0) return files.map(() => Buffer.alloc(0));
    const output = await runGit(this.mirror.folder, ["cat-file", "--batch=-"], hashes.join(""));
    let position = 0;
    return files.map(({ type, size }) => {
      if (type === "submodule") return Buffer.alloc(0);
      if (output.toString("latin1", position, position + 2) !== "-\n")
        throw new Error("the server's copy of the repository lacks a file");
      position += size + 3;
      return output.subarray(position - size - 1, position - 1);
    });
  }

  /**
   * Lists the files that differ from those of another commit. A rename counts under both names. Returns undefined if
   * the forge no longer has that commit, as after a forced push, and anything may then have changed.
   */
  async listChangesSince(earlier: string): Promise<string[] | undefined> {
    try {
      await this.mirror.fetch([{ ref: "an earlier commit", commit: earlier }]);
    } catch (error) {
      if (error instanceof MissingCommitError) return undefined;
      throw error;
    }
    return this.#diff(earlier);
  }

  /** Lists the files that a merge into `base` would bring in. Returns undefined if the two share no history. */
  async listChangesAgainst(base: string): Promise<string[] | undefined> {
    const ancestor = await askGit(this.mirror.folder, ["merge-base", base, this.commit]);
    return ancestor && this.#diff(ancestor.toString().trim());
  }

  async describeCommit(commit = this.commit): Promise<CommitFacts> {
    const format = "--format=%s%x00%an%x00%ae%x00%P";
    const output = await runGit(this.mirror.folder, ["log", "-1", "--no-mailmap", format, commit, "--"]);
    const [subject = "", author = "", authorEmail = "", parents = ""] = output.toString().trimEnd().split("\0");
    const clean = (text: string) => printable(truncate(text, MAX_TEXT_LENGTH));
    return {
      subject: clean(subject),
      author: clean(author),
      authorEmail: clean(authorEmail),
      parents: parents.split(" ").filter(Boolean),
    };
  }

  /**
   * Stores the files as an encrypted input of the pool, outside any transaction. `omittedLinks` are those that lead out
   * of the repository, which no agent would unpack.
   */
  async storeAsInput(context: StorageContext, user: User, pool: string, keep: ArchiveFilter = () => true) {
    const omittedLinks: string[] = [];
    const archive = packCommit(this.mirror.folder, this.commit, keep, (path) => omittedLinks.push(path));
    return { digest: await storeSealedInput(context, user, pool, archive), omittedLinks };
  }

  async #diff(earlier: string): Promise<string[]> {
    const args = ["diff-tree", "-r", "-z", "--name-only", "--no-renames", earlier, this.commit];
    return splitRecords(await runGit(this.mirror.folder, args));
  }

  async #readTree(): Promise<Map<string, RepoFile>> {
    const records = splitRecords(await runGit(this.mirror.folder, ["ls-tree", "-r", "-l", "-z", this.commit]));
    const entries = await mapInSlices(records, (record): [string, RepoFile] => {
      const tab = record.indexOf("\t");
      const [mode = "", , hash = "", size] = record.slice(0, tab).split(/ +/);
      const path = record.slice(tab + 1);
      return [path, { path, type: TYPES[mode] ?? "file", hash, size: Number(size) || 0 }];
    });
    return new Map(entries);
  }
}

function splitRecords(output: Buffer): string[] {
  const records = output
    .toString()
    .split("\0", LIMITS.archiveEntries + 2)
    .slice(0, -1);
  if (records.length <= LIMITS.archiveEntries) return records;
  throw refusal("invalid", `the commit has more than the limit of ${LIMITS.archiveEntries} files`);
}
