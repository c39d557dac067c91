import { RE2JS } from "re2js";
import { type GlobDialect, translateGlob } from "./globs.js";

export type PathMatcher = (path: string) => boolean;

// `testExact` is faster since it caches an automaton, whose states can double with each wildcard. A matcher keeps none.
const MAX_CACHED_WILDCARDS = 6;

/**
 * Throws if the glob is past a limit. The expression is compiled only once a path contains the glob's literal text,
 * which for most globs of an ignore file never happens.
 */
export function compileGlob(glob: string, dialect?: GlobDialect): PathMatcher {
  const { source, literals, wildcards } = translateGlob(glob, dialect);
  if (wildcards === 0) return (path) => path === (literals[0] ?? "");
  let expression: RE2JS | undefined;
  return (path) => {
    if (!literals.every((literal) => path.includes(literal))) return false;
    expression ??= RE2JS.compile(source, RE2JS.DOTALL);
    return wildcards <= MAX_CACHED_WILDCARDS ? expression.testExact(path) : expression.matcher(path).matches();
  };
}
