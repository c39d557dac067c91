import { create } from "@bufbuild/protobuf";
import fc from "fast-check";
import { expect, it } from "vitest";
import { readJobFile } from "../../../cli/specs/job-file.js";
import { LocalFiles } from "../../../cli/specs/local-files.js";
import { formatMemberFolder } from "../../../model/sweeps/folders.js";
import { findSweepProblem, readItemVariables } from "../../../model/sweeps/items.js";
import { buildMatrix, formatAxisValues, parseAxis } from "../../../model/sweeps/matrix.js";
import { JobSpecSchema } from "../../../proto/gen/muster/v1/job_pb.js";
import { savedEveryWay, written } from "./support.js";

const readCsv = (content: string | Buffer) => new LocalFiles(".").readRows(written({ "rows.csv": content }));
const readJob = async (lines: string, files = {}) =>
  (await readJobFile(written({ "jobs.yaml": `jobs:\n  a:\n    run: make\n    ${lines}\n`, ...files })))[0].spec;

it("reads a CSV file however a spreadsheet saved it", async () => {
  const expected = {
    variables: ["lr", "note"],
    rows: [
      ["0.10", 'a, "b"; c'],
      ["007", ""],
      ["1e-3", "é\nf"],
    ],
  };
  const save = (by: string) => `lr${by}note\n0.10${by}"a, ""b""; c"\n007${by}\n1e-3${by}"é\nf"\n`;
  const files = [
    ...savedEveryWay(save(",")),
    ...[";", "\t", "|", ", "].map(save),
    `sep=;\n${save(";")}`,
    `Sweep of March,\n,\n${save(",")},\n,\n`,
    `Rates, first try\n${save(";")}`,
    save(",").replace("note", "note,,"),
  ];
  for (const file of files) expect(await readCsv(file)).toEqual(expected);
  expect(await readCsv("url\na;b\nc|d\n")).toEqual({ variables: ["url"], rows: [["a;b"], ["c|d"]] });
  expect((await readCsv("option\nsep=:\nquiet\n")).rows).toEqual([["sep=:"], ["quiet"]]);
  for (const rows of ["None,a\n10,b", "full,0.1\n10,0.2", "10,a\nfull,b"])
    expect((await readCsv(`depth,x\n${rows}`)).rows).toHaveLength(2);
});

it.each([
  ["a,PATH\n1,2", /:1: .*PATH would replace a variable that Muster sets/],
  ["a,MUSTER_JOB_ID\n1,2", /:1: .*MUSTER_JOB_ID would replace/],
  ["a,HOME\n1,2", /:1: .*HOME would replace/],
  ["a,PWD\n1,2", /:1: .*a shell sets PWD itself/],
  ["a,learning rate\n1,2", /:1: .*write learning_rate/],
  ["0.1,32\n0.2,64", /:1: this row names the variables/],
  ["a,a\n1,2", /:1: .*a is given twice/],
  ["a,b\n1,2\n3", /:3: this row has 1 value, and line 1 names 2/],
  ["a\n0,5", /:2: column 2 has a value here, but no name on line 1/],
  ["a,b\n1,2\na,b", /:3: this row repeats the names/],
  ['a,b\n1,2\n3,"4\n5,6', /:3: a quoted value/],
  ["a,b\nx,1\ny,2\nTotal,3", /:4: this row looks like a total/],
  ["model,rate,time\n,1/s,min\nsmall,0.1,5\nlarge,1e-3,50", /:2: this row looks like units/],
  ["rate\n-\n0.1\n0.2", /:2: this row looks like units/],
  ["size,time\n(bytes),[s]\n1k,5m\n2k,1h", /:2: this row looks like units/],
  ["Sweep,March\nmodel,rate\nsmall,0.1", /:2: .*names below a title/],
  ["Sweep of March\nrate\n0.1", /:1: .*if the row is a title, remove it/],
  ["a,b\n", /has no rows of values/],
])("refuses the CSV file %j", async (text, message) => {
  await expect(readCsv(text)).rejects.toThrow(message);
});

it("makes a member of each combination, with values as they were typed", async () => {
  const { batch } = await readJob('matrix: { PY: [3.10, 010], OPT: ["a,b c", no] }');
  expect(batch).toMatchObject({
    variables: ["PY", "OPT"],
    items: ['PY=3.10 OPT="a,b c"', "PY=3.10 OPT=no", 'PY=010 OPT="a,b c"', "PY=010 OPT=no"],
  });
  const crossed = await readJob("each-row: r.csv\n    matrix: SEED=1,2", { "r.csv": "lr\n0.1" });
  expect(crossed.batch?.items).toEqual(["lr=0.1 SEED=1", "lr=0.1 SEED=2"]);
});

it("gives every member exactly its values, whatever they are", () => {
  const text = fc.string({ unit: fc.constantFrom(...'aB=, "\\\n\r\t\u2028né') });
  const property = fc.property(text, text, (A, B) => {
    expect(parseAxis(`A=${formatAxisValues([A, B])}`)).toEqual(["A", [A, B]]);
    const batch = buildMatrix({ A: [A], B: [B] });
    expect(findSweepProblem(create(JobSpecSchema, { batch }))).toBeUndefined();
    expect(readItemVariables(batch.items[0])).toEqual({ A, B });
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

it("refuses a command that would get a variable's name in place of its value", () => {
  const batch = buildMatrix({ rate: ["1"] });
  const check = (argv) =>
    findSweepProblem(create(JobSpecSchema, { batch, kind: { case: "command", value: { argv } } }));
  for (const argv of [
    ["t", "{rate}"],
    ["t", "--lr=$rate"],
    ["t", "$rate"],
    ["sh", "-c", "t --lr {rate} -v"],
  ])
    expect(check(argv)).toContain(`sh -c 'COMMAND "$rate"'`);
  for (const argv of [
    ["sh", "-c", "$rate"],
    ["sh", "-c", "t --lr $rate"],
    ["py", "print(f'{rate}')"],
    ["t", "{x}"],
  ])
    expect(check(argv)).toBeUndefined();
});

const TEN = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]";

it.each([
  ["matrx: { A: [1] }", "did you mean `matrix`?"],
  ["matrix: { A: [] }", "A lacks a value"],
  ["matrix: { node-version: [20] }", "write node_version"],
  ["matrix: { include: [{ A: 1 }] }", "`include` takes a list of plain values"],
  ["matrix: A=1,2,B=3", "looks like another variable"],
  ["matrix: { A: [1] }\n    count: 2", "`matrix` does not go with `count`"],
  [`matrix: { ${[..."ABCDEFG"].map((name) => `${name}: ${TEN}`)} }`, "the limit"],
  ["cache: ~/.npm", "a cache is a folder inside the job's folder"],
  ["cache-key: package-lock.json", "`cache-key` needs `cache`"],
  ["git: ../app", "a repository's URL is"],
  ["repo: https://git.example/app", "did you mean `git`?"],
  ["git-secret: token", "`git-secret` needs `git`"],
])("names the line and the cause of %j", async (lines, message) => {
  const error = await readJob(lines).catch((error) => error);
  expect(error.message).toContain("jobs.yaml:4: ");
  expect(error.message).toContain(message);
});

it("names a member's folder safely", () => {
  const labels = ['A=1 B="x y"', "../../etc", "///", "é".repeat(300)];
  expect(labels.map((label, index) => formatMemberFolder(index, label))).toEqual([
    "0-A=1_B=x_y",
    "1-etc",
    "2",
    `3-${"é".repeat(60)}`,
  ]);
});
