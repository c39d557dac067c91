import { compileGlob } from "../../model/glob-matcher.js";
import { ARTIFACT_DIALECT } from "../../model/globs.js";
import { decodePath, type RawPath } from "./paths.js";
import type { WalkFilter } from "./walk.js";

const WILDCARD = /[*?[\]{}()\\|]/;

/**
 * Selects what any glob matches, with the contents of any folder that one matches, less what the globs that start with
 * ! match.
 */
export class Globs {
  readonly #includes;
  readonly #exclusions;
  readonly #unmatched: Set<string>;

  constructor(globs: readonly string[]) {
    const wanted = globs.filter((glob) => !glob.startsWith("!"));
    this.#includes = wanted.map(compile);
    this.#exclusions = globs.filter((glob) => glob.startsWith("!")).map((glob) => compile(glob.slice(1)));
    this.#unmatched = new Set(wanted);
  }

  /** The globs that have matched nothing so far. */
  get unmatched(): string[] {
    return [...this.#unmatched];
  }

  toWalkFilter(takesAll = false): WalkFilter {
    return {
      takes: (path, isFolder) => {
        const text = decodePath(path);
        const candidates = takesAll ? this.#includes.filter(({ glob }) => this.#unmatched.has(glob)) : this.#includes;
        const matching = candidates.filter(({ matches }) => matches(text, isFolder));
        for (const { glob } of matching) this.#unmatched.delete(glob);
        return (takesAll || matching.length > 0) && !this.excludes(path, isFolder);
      },
      enter: (path, isTaken) => {
        const shouldEnter = isTaken || this.#includes.some(({ mayMatchInside }) => mayMatchInside(decodePath(path)));
        return shouldEnter && !this.excludes(path, true) ? this.toWalkFilter(isTaken) : undefined;
      },
    };
  }

  matches(path: RawPath, isFolder: boolean): boolean {
    return this.#includes.some(({ matches }) => matches(decodePath(path), isFolder));
  }

  excludes(path: RawPath, isFolder: boolean): boolean {
    return this.#exclusions.some(({ matches }) => matches(decodePath(path), isFolder));
  }

  /**
   * Whether a glob names this folder by a path segment of its own. As in a shell, `**` alone does not go through a
   * link.
   */
  leadsInto(folder: RawPath): boolean {
    return this.#includes.some(({ leadsInto }) => leadsInto(decodePath(folder)));
  }
}

function compile(glob: string) {
  const steps = glob.split("/").filter((step) => step !== "" && step !== ".");
  // A folder brings all that is in it, so a final `**` adds nothing.
  const named = steps.slice(0, steps.findLastIndex((step) => step !== "**") + 1);
  const isMatch = compileGlob(named.join("/") || "**", ARTIFACT_DIALECT);
  const isForFolders = glob.endsWith("/") || (named.length < steps.length && /[*?]/.test(named.at(-1) ?? ""));
  const firstWild = steps.findIndex((step) => WILDCARD.test(step));
  const fixed = firstWild < 0 ? steps : steps.slice(0, firstWild);
  const firstDeep = steps.findIndex((step) => step.includes("**"));
  const mayMatchInside = (folder: string) => {
    const names = folder.split("/");
    const isShallow = firstDeep >= 0 || names.length < steps.length;
    return isShallow && fixed.every((step, depth) => step === (names[depth] ?? step));
  };
  return {
    glob,
    matches: (path: string, isFolder: boolean) => (isFolder || !isForFolders) && isMatch(path),
    mayMatchInside,
    leadsInto(folder: string): boolean {
      const names = folder.split("/");
      const isNamed = firstDeep < 0 || names.length <= firstDeep || steps.slice(0, -1).includes(names.at(-1) ?? "");
      return isNamed && mayMatchInside(folder);
    },
  };
}
