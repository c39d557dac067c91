import { existsSync, lstatSync, readFileSync, statSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import ignore, { type Ignore } from "ignore";
import { causeOf, onDisk, type RawPath, shown, textOf } from "./paths.js";
import type { Selection } from "./walk.js";

/** The rules of one file, for what is under its folder. */
interface Layer {
  /** With a slash at its end. */
  folder: RawPath;
  rules: Ignore;
}

const OPTIONS = { ignorecase: false, allowRelativePaths: true };

/** What is not ignored in a folder. Within a repository the folders above it count too, unless they ignore it whole. */
export function notIgnored(root: RawPath): Selection {
  const top = repositoryOf(root) ?? root;
  let ignores = new Ignores(root).reading(top);
  let folder = top;
  for (const name of relative(top, root).split("/").filter(Boolean)) {
    folder = join(folder, name);
    ignores = ignores.excludes(`${folder}/`) ? new Ignores(root).reading(folder) : ignores.within(folder);
  }
  return ignores;
}

function repositoryOf(folder: RawPath): RawPath | undefined {
  if (existsSync(onDisk(join(folder, ".git")))) return folder;
  return folder === dirname(folder) ? undefined : repositoryOf(dirname(folder));
}

class Ignores implements Selection {
  /** The deepest layer comes first. */
  constructor(
    private readonly root: RawPath,
    private readonly muster: Layer[] = [],
    private readonly git: Layer[] = [],
  ) {}

  takes(path: RawPath, isFolder: boolean): boolean {
    return !this.excludes(join(this.root, isFolder ? `${path}/` : path));
  }

  enter(path: RawPath, isTaken: boolean): Selection | undefined {
    return isTaken ? this.within(join(this.root, path)) : undefined;
  }

  excludes(absolute: RawPath): boolean {
    for (const { folder, rules } of [...this.muster, ...this.git]) {
      const { ignored, unignored } = rules.test(textOf(absolute.slice(folder.length)));
      if (ignored || unignored) return ignored;
    }
    return false;
  }

  within(folder: RawPath): Ignores {
    const overruled = (layers: Layer[]) => layers.map((layer) => admitting(layer, folder));
    return new Ignores(this.root, overruled(this.muster), overruled(this.git)).reading(folder);
  }

  reading(folder: RawPath): Ignores {
    const muster = [...readLayer(folder, ".musterignore"), ...this.muster];
    return new Ignores(this.root, muster, [...readLayer(folder, ".gitignore"), ...this.git]);
  }
}

/** The library ignores all under a folder that it ignores, even when another file has taken that folder back. */
function admitting({ folder, rules }: Layer, inner: RawPath): Layer {
  const path = textOf(inner.slice(folder.length));
  // A copy either way, since each remembers every path that it is asked about.
  const copy = ignore(OPTIONS).add(rules);
  return { folder, rules: rules.ignores(`${path}/`) ? copy.add(`!${"/*".repeat(path.split("/").length)}/`) : copy };
}

/** Git gets no rules from a link or from UTF-16. Passing over a .musterignore like that would send what it holds back. */
function readLayer(folder: RawPath, name: ".gitignore" | ".musterignore"): Layer[] {
  const path = join(folder, name);
  const isOwn = name === ".musterignore";
  if (!existsSync(onDisk(path)) || !(isOwn ? statSync : lstatSync)(onDisk(path)).isFile()) return [];
  const text = readText(path);
  if (isOwn && text.includes("\0")) throw new Error(`${shown(path)} is not UTF-8 text; save it as that`);
  return [{ folder: join(folder, "/"), rules: ignore(OPTIONS).add(text) }];
}

function readText(path: RawPath): string {
  try {
    return readFileSync(onDisk(path), "utf8");
  } catch (error) {
    throw new Error(`cannot read ${shown(path)}: ${causeOf(error)}; make it readable, or ignore its folder`);
  }
}
