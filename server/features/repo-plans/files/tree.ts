import { posix } from "node:path";
import { type Block, readHcl, readHclJson } from "../../../../model/hcl.js";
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

/** `blocks` is undefined for a file that is too large to read here. */
export type SourceFile = Pick<ModuleFile, "path"> & { blocks: Block[] | undefined };

const MAX_LINK_STEPS = 40;
const MAX_LINK_BYTES = 4096;
const MAX_FILE_BYTES = 4 * MiB;
const BYTES_PER_READ = 16 * MiB;

/** A commit's files as a checkout would have them, with links followed. The root's path is the empty string. */
export class RepoTree {
  /** By folder, the paths of the files and links that are named as configuration is. */
  readonly #configuration = new Map<string, string[]>();

  private constructor(
    private readonly source: FileSource,
    private readonly files: Map<string, RepoFile>,
    private readonly linkTargets: Map<string, string>,
  ) {
    for (const path of files.keys()) {
      const slash = path.lastIndexOf("/");
      if (!isConfiguration(path.slice(slash + 1))) continue;
      const folder = path.slice(0, Math.max(slash, 0));
      const paths = this.#configuration.get(folder) ?? [];
      paths.push(path);
      this.#configuration.set(folder, paths);
    }
  }

  static async open(source: FileSource): Promise<RepoTree> {
    const files = await source.listFiles();
    const links = [...files.values()].filter(({ type, size }) => type === "link" && size <= MAX_LINK_BYTES);
    const targets = await readAll(source, links);
    return new RepoTree(source, files, new Map(links.map(({ path, hash }) => [path, targets.get(hash) ?? ""])));
  }

  resolve(given: string): Resolution {
    const [reached, links]: [string[], string[]] = [[], []];
    const steps = given.split("/").reverse();
    for (let step = steps.pop(); step !== undefined; step = steps.pop()) {
      if (step === "" || step === ".") continue;
      if (step === ".." && reached.length === 0) return { path: undefined, links };
      if (step === "..") {
        reached.pop();
        continue;
      }
      const path = [...reached, step].join("/");
      const target = this.linkTargets.get(path);
      if (target === undefined) reached.push(step);
      else if (posix.isAbsolute(target) || links.length === MAX_LINK_STEPS)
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
    return [...this.linkTargets.keys()].filter((path) => folder === "" || path.startsWith(`${folder}/`));
  }

  /** Reads the configuration of several folders at once. Their paths must have been resolved. */
  async readModules(folders: string[]): Promise<Map<string, SourceFile[]>> {
    const findContent = (path: string) => this.files.get(this.resolve(path).path ?? "");
    const paths = folders.flatMap((folder) => this.#configuration.get(folder) ?? []);
    const small = paths.flatMap((path) => findContent(path) ?? []).filter(({ size }) => size <= MAX_FILE_BYTES);
    const texts = await readAll(this.source, small);
    const readFile = (path: string): SourceFile => {
      const file = findContent(path);
      const text = file ? texts.get(file.hash) : "";
      return { path, blocks: text === undefined ? undefined : parseBlocks(path, text) };
    };
    const modules = new Map<string, SourceFile[]>();
    await mapInSlices(folders, (folder) => modules.set(folder, (this.#configuration.get(folder) ?? []).map(readFile)));
    return modules;
  }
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

/** What is malformed is left for the engine to report. */
function parseBlocks(path: string, text: string): Block[] {
  try {
    return path.endsWith(".json") ? readHclJson(text) : readHcl(text);
  } catch {
    return [];
  }
}
