import { expect, it } from "vitest";
import { readJobFile } from "../../../cli/specs/job-file.js";
import { When } from "../../../client/index.js";
import { written } from "./support.js";

const read = (text: string, only?: string[]) => readJobFile(written({ "ci.yaml": text }), only);

it.each([
  ["needs: a\n    when: alwys", '6: `when` cannot be "alwys": did you mean `always`?'],
  ["when: always", "5: `when` needs `needs`"],
  ["alow-failure: true", "5: unknown key `alow-failure`: did you mean `allow-failure`?"],
  ["continue-on-error: true", "5: unknown key `continue-on-error`: did you mean `allow-failure`?"],
  ["manual: true", "5: unknown key `manual`: did you mean `approve`?"],
  ["approve: maybe", '5: `approve` cannot be "maybe"'],
  ["resume: true", "5: `resume` needs `artifact`"],
])("names the line and the remedy for %j", async (lines, message) => {
  await expect(read(`jobs:\n  a: {run: x}\n  b:\n    run: x\n    ${lines}\n`)).rejects.toThrow(`ci.yaml:${message}`);
});

it("applies a default `when` or `resume` only to the jobs that it can apply to", async () => {
  const jobs = await read(`defaults: {run: x, when: Always, resume: yes}
jobs: {a: {artifact: out}, b: {needs: a}, c: {needs: a, when: success}, d: {when: success, ALLOW_FAILURE: on}}`);
  expect(jobs.map(({ spec }) => [spec.when, spec.resume, spec.allowFailure])).toEqual([
    [When.UNSPECIFIED, true, false],
    [When.ALWAYS, false, false],
    [When.UNSPECIFIED, false, false],
    [When.UNSPECIFIED, false, true],
  ]);
});

it("keeps only the jobs that are asked for, with all that they need", async () => {
  const file = `defaults: {run: x}
jobs: {ship: {needs: "test:in"}, test: {needs: b}, b: {name: "build:all"}, lint: {}, docs: {}}`;
  const listNames = async (...only: string[]) => (await read(file, only)).map(({ spec }) => spec.name);
  expect(await listNames("ship")).toEqual(["ship", "test", "build:all"]);
  expect(await listNames("lint", "build:all")).toEqual(["build:all", "lint"]);
  await expect(listNames("tset")).rejects.toThrow("did you mean `test`?");
});
