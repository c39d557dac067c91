import { dirname, resolve } from "node:path";
import { toJson } from "@bufbuild/protobuf";
import { Command } from "commander";
import { expect, it } from "vitest";
import { AGENT_SETTINGS } from "../../../cli/daemons/agent.js";
import { addSettings } from "../../../cli/flags/settings.js";
import { addJobFlags, buildJobFromFlags } from "../../../cli/specs/flags.js";
import { readJobFile } from "../../../cli/specs/job-file.js";
import { LocalFiles } from "../../../cli/specs/local-files.js";
import { addPlanFlags } from "../../../cli/terraform/flags.js";
import { JobSpecSchema } from "../../../client/index.js";
import { JOB_OPTIONS } from "../../../model/options/options.js";
import { savedEveryWay, written } from "./support.js";

const newCommand = () => new Command().exitOverride().configureOutput({ outputError() {} });

async function fromFlags(flags: string[]) {
  return buildJobFromFlags(addJobFlags(newCommand()).parse(flags, { from: "user" }), ["true"]);
}

it("gives the same job for every option, as a flag and as a key", async () => {
  const [envFile, items] = [written({ env: "A=file\nB=file" }), written({ items: "x\ny" })];
  const sets = [
    {
      given: {
        env: "A=flag",
        "env-file": envFile,
        timeout: "1m",
        retries: "2",
        "stop-signal": "int",
        grace: "0",
        fence: true,
        before: "b",
        after: "a",
        pool: "p",
        require: "OS=linux,zone=eu",
        resource: "memory=1Ki",
        priority: "-5",
        group: "deploy:eu:2",
        needs: `job_${"0".repeat(18)}`,
        when: "Always",
        "allow-failure": true,
        approve: true,
        resume: true,
        "queue-timeout": "90",
        "max-per-agent": "1",
        exclusive: true,
        "each-line": items,
        "max-parallel": "3",
        "max-failures": "4",
        placeholder: "@",
        input: resolve("."),
        artifact: "out/{a,b}",
      },
      spec: {
        env: { A: "flag", B: "file" },
        timeout: "60s",
        retries: 2,
        stopSignal: "SIGINT",
        grace: "0s",
        fence: true,
        before: "b",
        after: "a",
        pool: "p",
        require: { os: "linux", zone: "eu" },
        resources: { memory: 1024 },
        priority: -5,
        group: { name: "deploy:eu", limit: 2 },
        needs: [`job_${"0".repeat(18)}`],
        when: "WHEN_ALWAYS",
        allowFailure: true,
        approve: true,
        resume: true,
        queueTimeout: "90s",
        maxPerAgent: 1,
        exclusive: true,
        artifacts: ["out/{a,b}"],
        batch: { items: ["x", "y"], maxParallel: 3, maxFailures: 4, placeholder: "@" },
      },
    },
    {
      given: {
        isolation: true,
        strategy: "Each",
        count: "2",
        "all-or-nothing": true,
        "skip-offline": true,
        workdir: "/srv",
      },
      spec: { strategy: "STRATEGY_EACH", batch: { count: 2, allOrNothing: true, skipOffline: true }, workdir: "/srv" },
    },
    {
      given: { secret: "TOKEN", "secret-file": "KEY=deploy-key", identity: "JWT=api://a=b" },
      spec: {
        secrets: [
          { variable: "TOKEN", name: "TOKEN" },
          { variable: "KEY", name: "deploy-key", asFile: true },
        ],
        identities: { JWT: "api://a=b" },
      },
    },
    {
      given: { image: "debian:12", mount: "Data", "shm-size": "2Gi" },
      spec: { image: "debian:12", mounts: ["data"], shmSize: String(2 ** 31) },
    },
    {
      given: { port: "80", ready: "tcp:80", "after-start": "up", "before-stop": "down" },
      spec: { ports: [80], ready: "tcp:80", afterStart: "up", beforeStop: "down" },
    },
    {
      given: {
        "each-row": written({ "rows.csv": "A\n1\n" }),
        matrix: "B=2,3",
        git: "git@git.example:app#main",
        "git-secret": "key",
        cache: "./deps/",
        "cache-key": "*.lock",
      },
      spec: {
        batch: { variables: ["A", "B"], items: ["A=1 B=2", "A=1 B=3"] },
        git: { url: "git@git.example:app", ref: "main", secret: "key" },
        cache: { paths: ["deps"], keys: ["*.lock"] },
      },
    },
  ];
  const covered = ["name", ...sets.flatMap(({ given }) => Object.keys(given))];
  expect(covered.sort()).toEqual(JOB_OPTIONS.map(({ name }) => name).sort());
  for (const { given, spec } of sets) {
    const flags = Object.entries(given).flatMap(([key, value]) => (value === true ? `--${key}` : [`--${key}`, value]));
    const wanted = await fromFlags(["--name=job", ...flags]);
    expect(toJson(JobSpecSchema, wanted.spec)).toEqual({ command: { argv: ["true"] }, name: "job", ...spec });
    const file = written({ "jobs.json": JSON.stringify({ jobs: { job: { run: ["true"], ...given } } }, null, "\t") });
    expect(await readJobFile(file)).toEqual([wanted]);
  }
});

