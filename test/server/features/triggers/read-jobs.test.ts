import { expect, it } from "vitest";
import { readJobs } from "../../../../server/features/triggers/read-jobs.js";
import { validate } from "../../../../server/transport/api/validate.js";

const PULL = { branch: "main", pull: { number: 7 } };
const MAIN = { branch: "main", pull: null };
const TOPIC = { branch: "topic", pull: null };

/** A content that starts with "->" is a link's target. */
function read(text: string | Buffer, { head = MAIN, others = {}, trigger = {}, fail = "" } = {}) {
  const settings = { file: "muster.yaml", branches: [], onlyJobs: [], pools: ["ci", "gpu"], ...trigger };
  const contents = { [settings.file]: text, ...others };
  const tree = Object.entries(contents).map(([path, content]) => {
    const type = String(content).startsWith("->") ? "link" : "file";
    return [path, { path, type, size: content.length }];
  });
  const files = {
    listFiles: async () => new Map(tree),
    async readFiles([{ path }]) {
      if (path === fail) throw new Error("git has failed");
      return [Buffer.from(contents[path])];
    },
  };
  const repo = { name: "app", url: "https://git.example/Acme/app", defaultBranch: "main" };
  const occasion = { repo, head, trigger: { secrets: ["npm"], audiences: ["sts"], ...settings } };
  return readJobs(occasion, { files, revision: { repo: "app" } }, validate);
}

const job = (keys: string) => `jobs:\n  a:\n    run: make\n    ${keys}\n`;

it.for([
  ["timeuot: 1m", MAIN, "muster.yaml:4: unknown key `timeuot`: did you mean `timeout`?"],
  ["pool: prod", MAIN, 'muster.yaml:2: job `a` asks for pool "prod", which its trigger does not give'],
  ["secret: [NPM=npm, AWS=aws]", MAIN, 'asks for secret "aws"'],
  ["secret-file: KEY=aws", PULL, 'asks for secret "aws"'],
  ["identity: TOKEN=vault", MAIN, 'asks for identity "vault"'],
  ["secret: NPM=npm", TOPIC, "gives only for main"],
  ["identity: TOKEN=sts", { ...PULL, branch: "topic" }, "gives only for main"],
  ["needs: job_1njwdgd6p626nqvwsh:out", MAIN, "needs a job outside its file"],
  ["git: https://git.example/acme/other.git", MAIN, "names another repository"],
  ["isolation: false", MAIN, "turns isolation off"],
  ["workdir: /srv", MAIN, "has a `workdir`"],
  ["image: debian\n    mount: data", PULL, "has a `mount`"],
  ["exclusive: true", PULL, "is `exclusive`"],
  ["strategy: each", TOPIC, "runs on every agent"],
  ["input: src", MAIN, "start in the repository's root"],
  ["input: /etc", MAIN, '"/etc" is outside the repository'],
  ["env-file: /proc/self/environ", PULL, "is outside the repository"],
  ["each-line: a/../../secret.key", PULL, "is outside the repository"],
  ["each-row: package.json", PULL, 'this commit has no file "package.json"'],
  ['each-line: "-"', PULL, 'this commit has no file "-"'],
  ["env-file: link", PULL, '"link" is a link'],
  ["env: [HOME]", PULL, "expected NAME=VALUE"],
  ["count: 10001", MAIN, "at most 10000 jobs"],
  [`matrix: {${[..."ABCDE"].map((name) => `${name}: [0,1,2,3,4,5,6,7,8,9]`)}}`, MAIN, "the limit is 10000"],
  [`artifact: [${Array.from({ length: 101 }, (_, n) => n)}]`, MAIN, "muster.yaml:2: job `a`: the artifact list"],
  [`# ${"x".repeat(200_000)}`, PULL, "larger than the limit of 128 KiB"],
] as const)("refuses case %#", async ([keys, head, problem]) => {
  expect((await read(job(keys), { head, others: { link: "->/etc/passwd" } })).problem).toContain(problem);
});

it("refuses a file whose aliases or reads add up, and blames no failure of git's on the file", async () => {
  const levels = Array.from({ length: 9 }, (_, n) => `x-${n + 1}: &a${n + 1} [${Array(9).fill(`*a${n}`)}]`);
  expect((await read(["x-0: &a0 text", ...levels].join("\n"))).problem).toContain("passes the limit of 1 MiB");
  const others = Object.fromEntries(Array.from({ length: 20 }, (_, n) => [`${n}.env`, "A=1"]));
  expect((await read(job(`env-file: [${Object.keys(others)}]`), { others })).problem).toContain("at most 20 files");
  await expect(read(job("env-file: 1.env"), { others, fail: "1.env" })).rejects.toThrow("git has failed");
});

it("reads a file as editors save it, with the commit's other files, and ignores what the commit provides", async () => {
  const keys = ["input: [.., ../src:src, ../Makefile]", "git: git@git.example:acme/app.git#main", "git-secret: forge"];
  const text = job([...keys, "env-file: ../.env", "each-row: rows.csv", "secret: NPM=npm"].join("\n    "));
  const others = { ".env": "\ufeffA=1\r\n", "ci/rows.csv": "X;Y\r\n1;2\r\n", Makefile: "" };
  const saved = Buffer.from(`\ufeff${text}  b: {run: ship, secret: aws}\n`.replaceAll("\n", "\r\n"), "utf16le");
  const { specs } = await read(saved, { head: PULL, others, trigger: { file: "ci/jobs.yaml", onlyJobs: ["a"] } });
  expect(specs).toMatchObject([
    {
      pool: "ci",
      git: undefined,
      inputs: [],
      env: { A: "1" },
      batch: { items: ["X=1 Y=2"] },
      secrets: [{ name: "npm" }],
    },
  ]);
});

it("holds back the code of pull requests, and of branches that the trigger does not name", async () => {
  const text = job("priority: 5\n    group: deploy\n    retries: unlimited\n    timeout: 7d\n    grace: 1h");
  const summarize = async (options) => {
    const [{ priority, group, retries, timeout, grace }] = (await read(text, options)).specs;
    return [priority, group.name, retries, Number(timeout.seconds) / 3600, Number(grace.seconds) / 60];
  };
  expect(await summarize({ head: MAIN })).toEqual([5, "deploy", -1, 168, 60]);
  expect(await summarize({ head: TOPIC, trigger: { branches: ["to*"] } })).toEqual([5, "deploy", -1, 168, 60]);
  expect(await summarize({ head: TOPIC })).toEqual([0, "app branches deploy", 10, 6, 10]);
  expect(await summarize({ head: PULL, trigger: { branches: ["main"] } })).toEqual([0, "app #7 deploy", 10, 6, 10]);
});
