import { readdirSync, realpathSync, type Stats, statSync } from "node:fs";
import { join } from "node:path";
import { compileGlob as compileAnyGlob } from "../../../model/glob-matcher.js";

/** Follows links. Returns undefined for anything missing or unreachable, including text that is not a path at all. */
export function statIfPresent(path: string): Stats | undefined {
  try {
    return statSync(path, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

/** Compiles a pattern of `fileset`, in which parentheses and bars have no special meaning. */
export function compileGlob(pattern: string): (path: string) => boolean {
  return compileAnyGlob(pattern.replace(/^(\.\/)+/, ""), { braces: true });
}

/** Lists the files that `fileset` would find, relative to the folder. Like the engines, it follows links. */
export function listFiles(folder: string, pattern: string): string[] {
  const matches = compileGlob(pattern);
  const deepest = pattern.includes("**") ? Number.POSITIVE_INFINITY : pattern.split("/").length;
  const visit = (path: string, above: string[]): string[] => {
    const stats = statIfPresent(join(folder, path));
    if (!stats?.isDirectory()) return stats?.isFile() && matches(path) ? [path] : [];
    const real = realpathSync.native(join(folder, path));
    if (above.length >= deepest || above.includes(real)) return [];
    return readdirSync(real).flatMap((name) => visit(join(path, name), [...above, real]));
  };
  return visit("", []);
}