it("takes a label's values as a list, and those that it must not have, in a flag and in a file", async () => {
  const require = { zone: "a,b", "os!": "darwin" };
  expect((await fromFlags(["--require=zone=a,b,os!=darwin"])).spec.require).toEqual(require);
  for (const value of ["{ zone: [a, b], os!: darwin }", "['zone=a,b', os!=darwin]"]) {
    const [job] = await readJobFile(written({ "jobs.yaml": `jobs:\n  a:\n    run: x\n    require: ${value}\n` }));
    expect(job.spec.require).toEqual(require);
  }
});

it("takes unlimited retries by that word, in any letter case", async () => {
  expect((await fromFlags(["--retries=Unlimited"])).spec.retries).toBe(-1);
});

it("takes a repeated value, the last of a variable's, and memory that is plainly in bytes", async () => {
  const flags = "--require=a=1 --require=a=1 -e A=1 -e A=2 --resource=memory=4294967296".split(" ");
  expect((await fromFlags(flags)).spec).toMatchObject({
    require: { a: "1" },
    env: { A: "2" },
    resources: { memory: 2 ** 32 },
  });
  await expect(fromFlags(["-e", "export A=b"])).rejects.toThrow("no space before the =");
});

it.each([
  ["var", () => addPlanFlags(newCommand())],
  ["label", () => addSettings(newCommand(), AGENT_SETTINGS)],
])("takes --%s several times, but not with two values for one name", (name, makeCommand) => {
  const read = (...pairs: string[]) => {
    const flags = pairs.map((pair) => `--${name}=${pair}`);
    return Object.fromEntries(makeCommand().parse(flags, { from: "user" }).opts()[name]);
  };
  expect(read("a=1", "b=2", "a=1")).toEqual({ a: "1", b: "2" });
  expect(() => read("a=1", "b=2", "a=3")).toThrow('"a" is given two different values');
});

it("takes a folder after an input or a need, as a flag and as a key", async () => {
  const [id, file] = [`job_${"0".repeat(18)}`, written({ "a:b": "", plain: "" })];
  const [input, needs] = [[file, `${file}:in`, `${dirname(file)}/plain:in/deep`], [`${id}:out`]];
  const asKeys = (keys: object) =>
    readJobFile(written({ "jobs.json": JSON.stringify({ jobs: { job: { run: ["true"], ...keys } } }) }));
  const wanted = await fromFlags(["--name=job", `--needs=${needs}`, ...input.map((one) => `--input=${one}`)]);
  expect(wanted).toMatchObject({ inputs: input, spec: { needs } });
  expect(await asKeys({ input, needs })).toEqual([wanted]);

  await expect(fromFlags([`--input=${file}:../up`])).rejects.toThrow("inside the job's folder");
  await expect(asKeys({ input: `${file}:/root` })).rejects.toThrow("inside the job's folder");
  await expect(asKeys({ needs: `${id}:.git` })).rejects.toThrow("must not have .git");
});

it("tells a switch that is off from one that is left out", async () => {
  expect((await fromFlags(["--no-fence"])).spec.fence).toBe(false);
  expect(toJson(JobSpecSchema, (await fromFlags([])).spec)).toEqual({ command: { argv: ["true"] } });
});

