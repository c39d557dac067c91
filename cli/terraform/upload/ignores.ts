import { existsSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { findRepository } from "../../../client/files/git.js";
import { getErrorMessage } from "../../../model/errors.js";
import { compileGlob } from "../../../model/glob-matcher.js";
import { createFileError } from "../../../model/readers/text.js";
import { MiB } from "../../../model/units.js";
import { readDocument } from "../../specs/text-files.js";

export const IGNORE_FILE = ".terraformignore";

interface Rule {
  matches(path: string, isFolder: boolean): boolean;
  isNegated: boolean;
}

/**
 * The rules of one .terraformignore. As in HCP Terraform, and unlike in git, a pattern with an inner slash matches at
 * any depth, and a negation can re-include a file inside an ignored folder.
 */
export class IgnoreRules {
  static readonly NONE = new IgnoreRules("/", []);

  private constructor(
    private readonly folder: string,
    private readonly rules: Rule[],
  ) {}

  /** Reads the ignore file in this folder, or else the nearest one above it within its repository. */
  static async nearest(folder: string): Promise<IgnoreRules> {
    const ignoreFolder = listFoldersUpToRepository(folder).find((above) => existsSync(join(above, IGNORE_FILE)));
    if (!ignoreFolder) return IgnoreRules.NONE;
    const file = relative(".", join(ignoreFolder, IGNORE_FILE));
    const rules = (await readDocument(file, MiB)).split("\n").flatMap((line, index) => {
      try {
        return parseRule(line);
      } catch (error) {
        throw createFileError(file, index + 1, getErrorMessage(error));
      }
    });
    return new IgnoreRules(ignoreFolder, rules);
  }

  /** With negations, files inside an ignored folder may still be uploaded, so the folder must be walked. */
  get hasNegations(): boolean {
    return this.rules.some(({ isNegated }) => isNegated);
  }

  /** The last matching rule decides. If none matches, the path is excluded exactly when its folder is. */
  excludes(absolute: string, isFolder: boolean, isFolderExcluded: boolean): boolean {
    const path = relative(this.folder, absolute);
    const rule = this.rules.findLast(({ matches }) => matches(path, isFolder));
    return rule ? !rule.isNegated : isFolderExcluded;
  }

  /** Like `excludes`, but works out by itself whether the folders above the path are excluded. */
  hides(absolute: string, isFolder: boolean): boolean {
    if (absolute.length <= this.folder.length) return false;
    return this.excludes(absolute, isFolder, this.hides(dirname(absolute), true));
  }
}

function listFoldersUpToRepository(folder: string, top = findRepository(folder) ?? folder): string[] {
  return folder === top ? [folder] : [folder, ...listFoldersUpToRepository(dirname(folder), top)];
}

function parseRule(line: string): Rule[] {
  const [, negation, anchor, pattern, slash] = /^(!?)(\/?)(.*?)(\/?)$/.exec(line.trim()) ?? [];
  if (!pattern || line.trim().startsWith("#")) return [];
  const glob = (anchor ? "" : "**/") + pattern;
  const [matchesPath, isInside] = [compileGlob(glob), compileGlob(`${glob}/**`)];
  // A pattern that ends in `**` also matches the folder itself.
  if (glob.endsWith("/**")) {
    const isFolderItself = compileGlob(glob.slice(0, -"/**".length));
    return [
      {
        matches: (path, isFolder) => matchesPath(path) || (isFolder && isFolderItself(path)),
        isNegated: negation === "!",
      },
    ];
  }
  const matches = (path: string, isFolder: boolean) =>
    slash ? (isFolder && matchesPath(path)) || isInside(path) : matchesPath(path);
  return [{ matches, isNegated: negation === "!" }];
}
