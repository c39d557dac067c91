import { execFileSync, spawnSync } from "node:child_process";
import fc from "fast-check";
import { expect, it } from "vitest";
import { compileGlob as compileFileset } from "../../../cli/terraform/paths/glob.js";
import { Globs } from "../../../client/files/globs.js";
import { toRawPath } from "../../../client/files/paths.js";
import { compileGlob } from "../../../model/glob-matcher.js";
import { ARTIFACT_DIALECT, findArtifactProblem } from "../../../model/globs.js";
import { makeTree } from "../../support/files.js";
import { needsProgram, newLab } from "../../support/fixtures.js";

it.for([
  { glob: "[!a]*", takes: "b1", leaves: "a1" },
  { glob: "[^a]*", takes: "b1", leaves: "a1" },
  { glob: "app/(shop)/*.js", takes: "app/(shop)/page.js", leaves: "app/shop/page.js" },
  { glob: "report (1)*", takes: "report (1).pdf", leaves: "report 1.pdf" },
  { glob: "app/(shop)/[id]/page.js", takes: "app/(shop)/[id]/page.js", leaves: "app/(shop)/x/page.js" },
  { glob: "*.@(js|ts)", takes: "a.ts", leaves: "a.go" },
])("reads $glob as a shell does", ({ glob, takes, leaves }) => {
  const selection = new Globs([glob]).toWalkFilter();
  expect([takes, leaves].filter((path) => selection.takes(path, false))).toEqual([takes]);
});

const takes = (glob: string, path: string) => new Globs([glob]).toWalkFilter().takes(toRawPath(path), false);

it.for([
  ["{a,b/{c,d}}.txt", "b/d.txt", "b/a.txt"],
  ["shard-{08..11}", "shard-09", "shard-9"],
  ["{a}", "{a}", "a"],
  ["a[!x]b", "a-b", "a/b"],
  ["a[+-0]b", "a.b", "a/b"],
  ["?.txt", "\u{1f600}.txt", "ab.txt"],
  ["a**b", "axb", "a/b"],
  ["+(ab|c).$", "abcab.$", "a.$"],
])("reads %s", ([glob, taken, left]) => {
  expect([takes(glob, taken), takes(glob, left)]).toEqual([true, false]);
});

it("matches what would take a backtracking engine, or expanded braces, for ever", () => {
  const name = "a".repeat(255);
  for (const glob of [`${"*a".repeat(400)}*[b]`, `${"{a,*}".repeat(190)}[b]`, "+(+(a|aa))[b]"]) {
    expect([takes(glob, name), compileFileset(glob)(name)]).toEqual([false, false]);
  }
  expect(takes("{a,b}".repeat(199), "ab".repeat(100).slice(1))).toBe(true);
});

it.for([
  ["{1..999999999}", "1000 numbers at most"],
  ["{1..600}{1..600}", "1000 numbers at most"],
  [`${"{a,".repeat(21)}${"}".repeat(21)}`, "nest 20 deep at most"],
  ["?".repeat(501), "500 wildcards at most"],
  ["dist/!(*.map)", "another glob that starts with !"],
])("refuses %s", ([glob, problem]) => {
  expect(findArtifactProblem(glob)).toContain(problem);
});

it("either refuses any text or matches with it, and matches an escaped name only to itself", () => {
  const text = fc.string({
    unit: fc.constantFrom(..."ab/*?[]{}(),|!^-\\.:@+$\né\u{1f600}"),
    minLength: 1,
    maxLength: 12,
  });
  const property = fc.property(text, text, (glob, path) => {
    if (!findArtifactProblem(`x${glob}`)) compileGlob(`x${glob}`, ARTIFACT_DIALECT)(`x${path}${glob}`);
    const matches = compileGlob(glob.replace(/./gsu, "\\$&"), ARTIFACT_DIALECT);
    expect([matches(glob), matches(path)]).toEqual([true, path === glob]);
  });
  fc.assert(property, { numRuns: 2000, seed: 7470 });
});

it("agrees with bash on which files a glob names", (context) => {
  const bash = needsProgram(context, "bash");
  if (spawnSync(bash, ["-O", "globstar", "-c", ""]).status !== 0) context.skip("this bash has no globstar");
  const paths = ["", "a/", "b/", "a/b/", "a/b/a/"].flatMap((folder) =>
    ["x", "ab.o", ".y"].map((name) => folder + name),
  );
  const cwd = makeTree(newLab(), Object.fromEntries(paths.map((path) => [path, ""])));
  const step = fc.constantFrom("a", "b", "x", "*", "**", "?", "*.o", "[!a]*", "{a,b}", "{x,a/*}", "@(a|x)", "*(a|b).o");
  const globs = fc
    .sample(fc.array(step, { minLength: 1, maxLength: 4 }), { numRuns: 300, seed: 7470 })
    .map((steps) => steps.join("/"));
  const script = globs.map((glob) => `for f in ${glob}; do [ -f "$f" ] && printf '%s ' "$f"; done; echo`).join("\n");
  const lines = execFileSync(bash, ["-O", "globstar", "-O", "dotglob", "-O", "extglob", "-c", script], {
    cwd,
    encoding: "utf8",
  }).split("\n");
  for (const [index, glob] of globs.entries())
    expect(new Set(paths.filter(compileGlob(glob, ARTIFACT_DIALECT))), glob).toEqual(
      new Set(lines[index].split(" ").filter(Boolean)),
    );
});
