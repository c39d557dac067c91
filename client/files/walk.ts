import { lstatSync, readdirSync, readlinkSync, realpathSync, type Stats } from "node:fs";
import { dirname, join, relative } from "node:path";
import { getErrorCode } from "../../model/errors.js";
import { staysInside } from "../../model/paths.js";
import type { TarEntry } from "../../model/tar-format.js";
import { describeSystemError, isGit, quotePath, type RawPath, toPathBuffer } from "./paths.js";
import { createQuotaCheck } from "./quota.js";
import { createYielder } from "./yielder.js";

/** An archive's entry, with the identity of the file that it was made from. */
export interface WalkEntry extends TarEntry {
  source: RawPath;
  inode: number;
}

/** Chooses among the contents of one folder. Paths are from the root. */
export interface WalkFilter {
  takes(path: RawPath, isFolder: boolean): boolean;
  /** Returns the filter for a folder's contents, or undefined to skip them. */
  enter(path: RawPath, isTaken: boolean): WalkFilter | undefined;
}

export interface WalkOptions {
  signal?: AbortSignal;
  /** Called for a selected entry that cannot be sent. The walk goes on without it, unless this throws. */
  onProblem(problem: string, kind: "link" | "folder" | "special"): void;
  /** May put what a link leads to in its place. `above` has the real folders on the way to the link. */
  resolveLink?(link: StattedPath, above: RawPath[]): StattedPath;
  /** Whether to pass over what is at this real path, by whichever link it is reached. */
  isHidden?(source: RawPath): boolean;
}

/**
 * Lists a tree in a fixed order, each folder before its contents, and follows no link unless told to. The path `root`
 * must itself contain no link.
 */
export async function* walk(root: RawPath, rootFilter: WalkFilter, options: WalkOptions): AsyncGenerator<WalkEntry> {
  const { onProblem } = options;
  const yieldIfDue = createYielder(options.signal);
  const count = createQuotaCheck();
  // These folders were entered but not selected. Each is listed only if something in it is.
  const pending: WalkEntry[] = [];

  async function* visit(folder: RawPath, above: RawPath[], filter: WalkFilter): AsyncGenerator<WalkEntry> {
    const real = above.at(-1) ?? root;
    for (const name of listNames(real, folder, onProblem)) {
      await yieldIfDue();
      const path = folder ? `${folder}/${name}` : name;
      const source = join(real, name);
      const stats = isGit(name) ? undefined : readStats(source, path, onProblem);
      if (!stats) continue;
      let statted = { path, source, stats };
      if (stats.isSymbolicLink() && options.resolveLink) statted = options.resolveLink(statted, above);
      if (options.isHidden?.(statted.source)) continue;
      const isTaken = filter.takes(path, statted.stats.isDirectory());
      const inner = statted.stats.isDirectory() ? filter.enter(path, isTaken) : undefined;
      const found = isTaken || inner ? toWalkEntry(root, statted, onProblem) : undefined;
      if (!found) continue;
      pending.push(found);
      for (const entry of isTaken ? pending.splice(0) : []) {
        count(entry);
        yield entry;
      }
      if (inner) yield* visit(path, [...above, statted.source], inner);
      if (pending.at(-1) === found) pending.pop();
    }
  }

  yield* visit("", [root], rootFilter);
}

function listNames(source: RawPath, folder: RawPath, onProblem: WalkOptions["onProblem"]): RawPath[] {
  try {
    return readdirSync(toPathBuffer(source), "latin1").sort();
  } catch (error) {
    onProblem(`cannot list ${quotePath(folder || ".")}: ${describeSystemError(error)}`, "folder");
    return [];
  }
}

function readStats(source: RawPath, path: RawPath, onProblem: WalkOptions["onProblem"]): Stats | undefined {
  try {
    return lstatSync(toPathBuffer(source), { throwIfNoEntry: false });
  } catch (error) {
    onProblem(`cannot read ${quotePath(path)}: ${describeSystemError(error)}`, "folder");
    return undefined;
  }
}

export interface StattedPath {
  path: RawPath;
  source: RawPath;
  stats: Stats;
}

/**
 * Only files keep their times. A folder's time changes with every ignored file in it, and the digest would change too.
 */
function toWalkEntry(root: RawPath, statted: StattedPath, onProblem: WalkOptions["onProblem"]): WalkEntry | undefined {
  const { path, stats } = statted;
  if (stats.isFile()) return describeFile(statted);
  const bare = { ...describeFile(statted), size: 0, mtimeMs: 0 };
  if (stats.isDirectory()) return { ...bare, type: "Directory" };
  const link = stats.isSymbolicLink() ? findLinkTarget(root, statted) : undefined;
  if (link?.target) return { ...bare, type: "SymbolicLink", mode: 0o777, target: link.target };
  if (link) onProblem(`the link ${quotePath(path)} ${link.problem}`, "link");
  else onProblem(`${quotePath(path)} is not a file, folder or link`, "special");
  return undefined;
}

export function describeFile({ path, source, stats }: StattedPath): WalkEntry {
  const { mode, size, mtimeMs, ino } = stats;
  return { type: "File", path, source, inode: ino, mode: mode & 0o777, size, mtimeMs: Math.floor(mtimeMs), target: "" };
}

/**
 * Returns the target to store for a link, or why it cannot be stored. A link within the root that would not work
 * elsewhere, such as an absolute one, gets the relative path to its real target.
 */
export function findLinkTarget(root: RawPath, { path, source }: StattedPath): { target?: RawPath; problem?: string } {
  try {
    const real = realpathSync.native(toPathBuffer(source), "latin1");
    if (!`${real}/`.startsWith(join(root, "/"))) return { problem: "leads out of the folder" };
    const target = readlinkSync(toPathBuffer(source), "latin1");
    const folder = dirname(join(root, path));
    // In a folder that is saved under a link's name, `..` would lead to another folder than it did.
    const isMoved = folder !== dirname(source) && target.split("/").includes("..");
    return { target: staysInside(path, target) && !isMoved ? target : relative(folder, real) || "." };
  } catch (error) {
    if (getErrorCode(error) === "ELOOP") return { problem: "is part of a loop" };
    return {
      problem:
        getErrorCode(error) === "ENOENT" ? "leads to nothing" : `cannot be followed: ${describeSystemError(error)}`,
    };
  }
}
