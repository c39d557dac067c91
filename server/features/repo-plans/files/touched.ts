// Which workspaces a change touches: those whose folder, local modules or globs have a changed file. Only the new
// commit is read. A module that a workspace has ceased to call needs no look, since the file that called it has changed.
import { posix } from "node:path";
import { compileGlob } from "../../../../model/glob-matcher.js";
import { WATCH_DIALECT } from "../../../../model/globs.js";
import { mapInSlices, Pacer } from "../../../platform/pacing/slices.js";
import { getParent, type RepoTree, type SourceFile } from "./tree.js";

export interface Watcher {
  /** The root module's path in the repository. */
  folder: string;
  globs: string[];
}

/** A path that something depends on, with all that is under it. A module's own calls are followed too. */
interface Dependency {
  path: string;
  isModule: boolean;
}

const LOCAL_SOURCE = /^\.\.?([/\\]|$)/;
/** OpenTofu lets a source be computed. This takes the folder that such a template starts with. */
const FOLDER_OF_TEMPLATE = /^"(\.\.?\/(?:[^"$%]*\/)?)/;
const WHOLE_REPOSITORY: Dependency = { path: "", isModule: false };

export async function findTouched<Each extends Watcher>(tree: RepoTree, watchers: Each[], changed: string[]) {
  const touchedPaths = listWithFolders(changed);
  const calls = await readAllCalls(tree, watchers);
  const matchesAny = createGlobSearch([...touchedPaths]);
  const pacer = new Pacer();
  const touched: Each[] = [];
  for (const watcher of watchers) {
    await pacer.yieldIfDue();
    const { folder, globs } = watcher;
    // A pull request may be older than the workspace's folder, and then has nothing there to plan.
    if (!tree.hasConfiguration(folder) && !touchedPaths.has(folder)) continue;
    if ((await dependsOnAny(tree, calls, folder, touchedPaths)) || (await matchesAny(globs))) touched.push(watcher);
  }
  return touched;
}

/** Adds every folder above a path, up to the root. */
function listWithFolders(paths: string[]): Set<string> {
  const all = new Set<string>();
  for (let path of paths) for (; !all.has(path); path = getParent(path)) all.add(path);
  return all;
}

/** Returns what each module calls, by its resolved path. It reads one level of calls at a time, for all workspaces. */
async function readAllCalls(tree: RepoTree, watchers: Watcher[]): Promise<Map<string, Dependency[]>> {
  const calls = new Map<string, Dependency[]>();
  for (let wanted = watchers.map(({ folder }) => folder); wanted.length > 0; ) {
    const resolved = await mapInSlices([...new Set(wanted)], (path) => tree.resolve(path).path ?? []);
    const unread = new Set(resolved.flat().filter((path) => !calls.has(path)));
    wanted = [];
    for (const [folder, files] of await tree.readModules([...unread])) {
      const called = (await mapInSlices(files, (file) => listCalls(folder, file))).flat();
      calls.set(folder, called);
      for (const { path, isModule } of called) if (isModule) wanted.push(path);
    }
  }
  return calls;
}

function listCalls(folder: string, { blocks }: SourceFile): Dependency[] {
  if (!blocks) return [WHOLE_REPOSITORY];
  const locate = (source: string) => posix.join(folder, source.replaceAll("\\", "/"));
  return blocks.flatMap(({ type, attributes, sources }): Dependency[] => {
    if (type !== "module") return [];
    const source = attributes.get("source");
    if (source !== undefined) return LOCAL_SOURCE.test(source) ? [{ path: locate(source), isModule: true }] : [];
    const start = FOLDER_OF_TEMPLATE.exec(sources.get("source") ?? "")?.[1];
    return start ? [{ path: locate(start), isModule: false }] : [];
  });
}

async function dependsOnAny(
  tree: RepoTree,
  calls: Map<string, Dependency[]>,
  folder: string,
  touched: Set<string>,
): Promise<boolean> {
  const pacer = new Pacer();
  const seen = new Set<string>();
  const dependencies: Dependency[] = [{ path: folder, isModule: true }];
  // The list grows while it is read.
  for (const { path: given, isModule } of dependencies) {
    await pacer.yieldIfDue();
    const { path, links } = tree.resolve(given);
    if (links.some((link) => touched.has(link)) || (path !== undefined && touched.has(path))) return true;
    if (path === undefined || seen.has(`${isModule} ${path}`)) continue;
    seen.add(`${isModule} ${path}`);
    for (const link of tree.listLinksUnder(path)) dependencies.push({ path: link, isModule: false });
    for (const called of (isModule && calls.get(path)) || []) dependencies.push(called);
  }
  return false;
}

/** Many workspaces have the same globs, so each is tried once. */
function createGlobSearch(paths: string[]): (globs: string[]) => Promise<boolean> {
  const results = new Map<string, boolean>();
  const pacer = new Pacer();
  const search = async (glob: string) => {
    const matches = compileGlob(glob, WATCH_DIALECT);
    for (const path of paths) {
      if (path !== "" && matches(path)) return true;
      await pacer.yieldIfDue();
    }
    return false;
  };
  return async (globs) => {
    for (const glob of globs) if (!results.has(glob)) results.set(glob, await search(glob));
    return globs.some((glob) => results.get(glob));
  };
}
