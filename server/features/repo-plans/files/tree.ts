import { posix } from "node:path";
import { type Block, readHcl, readHclJson } from "../../../../model/hcl.js";
import { refusal } from "../../../../model/refusal.js";
import { isConfiguration, type ModuleFile } from "../../../../model/terraform-module.js";
import { MiB } from "../../../../model/units.js";
import { mapInSlices, splitByWeight } from "../../../platform/pacing/slices.js";
import type { RepoFile, Snapshot } from "../../repos/mirror/snapshot.js";

export type FileSource = Pick<Snapshot, "listFiles" | "readFiles">;

/** Where a path leads, and the links that it passes on the way. `path` is undefined if it leaves the repository. */
export interface Resolution {
  path: string | undefined;
  links: string[];
}

/** `blocks` is undefined for a file that is malformed, or too large to read here. */
export type SourceFile = Pick<ModuleFile, "path"> & { blocks: Block[] | undefined };

const MAX_LINKS_IN_PATH = 40;
const MAX_PATH_STEPS = 256;
const MAX_LINK_BYTES = 1024;
const MAX_LINKS = 20_000;
const MAX_TREE_BYTES = 64 * MiB;
const MAX_FILE_BYTES = 4 * MiB;
const BYTES_PER_READ = 16 * MiB;

/** A commit's files as a checkout would have them, with links followed. The root's path is the empty string. */
export class RepoTree {
  /** By folder, the paths of the files and links that are named as configuration is. */
  readonly #configuration = new Map<string, string[]>();
  readonly #linksUnder = new Map<string, string[]>();
  readonly #read = new Map<string, SourceFile>();
  #bytesLeft = MAX_TREE_BYTES;

  private constructor(
    private readonly source: FileSource,
    private readonly files: Map<string, RepoFile>,
    private readonly linkTargets: Map<string, string>,
  ) {
    for (const path of files.keys()) {
      if (!isConfiguration(posix.basename(path))) continue;
      append(this.#configuration, getParent(path), path);
    }
    for (const link of linkTargets.keys())
      for (let path = link; path !== ""; path = getParent(path)) append(this.#linksUnder, getParent(path), link);
  }

  static async open(source: FileSource): Promise<RepoTree> {
    const files = await source.listFiles();
    const links = [...files.values()].filter(({ type, size }) => type === "link" && size <= MAX_LINK_BYTES);
    if (links.length > MAX_LINKS) throw refusal("invalid", `the commit has more than ${MAX_LINKS} symbolic links`);
    const targets = await readAll(source, links);
    return new RepoTree(source, files, new Map(links.map(({ path, hash }) => [path, targets.get(hash) ?? ""])));
  }

  resolve(given: string): Resolution {
    const [reached, links]: [string[], string[]] = [[], []];
    const steps = given.split("/").reverse();
    for (let count = 0, step = steps.pop(); step !== undefined; count++, step = steps.pop()) {
      if (count === MAX_PATH_STEPS) return { path: undefined, links };
      if (step === "" || step === ".") continue;
      if (step === ".." && reached.length === 0) return { path: undefined, links };
      if (step === "..") {
        reached.pop();
        continue;
      }
      const path = [...reached, step].join("/");
      const target = this.linkTargets.get(path);
      if (target === undefined) reached.push(step);
      else if (posix.isAbsolute(target) || links.length === MAX_LINKS_IN_PATH)
        return { path: undefined, links: [...links, path] };
      else {
        links.push(path);
        steps.push(...target.split("/").reverse());
      }
    }
    return { path: reached.join("/"), links };
  }

  hasConfiguration(folder: string): boolean {
    const { path } = this.resolve(folder);
    return path !== undefined && this.#configuration.has(path);
  }

  listLinksUnder(folder: string): string[] {
    return this.#linksUnder.get(folder) ?? [];
  }

  /** Reads the configuration of several folders at once. Their paths must have been resolved. */
  async readModules(folders: string[]): Promise<Map<string, SourceFile[]>> {
    const unread = folders
      .flatMap((folder) => this.#configuration.get(folder) ?? [])
      .filter((path) => !this.#read.has(path));
    const wanted: { path: string; file: RepoFile }[] = [];
    await mapInSlices(unread, (path) => {
      const file = this.files.get(this.resolve(path).path ?? "");
      this.#read.set(path, { path, blocks: file ? undefined : [] });
      if (!file || file.size > Math.min(MAX_FILE_BYTES, this.#bytesLeft)) return;
      this.#bytesLeft -= file.size;
      wanted.push({ path, file });
    });
    const texts = await readAll(
      this.source,
      wanted.map(({ file }) => file),
    );
    await mapInSlices(wanted, ({ path, file }) =>
      this.#read.set(path, { path, blocks: parseBlocks(path, texts.get(file.hash) ?? "") }),
    );
    const listFiles = (folder: string) =>
      (this.#configuration.get(folder) ?? []).flatMap((path) => this.#read.get(path) ?? []);
    return new Map(folders.map((folder) => [folder, listFiles(folder)]));
  }
}

export function getParent(path: string): string {
  return path.slice(0, Math.max(path.lastIndexOf("/"), 0));
}

function append(lists: Map<string, string[]>, key: string, item: string): void {
  const list = lists.get(key) ?? [];
  list.push(item);
  lists.set(key, list);
}

/** Returns the texts by hash. */
async function readAll(source: FileSource, files: RepoFile[]): Promise<Map<string, string>> {
  const distinct = [...new Map(files.map((file) => [file.hash, file])).values()];
  const texts = new Map<string, string>();
  for (const part of splitByWeight(distinct, BYTES_PER_READ, ({ size }) => size)) {
    const contents = await source.readFiles(part);
    for (const [index, { hash }] of part.entries()) texts.set(hash, new TextDecoder().decode(contents[index]));
  }
  return texts;
}

function parseBlocks(path: string, text: string): Block[] | undefined {
  try {
    return path.endsWith(".json") ? readHclJson(text) : readHcl(text);
  } catch {
    return undefined;
  }
}
