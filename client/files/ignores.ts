import { existsSync, lstatSync, readFileSync, statSync } from "node:fs";
import { join, relative } from "node:path";
import { getErrorMessage } from "../../model/errors.js";
import { compileGlob, type PathMatcher } from "../../model/glob-matcher.js";
import { formatSize, MiB } from "../../model/units.js";
import { findRawRepository, isRepository, readGitListing } from "./git.js";
import { describeSystemError, quotePath, type RawPath, toPathBuffer, toRawPath } from "./paths.js";
import type { WalkFilter } from "./walk.js";

interface Rule {
  matches: PathMatcher;
  isNegated: boolean;
  isForFolders: boolean;
  /** An anchored rule is matched against the path from its file's folder, and not only against the name. */
  isAnchored: boolean;
}

/** The rules of one ignore file, which apply to what is under its folder. */
interface Layer {
  /** Ends with a slash. */
  folder: RawPath;
  rules: Rule[];
}

/** All the rules that apply in one folder. The deepest layer comes first. */
interface Scope {
  muster: Layer[];
  gitignore: Layer[];
  git?: ReturnType<typeof readGitListing>;
}

const MAX_FILE_BYTES = MiB;
// Each such rule takes several kilobytes once it is compiled.
const MAX_WILDCARD_RULES = 5000;
const BYTE_ORDER_MARK = toRawPath("\ufeff");

/**
 * Selects what is not ignored in a folder. Within a repository the rules of the folders above count too, unless they
 * ignore the whole folder.
 */
export function selectNotIgnored(root: RawPath): WalkFilter {
  const top = findRawRepository(root);
  const git = top && readGitListing(top, root);
  let folder = top ?? root;
  let scope = readScope({ muster: [], gitignore: [] }, folder);
  for (const name of relative(folder, root).split("/").filter(Boolean)) {
    folder = join(folder, name);
    const isIgnored = findVerdict([...scope.muster, ...scope.gitignore], folder, true);
    scope = readScope(isIgnored ? { muster: [], gitignore: [] } : scope, folder);
  }
  return createFilter(root, { ...scope, git: git || undefined });
}

function createFilter(root: RawPath, scope: Scope): WalkFilter {
  return {
    takes: (path, isFolder) => !isExcluded(scope, join(root, path), isFolder),
    enter(path, isTaken) {
      if (!isTaken) return undefined;
      const folder = join(root, path);
      // The rules of a repository end where another begins.
      const git = isRepository(folder) ? readGitListing(folder, folder) : undefined;
      return createFilter(root, readScope(git ? { muster: scope.muster, gitignore: [], git } : scope, folder));
    },
  };
}

/** The .gitignore files decide only where git has no answer: outside a repository, and in a folder that it ignores. */
function isExcluded({ muster, gitignore, git }: Scope, path: RawPath, isFolder: boolean): boolean {
  const own = findVerdict(muster, path, isFolder);
  if (own !== undefined) return own;
  if (typeof git === "object" && git.listed.has(path)) return false;
  if (typeof git === "object" && git.ignored.has(path)) return true;
  const isIgnored = findVerdict(gitignore, path, isFolder) ?? false;
  if (!isIgnored || git !== "no git") return isIgnored;
  throw new Error(
    `a .gitignore matches ${quotePath(path)}, and only git can tell whether it is tracked; install git, or copy the rule to .musterignore`,
  );
}

/** Whether the last rule that matches ignores the path. Undefined if none matches. */
function findVerdict(layers: Layer[], path: RawPath, isFolder: boolean): boolean | undefined {
  const name = path.slice(path.lastIndexOf("/") + 1);
  for (const { folder, rules } of layers) {
    const inner = path.slice(folder.length);
    const rule = rules.findLast(
      (rule) => (isFolder || !rule.isForFolders) && rule.matches(rule.isAnchored ? inner : name),
    );
    if (rule) return !rule.isNegated;
  }
  return undefined;
}

function readScope({ muster, gitignore, git }: Scope, folder: RawPath): Scope {
  return {
    muster: [...readLayer(folder, ".musterignore"), ...muster],
    gitignore: [...readLayer(folder, ".gitignore"), ...gitignore],
    git,
  };
}

/**
 * Git silently takes no rules from a link or from UTF-16. For a .musterignore, that would send files that it is meant
 * to keep back, so a link is followed and UTF-16 is refused.
 */
function readLayer(folder: RawPath, name: ".gitignore" | ".musterignore"): Layer[] {
  const path = join(folder, name);
  const isMusterignore = name === ".musterignore";
  const stats = existsSync(toPathBuffer(path))
    ? (isMusterignore ? statSync : lstatSync)(toPathBuffer(path))
    : undefined;
  if (!stats?.isFile()) return [];
  if (stats.size > MAX_FILE_BYTES)
    throw new Error(
      `${quotePath(path)} is past the limit of ${formatSize(MAX_FILE_BYTES)}; name folders, or use wildcards`,
    );
  const text = readText(path);
  if (isMusterignore && text.includes("\0")) throw new Error(`${quotePath(path)} is not UTF-8 text; save it as that`);
  const lines = text.split(isMusterignore ? /\r\n?|\n/ : /\r?\n|\r$/);
  if (lines.filter((line) => /[*?[]/.test(line)).length > MAX_WILDCARD_RULES)
    throw new Error(
      `${quotePath(path)} is past the limit of ${MAX_WILDCARD_RULES} lines with wildcards; name folders instead`,
    );
  const rules = lines.flatMap((line, index) => {
    try {
      return parseRule(line);
    } catch (error) {
      throw new Error(`line ${index + 1} of ${quotePath(path)}: ${getErrorMessage(error)}`);
    }
  });
  return [{ folder: join(folder, "/"), rules }];
}

function parseRule(line: RawPath): Rule[] {
  if (line.startsWith("#")) return [];
  let end = 0;
  // Spaces at the end count only after a backslash.
  for (const { 0: text, index } of line.matchAll(/\\.|[^ ]/gs)) end = index + text.length;
  const isNegated = line.startsWith("!");
  const isForFolders = line[end - 1] === "/";
  const glob = line.slice(isNegated ? 1 : 0, isForFolders ? end - 1 : end);
  if (glob === "") return [];
  const matches = compileGlob(glob.replace(/^\//, ""), { strict: true });
  return [{ matches, isNegated, isForFolders, isAnchored: glob.includes("/") }];
}

/** Reads the file as bytes, which is how git matches patterns. */
function readText(path: RawPath): RawPath {
  try {
    const text = readFileSync(toPathBuffer(path), "latin1");
    return text.startsWith(BYTE_ORDER_MARK) ? text.slice(BYTE_ORDER_MARK.length) : text;
  } catch (error) {
    throw new Error(
      `cannot read ${quotePath(path)}: ${describeSystemError(error)}; make it readable, or ignore its folder`,
    );
  }
}
