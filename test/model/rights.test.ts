import { expect, it } from "vitest";
import {
  findPatternProblem,
  findRole,
  includesRight,
  intersectRights,
  listScopeRights,
  matchesPattern,
  overlaps,
  type Right,
} from "../../model/rights.js";
import { ROLES } from "../../model/roles.js";

const spell = (letters: string[], length: number): string[] =>
  length === 0 ? [""] : ["", ...spell(letters, length - 1).flatMap((rest) => letters.map((letter) => letter + rest))];

const NAMES = spell(["a", "b"], 5).slice(1);
const PLACES = ["p", "q"].flatMap((pool) =>
  [undefined, ...NAMES.slice(0, 8)].map((workspace) => ({ pool, workspace })),
);
const RIGHTS: Right[] = (["viewer", "operator"] as const).flatMap((role) =>
  [null, "p", "q"].flatMap((pool) =>
    [[], ["*"], ["a*"], ["*b"], ["ab"], ["a*b"], ["a*", "*a"]].map((patterns) => ({ role, pool, patterns })),
  ),
);
const rank = (rights: Right[], place) => ROLES.indexOf(findRole(rights, place));

it("matches every short pattern as a regular expression would", () => {
  for (const pattern of spell(["a", "b", "*"], 5)) {
    const expression = new RegExp(`^${pattern.replaceAll("*", ".*")}$`);
    const matched = NAMES.filter((name) => matchesPattern(pattern, name));
    expect(matched, pattern).toEqual(NAMES.filter((name) => expression.test(name)));
  }
  expect(matchesPattern("a.b", "axb")).toBe(false);
  expect(matchesPattern(`${"*a".repeat(44)}b`, "a".repeat(90))).toBe(false);
});

it("refuses the wildcards that it does not have", () => {
  for (const pattern of ["", "a?", "{a,b}", "a,b", "[ab]", "a b", "a%"])
    expect(findPatternProblem(pattern)).toContain("staging-*");
  expect(findPatternProblem("team_1.*-prod")).toBeUndefined();
});

it("gives a right on every workspace nothing else in a pool", () => {
  const rights = listScopeRights({ role: "admin", pools: ["p"], workspaces: ["*"] });
  const places = [{ pool: "p", workspace: "w" }, { pool: "p" }, { pool: "q", workspace: "w" }];
  expect(places.map((place) => findRole(rights, place))).toEqual(["admin", undefined, undefined]);
});

it("gives an intersection the lower of the two roles in every place", () => {
  const isWrong = (a: Right, b: Right) => {
    const both = intersectRights([a], [b]);
    return PLACES.some((place) => rank(both, place) !== Math.min(rank([a], place), rank([b], place)));
  };
  expect(RIGHTS.flatMap((a) => RIGHTS.filter((b) => isWrong(a, b)).map((b) => [a, b]))).toEqual([]);
});

it("says that two patterns overlap exactly if some name matches both", () => {
  const toRight = (pattern: string): Right => ({ role: "viewer", pool: null, patterns: [pattern] });
  const matching = spell(["a", "b", "*"], 3).map((pattern) => ({
    pattern,
    names: ["", ...NAMES].filter((name) => matchesPattern(pattern, name)),
  }));
  const pairs = matching.flatMap((a) => matching.map((b) => [a, b]));
  const isWrong = ([a, b]) =>
    overlaps(toRight(a.pattern), toRight(b.pattern)) !== a.names.some((name) => b.names.includes(name));
  expect(pairs.filter(isWrong)).toEqual([]);
});

it("never says that a right includes one that reaches further", () => {
  const included = RIGHTS.flatMap((a) => RIGHTS.filter((b) => includesRight([a], b)).map((b) => [a, b]));
  expect(included.length).toBeGreaterThan(2 * RIGHTS.length);
  expect(included.filter(([a, b]) => PLACES.some((place) => rank([b], place) > rank([a], place)))).toEqual([]);
});
