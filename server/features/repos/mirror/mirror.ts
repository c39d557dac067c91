import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { LIMITS } from "../../../../model/limits.js";
import type { Disk } from "../../../platform/disk/disk.js";
import { removeMirror } from "./folders.js";
import { askGit, runGit } from "./local-git.js";
import {
  DamagedMirrorError,
  fetchCommits,
  findDefaultBranch,
  type GitRemote,
  listBranches,
  type WantedCommit,
} from "./remote-git.js";

// A checkout has the files that `git archive` would otherwise leave out or rewrite.
const ATTRIBUTES = "* -export-ignore -export-subst\n";

/** By folder, the end of the changes that are under way. */
const changes = new Map<string, Promise<unknown>>();

/** A bare copy of as much of a repository as has been needed, which is made again whenever it is missing or damaged. */
export class Mirror {
  constructor(
    readonly folder: string,
    private readonly remote: GitRemote,
    private readonly disk: Disk | undefined,
  ) {}

  listBranches(): Promise<Map<string, string>> {
    return listBranches(this.remote);
  }

  findDefaultBranch(): Promise<string | undefined> {
    return findDefaultBranch(this.remote);
  }

  /** Gets the commits, with their history, in one fetch. It asks nothing of the forge if it has them all. */
  async fetch(heads: WantedCommit[]): Promise<void> {
    if (await this.#has(heads)) return;
    await takeTurn(this.folder, () => this.#fetchOrRebuild(heads));
  }

  /** An interrupted fetch can leave a commit without its files, so this checks all that no ref vouches for. */
  async #has(heads: WantedCommit[]): Promise<boolean> {
    if (!existsSync(this.#attributesFile)) return false;
    const commits = heads.map(({ commit }) => commit);
    return (
      (await askGit(this.folder, ["rev-list", "--quiet", "--objects", ...commits, "--not", "--all"])) !== undefined
    );
  }

  async #fetchOrRebuild(heads: WantedCommit[]): Promise<void> {
    try {
      await this.#fetch(heads);
    } catch (error) {
      if (!(error instanceof DamagedMirrorError)) throw error;
      await removeMirror(this.folder);
      await this.#fetch(heads);
    }
  }

  async #fetch(heads: WantedCommit[]): Promise<void> {
    const shortage = this.disk?.findShortage();
    if (shortage) throw new Error(shortage.message);
    if (!existsSync(this.#attributesFile)) await this.#create(heads[0]?.commit.length === 64 ? "sha256" : "sha1");
    const byRef = new Map(heads.map(({ ref, commit }) => [toOwnRef(ref), commit]));
    const wanted = [...byRef].map(([ref, commit]) => ({ ref, commit }));
    const freeBytes = this.disk ? this.disk.measureFreeBytes() - this.disk.floorBytes : Number.POSITIVE_INFINITY;
    await fetchCommits(this.remote, this.folder, wanted, Math.max(0, Math.min(freeBytes, LIMITS.archiveBytes)));
  }

  async #create(objectFormat: string): Promise<void> {
    await removeMirror(this.folder);
    await mkdir(join(this.folder, "info"), { recursive: true, mode: 0o700 });
    await runGit(this.folder, ["init", "--quiet", "--bare", "--template=", `--object-format=${objectFormat}`]);
    await writeFile(this.#attributesFile, ATTRIBUTES);
  }

  /** It is written last, and so shows that the mirror is ready. */
  get #attributesFile(): string {
    return join(this.folder, "info", "attributes");
  }
}

/** Lets git's housekeeping remove what only other heads than these had. */
export function dropOtherRefs(folder: string, kept: string[]): Promise<void> {
  return takeTurn(folder, async () => {
    if (!existsSync(join(folder, "refs"))) return;
    const own = new Set(kept.map(toOwnRef));
    const present = (await runGit(folder, ["for-each-ref", "--format=%(refname)"])).toString().split("\n");
    const commands = present.filter((ref) => ref && !own.has(ref)).map((ref) => `delete ${ref}\n`);
    if (commands.length > 0) await runGit(folder, ["update-ref", "--stdin"], commands.join(""));
  });
}

/** Branches such as `a`, `A` and `a/b` could not all be files on every disk. */
function toOwnRef(ref: string): string {
  return `refs/muster/${createHash("sha256").update(ref).digest("hex")}`;
}

function takeTurn(folder: string, change: () => Promise<void>): Promise<void> {
  const changing = (changes.get(folder) ?? Promise.resolve()).then(change);
  const ended = changing.catch(() => {});
  changes.set(folder, ended);
  return changing;
}
