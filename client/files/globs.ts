import picomatch from "picomatch";
import { type RawPath, textOf } from "./paths.js";
import type { Selection } from "./walk.js";

// With the flag, a wildcard takes a newline in a name too. Without `posix`, [!a] would match only ! and a.
const OPTIONS = { dot: true, flags: "s", nonegate: true, posix: true, windows: false };
// The library takes these for a group of a regular expression, though a shell would not.
const PLAIN_PARENTHESES = /(?<![?*+@!\\])\(([^()|]*)\)/g;

/** What some glob matches, or is in a folder that one does, less what the globs that start with ! match. */
export class Globs {
  readonly #wanted;
  readonly #unwanted;
  readonly #unmatched: Set<string>;

  constructor(globs: readonly string[]) {
    const wanted = globs.filter((glob) => !glob.startsWith("!"));
    this.#wanted = wanted.map(compile);
    this.#unwanted = globs.filter((glob) => glob.startsWith("!")).map((glob) => compile(glob.slice(1)));
    this.#unmatched = new Set(wanted);
  }

  /** Those that have matched nothing so far. */
  get unmatched(): string[] {
    return [...this.#unmatched];
  }

  selection(takesAll = false): Selection {
    return {
      takes: (path, isFolder) => {
        const text = textOf(path);
        const matching = this.#wanted.filter(({ matches }) => matches(text, isFolder));
        for (const { glob } of matching) this.#unmatched.delete(glob);
        return (takesAll || matching.length > 0) && !this.#excludes(path, isFolder);
      },
      enter: (path, isTaken) => {
        const isWorthIt = isTaken || this.#wanted.some(({ mayBeIn }) => mayBeIn(textOf(path)));
        return isWorthIt && !this.#excludes(path, true) ? this.selection(isTaken) : undefined;
      },
    };
  }

  #excludes(path: RawPath, isFolder: boolean): boolean {
    return this.#unwanted.some(({ matches }) => matches(textOf(path), isFolder));
  }
}

function compile(glob: string) {
  const steps = glob.split("/").filter((step) => step !== "" && step !== ".");
  const pattern = steps.join("/") || "**";
  const isMatch = picomatch(pattern.replace(PLAIN_PARENTHESES, "\\($1\\)"), OPTIONS);
  const firstWild = steps.findIndex((step) => /[*?[\]{}()\\"|]/.test(step));
  const fixed = firstWild < 0 ? steps : steps.slice(0, firstWild);
  const deepest = pattern.includes("**") ? Number.POSITIVE_INFINITY : steps.length;
  return {
    glob,
    matches: (path: string, isFolder: boolean) => isMatch(path) && (isFolder || !glob.endsWith("/")),
    mayBeIn(folder: string): boolean {
      const names = folder.split("/");
      return names.length < deepest && fixed.every((step, depth) => step === (names[depth] ?? step));
    },
  };
}
