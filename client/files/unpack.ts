import * as fs from "node:fs";
import { pipeline, Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { getErrorCode } from "../../model/errors.js";
import { staysInside } from "../../model/paths.js";
import { DamagedArchiveError, type TarEntry, TarReader } from "../../model/tar-format.js";
import { KiB } from "../../model/units.js";
import type { TransferOptions } from "./channel.js";
import { type ArchiveOrigin, CollisionError, isSameOnDisk } from "./origins.js";
import { describeSystemError, isGit, quotePath, type RawPath, toPathBuffer, toRawPath } from "./paths.js";
import { createQuotaCheck } from "./quota.js";
import { type Archive, readAt } from "./temp-file.js";
import { createYielder } from "./yielder.js";

const READ_BYTES = 256 * KiB;
const MAX_PATH_BYTES = 4096;
const OWNER_ALL = 0o700;

export interface UnpackDestination {
  /** A folder within the root, which the archive's links must stay in too. */
  under?: string;
  origin?: ArchiveOrigin;
}

/**
 * Unpacks untrusted archives into one folder. Every folder on the way to an entry is checked to be a real one, and none
 * is ever replaced, so nothing is written through a link.
 */
export class Unpacker {
  /** How many files and links have been unpacked so far. */
  files = 0;
  readonly #root: RawPath;
  /** The checked folders, each after its parent, with the mode that it is to end with if that is not its present one. */
  readonly #folders = new Map<RawPath, number | undefined>();
  /** By path, the origins that gave the file that is there now. */
  readonly #origins = new Map<RawPath, ArchiveOrigin[]>();
  readonly #yield: () => Promise<void>;

  constructor(
    root: string,
    private readonly options: TransferOptions = {},
  ) {
    this.#root = toRawPath(root);
    this.#yield = createYielder(options.signal);
  }

  /** A file replaces one that is there, unless both have origins. They must then be the same, or one must supersede the other. */
  async unpack(archive: Archive, name: string, { under = "", origin }: UnpackDestination = {}): Promise<void> {
    const origins = origin ? [origin] : [];
    const tar = pipeline(Readable.from(this.#read(archive, name)), createGunzip({ chunkSize: READ_BYTES }), () => {});
    const reader = new TarReader(tar[Symbol.asyncIterator]());
    const count = createQuotaCheck();
    try {
      for (let entry = await reader.next(); entry; entry = await reader.next()) {
        await this.#yield();
        count(entry);
        const path = [toRawPath(under), requireSafePath(entry)].filter(Boolean).join("/");
        await this.#place(entry, path, reader, origins).catch((error) => {
          if (!getErrorCode(error)?.startsWith("E")) throw error;
          throw new Error(
            `cannot write ${quotePath(path)}: ${describeSystemError(error)}; check the folder's rights and room`,
          );
        });
      }
      await reader.drain();
    } catch (error) {
      throw getErrorCode(error)?.startsWith("Z_") ? new DamagedArchiveError() : error;
    } finally {
      tar.destroy();
    }
  }

  /** Folders get their modes last, since a read-only one could not be filled. */
  async finish(): Promise<void> {
    for (const [path, mode] of [...this.#folders].reverse()) {
      await this.#yield();
      try {
        if (mode !== undefined) fs.chmodSync(this.#toAbsolute(path), mode);
      } catch (error) {
        // The folder was there before and is someone else's, so it keeps its mode.
        if (getErrorCode(error) !== "EPERM") throw error;
      }
    }
    this.#folders.clear();
  }

  async *#read({ file, size }: Archive, name: string): AsyncGenerator<Buffer> {
    for (let bytes = 0; bytes < size; bytes += READ_BYTES) {
      this.options.onProgress?.({ stage: "unpacking", name, bytes, totalBytes: size });
      yield await readAt(file, bytes, READ_BYTES);
    }
  }

  async #place(entry: TarEntry, path: RawPath, reader: TarReader, origins: ArchiveOrigin[]): Promise<void> {
    const [origin] = origins;
    const remedy = origin?.remedy ?? "rename one of them";
    if (entry.type === "Directory") {
      this.#makeFolder(path, path, remedy);
      if (path) this.#folders.set(path, entry.mode & 0o777);
      return;
    }
    this.#makeFolder(getParent(path), path, remedy);
    if (origin && (await this.#keepsEarlierFile(entry, path, reader, origin))) return;
    if (origin) this.#origins.set(path, origins);
    this.files += 1;
    if (entry.type === "SymbolicLink")
      return this.#create(path, remedy, (place) => fs.symlinkSync(toPathBuffer(entry.target), place));
    const fd = this.#create(path, remedy, (place) => fs.openSync(place, "wx", 0o600));
    try {
      for await (const piece of this.#yieldBetween(reader.content(entry.size))) fs.writeFileSync(fd, piece);
      fs.fchmodSync(fd, entry.mode & 0o777);
      // Node truncates a time to whole microseconds, so half of one is added against rounding errors. It takes a time
      // before 1970 only as a Date.
      const mtime = entry.mtimeMs < 0 ? new Date(entry.mtimeMs) : entry.mtimeMs / 1000 + 5e-7;
      fs.futimesSync(fd, new Date(), mtime);
    } finally {
      fs.closeSync(fd);
    }
  }

  /** Whether an earlier archive's file stays at the path, in which case the entry's content has been read past. */
  async #keepsEarlierFile(entry: TarEntry, path: RawPath, reader: TarReader, origin: ArchiveOrigin): Promise<boolean> {
    const holders = this.#origins.get(path) ?? [];
    const conflicting = holders.find((holder) => holder !== origin && !origin.supersedes(holder));
    if (!conflicting) return false;
    const content = () => this.#yieldBetween(reader.content(entry.size));
    if (holders.some((holder) => holder.supersedes(origin))) {
      if (entry.type === "File") for await (const _ of content());
      return true;
    }
    if (!(await isSameOnDisk(this.#toAbsolute(path), entry, content)))
      throw new CollisionError(path, conflicting, origin);
    // A list with only the first origin is shared by all of that archive's files, so it is copied and not changed.
    if (holders.length === 1) this.#origins.set(path, [...holders, origin]);
    else holders.push(origin);
    return true;
  }

  async *#yieldBetween(pieces: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    for await (const piece of pieces) {
      yield piece;
      await this.#yield();
    }
  }

  /**
   * Removes what is at the path, and then creates the entry. To overwrite it could write through a hard or symbolic
   * link to something outside.
   */
  #create<T>(path: RawPath, remedy: string, make: (place: Buffer) => T): T {
    const place = this.#toAbsolute(path);
    const present = fs.lstatSync(place, { throwIfNoEntry: false });
    if (present?.isDirectory()) throw new Error(`${quotePath(path)} would replace a folder; ${remedy}`);
    if (present) fs.unlinkSync(place);
    return make(place);
  }

  #makeFolder(path: RawPath, wanted: RawPath, remedy: string): void {
    if (path === "" || this.#folders.has(path)) return;
    this.#makeFolder(getParent(path), wanted, remedy);
    const place = this.#toAbsolute(path);
    const present = fs.lstatSync(place, { throwIfNoEntry: false });
    if (present && !present.isDirectory()) {
      const kind = present.isSymbolicLink() ? "link" : "file";
      throw new Error(`${quotePath(wanted)} needs a folder at ${quotePath(path)}, where there is a ${kind}; ${remedy}`);
    }
    const isLocked = present && (present.mode & OWNER_ALL) !== OWNER_ALL;
    if (!present) fs.mkdirSync(place);
    else if (isLocked) fs.chmodSync(place, present.mode | OWNER_ALL);
    this.#folders.set(path, isLocked ? present.mode & 0o7777 : undefined);
  }

  #toAbsolute(path: RawPath): Buffer {
    return toPathBuffer(`${this.#root}/${path}`);
  }
}

function getParent(path: RawPath): RawPath {
  return path.slice(0, Math.max(0, path.lastIndexOf("/")));
}

function requireSafePath(entry: TarEntry): RawPath {
  const { type, target } = entry;
  const names = entry.path.split("/").filter((name) => name !== "" && name !== ".");
  const path = names.join("/");
  const problem = [
    (entry.path.startsWith("/") || names.includes("..")) && "is outside the folder",
    (`${path}${target}`.includes("\0") || path.length > MAX_PATH_BYTES || (!path && type !== "Directory")) &&
      "has no valid name",
    names.some(isGit) && "is part of a .git folder",
    !["File", "Directory", "SymbolicLink"].includes(type) && "is not a file, folder or symbolic link",
    type === "SymbolicLink" && !staysInside(path, target) && "is a link that may lead out of the folder",
  ].find(Boolean);
  if (problem) throw new Error(`the archive's entry ${quotePath(entry.path)} ${problem}; make the archive without it`);
  return path;
}
