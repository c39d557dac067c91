import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Ajv } from "ajv";
import { expect, it } from "vitest";
import { parse } from "yaml";
import { readJobFile } from "../../../cli/specs/job-file.js";
import { UsageError } from "../../../cli/terminal/failure.js";
import { savedEveryWay, written } from "./support.js";

const page = (name: string) => readFileSync(new URL(`../../../docs/${name}`, import.meta.url), "utf8");
const validate = new Ajv({ allowUnionTypes: true }).compile(JSON.parse(page("job-file.schema.json")));
const suitsEditors = (text: string) => validate(parse(text, { merge: true }));
const specsOf = async (text: string | Buffer) => (await readJobFile(written({ f: text }))).map(({ spec }) => spec);
const inJob = (...lines: string[]) => `jobs:\n  a:\n    run: x\n${lines.map((line) => `    ${line}\n`).join("")}`;

const CLEAN = `defaults:
  timeout: 30m
  env: { SHARED: a, SUITE: all }
  artifact: [log]
  max-parallel: 2
jobs:
  build:
    run: |
      make
      make dist
    artifact: ["dist/**"]
  1.10:
    needs: [build]
    count: 4
    timeout: null
    env: { SUITE: unit, VERSION: 1.10, ANSWER: no, ZIP: 0123, HEX: 0x1F, NONE: null, EMPTY: }
    run: [test, 010, {}, true]
`;

it("reads a job file the same however it was saved, and keeps values as typed", async () => {
  const clean = await specsOf(CLEAN);
  expect(clean).toMatchObject([
    {
      name: "build",
      timeout: { seconds: 1800n },
      env: { SUITE: "all" },
      artifacts: ["dist/**"],
      kind: { value: { argv: ["/bin/sh", "-c", "set -e; make\nmake dist\n"] } },
    },
    {
      name: "1.10",
      needs: ["build"],
      artifacts: ["log"],
      batch: { count: 4, maxParallel: 2 },
      env: {
        SHARED: "a",
        SUITE: "unit",
        VERSION: "1.10",
        ANSWER: "no",
        ZIP: "0123",
        HEX: "0x1F",
        NONE: "null",
        EMPTY: "",
      },
      kind: { value: { argv: ["test", "010", "{}", "true"] } },
    },
  ]);
  expect([clean[0].batch, clean[1].timeout]).toEqual([undefined, undefined]);
  for (const content of savedEveryWay(CLEAN)) expect(await specsOf(content)).toEqual(clean);
});

it.each([
  ["needs: b, c", "needs: [b, c]"],
  ["Artifacts: out", "artifact: [out]"],
  ["artifact: |\n      one\n      two", "artifact: [one, two]"],
  ["artifact: [*list, three]", "artifact: [one, two, three]"],
  ["env: [A=1, B=2=3]", "env: {A: 1, B: 2=3}"],
  ["env:\n    - A: 1", "env: A=1"],
  ["QUEUE_TIMEOUT: 60\n    maxPerAgent: '2.0'", "queue-timeout: 1m\n    max-per-agent: 2"],
  ["fence: No\n    all-or-nothing: off\n    env:", "fence: false"],
  ["Retries: 1\n    <<: [*base, {pool: other, grace: 1}]", "retries: 1\n    pool: gpu\n    grace: 1"],
])("takes %j for %j", async (loose, plain) => {
  const anchors = "x-base: &base {retries: 5, pool: gpu}\n.list: &list [one, two]\n";
  const file = (lines: string) => `---\n${anchors}${inJob(lines)}  b: {run: x}\n  c: {run: x}\n`;
  expect(await specsOf(file(loose))).toEqual(await specsOf(file(plain)));
  expect(suitsEditors(file(plain))).toBe(true);
});

it("takes jobs in a list, and a name that is not the key", async () => {
  const expected = await specsOf("jobs: {Build: {run: x}, b: {run: x, needs: Build}}");
  expect(await specsOf("jobs: [{name: Build, run: x}, {name: b, run: x, needs: Build}]")).toEqual(expected);
  expect(await specsOf("jobs: {a: {name: Build, run: x}, b: {run: x, needs: a}}")).toEqual(expected);
});

it("finds paths from the job file's folder", async () => {
  const file = written({
    "ci/jobs.yaml": inJob("input: [.., /etc/hosts]", "env-file: vars", "each-line: ../hosts"),
    "ci/vars": "A=1",
    hosts: "web",
  });
  expect(await readJobFile(file)).toMatchObject([
    { inputs: [join(dirname(file), ".."), "/etc/hosts"], spec: { env: { A: "1" }, batch: { items: ["web"] } } },
  ]);
});

const WRONG_IN_SHAPE: [string, RegExp][] = [
  [inJob("timout: 5m"), /:4: unknown key `timout`: did you mean `timeout`\?$/],
  [inJob("depends_on: b"), /:4: .*did you mean `needs`/],
  [inJob("constructor: b"), /:4: unknown key `constructor`: a job takes/],
  ["job:\n  a: {run: x}", /:1: .*did you mean `jobs`/],
  [`${inJob()}  timeout: 5m`, /:4: `timeout` stands where a job does.*indent it/],
  [inJob("timeout: soon"), /:4: `timeout` cannot be "soon": expected a duration/],
  [inJob("strategy: spraed"), /:4: .*did you mean `spread`/],
  [inJob("count: 0"), /:4: .*from 1 to/],
  [inJob("pool: [a]"), /:4: `pool` takes one value/],
  [inJob("env:", "  - A=1", "  - B"), /:6: .*expected NAME=VALUE/],
  [inJob("env: {A: [1]}"), /:4: the value of `A` is a list/],
  ["defaults: {name: x}\njobs: {a: {run: x}}", /:1: each job has a name of its own/],
  ["jobs:\n  a: {run: []}", /:2: `run` is empty/],
  ["", /:1: there are no jobs/],
  ["- a", /:1: expected a map/],
];