it.each([
  ["--max-parallel=2", /--max-parallel is only for a batch; add --count/],
  ["--skip-offline --strategy=pack", /--skip-offline is only for a batch/],
  ["--count=2 --each-line=items", /--each-line does not go with --count/],
  ["--strategy=fill --each-line=items", /does not go with --strategy fill/],
  ["--count=2 --all-or-nothing --retries=1", /does not go with --retries/],
  ["--workdir=/srv --input=.", /--workdir does not go with --input/],
  ["--workdir=srv", /absolute path/],
  ["--secret=db-password", /as in VAR=db-password/],
  ["--secret=MUSTER_JOB_TOKEN=a", /sets the MUSTER_JOB_ variables itself/],
  ["--secret=A=a/b", /secret's name is up to 200/],
  ["--secret-file=KEY", /VAR=NAME/],
  ["--identity=sts.amazonaws.com", /VAR=AUDIENCE/],
  ["--require=name=a --require=NAME=b", /"name" is given two different values/],
  ["--require=name=a,name=b", /"name" is given two different values/],
  ["--resource=cpu=1 --resource=cpu=2", /"cpu" is given two/],
  ["--secret=A=a --secret=A=b", /"A" is given two/],
  ["--secret-file=A=a --secret-file=A=b", /"A" is given two/],
  ["--identity=A=a --identity=A=b", /"A" is given two/],
  ["--before=a --before=b", /takes one value, and was given two/],
  ["--resource=memory=4096", /needs a unit, as in memory=4096Mi/],
  ["--count=2 --placeholder=@", /--placeholder needs items/],
  ["--count=0", /from 1 to 1000000/],
  ["--group=deploy:0", /limit from 1/],
  ["--artifact=../x", /inside the job's folder/],
  ["--resource=gpu=0.5", /whole number/],
  ["--env-file=nowhere.env", /cannot read nowhere.env: there is no such file/],
])("refuses %s", async (flags, message) => {
  await expect(fromFlags(flags.split(" "))).rejects.toThrow(message);
});

it("takes each line exactly, however the file was saved", async () => {
  // Enough for characters and line ends to fall across the chunks in which it is read.
  const items = [" a b ", "# $(x) '\"\\", "0123", ...Array.from({ length: 12_000 }, (_, index) => `é😀${index}`)];
  for (const content of savedEveryWay(`${items.join("\n")}\n`))
    expect((await new LocalFiles(".").readItems(written({ items: content }))).join("\n")).toBe(items.join("\n"));
});

it.each([
  ["\ufeff\r\n \n", /items has no items/],
  [Buffer.from(`${"ok\n".repeat(30_000)}caf\xe9\n`, "latin1"), /items:30001: this line is not UTF-8/],
  ["a\n\nb\0c", /items:3: this line has a NUL/],
  [`a\n${"x".repeat(131_072)}`, /items:2: this line is longer than the limit/],
  ["x\n".repeat(1_000_001), /items:1000001: a batch has 1000000 items at most/],
])("refuses bad items, case %#", async (items, message) => {
  await expect(new LocalFiles(".").readItems(written({ items }))).rejects.toThrow(message);
});

it("reads an env file the same however it was saved, and keeps values as typed", async () => {
  const text = String.raw`# A comment
VERSION=1.10
export ANSWER = no # another
  ZIP=0123
EMPTY=
COLOUR=#fff
URL=a=b&c=$HOME
SINGLE='it \n "stays" # so'
DOUBLE="a\tb \"c\" \\n C:\dir" # escapes
KEY="two
lines"
APOSTROPHE=it's
`;
  for (const content of savedEveryWay(text)) {
    expect(await new LocalFiles(".").readVariables(written({ ".env": content }))).toEqual({
      VERSION: "1.10",
      ANSWER: "no",
      ZIP: "0123",
      EMPTY: "",
      COLOUR: "#fff",
      URL: "a=b&c=$HOME",
      SINGLE: 'it \\n "stays" # so',
      DOUBLE: 'a\tb "c" \\n C:\\dir',
      KEY: "two\nlines",
      APOSTROPHE: "it's",
    });
  }
});

it.each([
  ["A=1\nhunter2", /env:2: expected NAME=VALUE/],
  ['\nA="hunter2\nB=2', /env:2: the value of A has no closing quote/],
  ["A='a'hunter2", /env:1: the value of A goes on after its closing quote/],
])("refuses the env file %j, without repeating a value", async (env, message) => {
  const error = await new LocalFiles(".").readVariables(written({ env })).catch((error) => error.message);
  expect(error).toMatch(message);
  expect(error).not.toContain("hunter2");
});