const WRONG_OTHERWISE: [string, RegExp][] = [
  [inJob("run: y"), /:4: `run` is already given on line 3/],
  [inJob("max_per_agent: 1", "Max-Per-Agent: 2"), /:5: .*already given on line 4/],
  [`${inJob()}  a: {run: y}`, /:4: `a` is already given on line 2/],
  [`${inJob("needs:", "  - biuld")}  build: {run: x}`, /:5: `a` needs `biuld`.*did you mean `build`/],
  [`${inJob("needs: b")}  b:\n    run: x\n    needs: a`, /:7: .*cycle: `a` needs `b` needs `a`/],
  [`${inJob("needs: b", "name: b")}  b: {run: x}`, /:4: .*shares the name/],
  [inJob("max-failures: 1"), /:4: `max-failures` is only for a batch; add `count`/],
  [inJob("each-line: absent"), /:4: cannot read .*absent/],
  ["jobs:\n  a:\n    run:\n      - make\n      - make test\n", /:3: .*"make test" looks like a command/],
  [inJob("env:", "  A=1", "  B=2"), /:5: `env` has several lines/],
  [inJob("env: {A=1: 2}"), /:4: write "NAME: VALUE"/],
  [inJob("env: {HOSTS: a,b}"), /:4: expected ": " after `b`/],
  [inJob("env:\u00a0x", "pool: y"), /:4: this line has a no-break space/],
  ["jobs:\n  a:\n    run:\u00a0make\n", /:3: this line has a no-break space/],
  ["jobs:\n  a:\n    run:\u00a0make\n    pool:\u00a0x\n", /:3: this line has a no-break space/],
  [inJob("env:", "  A:\u202f1"), /:5: this line has a no-break space/],
  [inJob("artifact:", "  -\u00a0out"), /:5: this line has a no-break space/],
  [inJob("require:", "  - os=a", "  - os=b"), /:6: .*"os" is given two different values/],
  [inJob("resource: {memory: 512}"), /:4: .*needs a unit/],
  ['// Jobs\n{"jobs": {}}', /:1: a comment starts with #/],
  ["```yaml\njobs:\n```", /:1: this line is Markdown/],
  [inJob("input: absent"), /:4: .*absent/],
  [inJob("artifact: [*.log]"), /:4: .*starts with \* needs quotes/],
  [inJob("before: ! grep x"), /:4: .*starts with ! needs quotes/],
  [inJob("before: echo a: b"), /:4: .*put quotes around/],
  [inJob('before: "\\0"'), /:4: .*NUL/],
  ["jobs:\n  a:\n    pool: x", /:2: job `a` has no command/],
  ["jobs:\n  a:\n    run:\n      - npm ci\n      - npm test", /:3: .*write `run: \|`/],
  ["jobs:\n  a:\n\trun: x", /:3: this line is indented with a tab/],
  [`${inJob()}---\njobs:`, /:4: the file must be one YAML document/],
  ["x-a: &a [*a]", /:1: no anchor `&a` ends above this/],
  [`jobs: ${"[".repeat(5000)}${"]".repeat(5000)}`, /:1: this is nested too deep/],
  [`jobs:\n  ${"- ".repeat(500_000)}`, /:2: this is nested too deep/],
  [`x-a: [${"a,".repeat(250_000)}]`, /:1: the file passes the limit of 400000 keys, values and marks/],
  [`#${" ".repeat(2 << 20)}`, /larger than the limit of 2 MiB/],
  [
    `x-0: &0 {a: b}\n${Array.from({ length: 40 }, (_, n) => `x-${n + 1}: &${n + 1} {<<: [*${n}, *${n}]}\n`).join("")}`,
    /:\d+: with its aliases and defaults written out/,
  ],
  [
    `defaults: {run: ${"x".repeat(100_000)}}\njobs:\n${Array.from({ length: 400 }, (_, n) => `  j${n}:\n`).join("")}`,
    /:\d+: with its aliases and defaults written out/,
  ],
];

it.each([...WRONG_IN_SHAPE, ...WRONG_OTHERWISE])("names the line and the remedy, case %#", async (text, message) => {
  const error = await specsOf(text).catch((error) => error);
  expect(error).toBeInstanceOf(UsageError);
  expect(error.message).toMatch(message);
});

it("has a schema that takes good files, and marks those of a wrong shape", async () => {
  const examples = [...page("reference/job-files.md").matchAll(/```yaml\n(.*?)```/gs)].map(([, text]) => text);
  expect(examples).not.toEqual([]);
  for (const text of [CLEAN, ...examples]) {
    expect(await specsOf(text)).not.toEqual([]);
    expect(suitsEditors(text), text).toBe(true);
  }
  expect(WRONG_IN_SHAPE.filter(([text]) => suitsEditors(text))).toEqual([]);
});
