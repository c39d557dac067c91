import { chownSync, existsSync, mkdirSync, readFileSync, rmdirSync, writeFileSync } from "node:fs";
import { expect, it, type TestContext } from "vitest";
import { deferred } from "../../model/waiting.js";
import { IMAGE, Podman } from "../agent/executors/podman.js";
import { makeTree } from "../support/files.js";
import { needs, needsProgram } from "../support/fixtures.js";
import { TestRepository } from "../support/git.js";
import { newInProcessServer } from "../support/in-process-server.js";
import { shellJob } from "../support/server.js";
import { until } from "../support/until.js";

const NOBODY = 65534;
const TOKEN = "a-token-for-the-repository";

async function setUp(context: TestContext) {
  needsProgram(context, "git");
  const { lab, server } = await newInProcessServer();
  const repository = await TestRepository.create(lab);
  const setSecret = (name: string, text: string) => server.client.secrets.setSecret({ name, value: Buffer.from(text) });
  return { lab, server, repository, url: repository.url, setSecret };
}

it("runs a file's jobs at one commit, with history, inputs, needs and a cache, and hides the token", async (context) => {
  const { lab, server, repository, url, setSecret } = await setUp(context);
  repository.login = `x-access-token:${TOKEN}`;
  await setSecret("token", `${TOKEN}\n`);
  repository.commit({ lock: "1", "src/a": "git\n", "src/b": "git\n", "src/c": "git\n" });
  repository.git("tag", "--annotate", "--message=Release", "v1");
  const commit = repository.commit({});
  const file = `
defaults: { git: "${url}#main", git-secret: token }
jobs:
  build:
    shell: bash -o pipefail
    run: echo built > src/b; mkdir -p deps; touch deps/x
    artifact: src/b
    cache: deps
    cache-key: lock
  test:
    needs: build
    input: a:src
    run: |
      cat src/a src/b src/c; git describe; git status --short; echo $MUSTER_JOB_COMMIT
      env; cat .git/config; ls -A $TMPDIR/; exit 1`;
  const cwd = makeTree(lab, { "jobs.yaml": file, a: "input\n" });
  const stderr = expect.stringMatching(/^muster: submitted pipeline_\w+\n$/);
  expect(await server.cli(["submit", "-d", "jobs.yaml"], { cwd }).finished).toMatchObject({ code: 0, stderr });
  const { jobs } = await server.client.jobs.listJobs({});
  const [build, test] = ["build", "test"].map((name) => jobs.find((job) => job.name === name)?.id as string);
  repository.commit({ "src/c": "later\n", lock: "2" });
  await server.agent();

  const ended = await server.finished(test);
  const start = `input\nbuilt\ngit\nv1-1-g${commit.slice(0, 7)}\n M src/a\n M src/b\n${commit}\n`;
  expect(ended.stdout.slice(0, start.length)).toBe(start);
  expect(ended.stdout + ended.stderr).not.toMatch(/MUSTER_GIT|muster-git|credential|(?<!JOB_TOKEN=)\*\*\*|a-token/);
  expect(ended.spec?.git).toMatchObject({ url, ref: "main", commit });
  const retry = (await server.client.jobs.retryJob({ id: build })).job?.id as string;
  expect((await server.finished(retry)).stderr).toBe(
    `muster: checking out ${commit} from ${url}#main\nmuster: cache deps: hit\n`,
  );

  const submit = (git: object) => server.submit("true", { git: { url, secret: "token", ...git } });
  const tagged = await server.job(await submit({ ref: "v1" }));
  expect(tagged.spec?.git?.commit).toBe(repository.git("rev-parse", "v1^{commit}"));
  await expect(submit({ ref: "mian" })).rejects.toThrow('has no branch or tag "mian"');
  await expect(submit({ secret: "" })).rejects.toThrow("or is private; name a secret");
  await expect(submit({ secret: "none" })).rejects.toThrow("has no secret none");
  await expect(submit({ url: `${url}x` })).rejects.toThrow("not found");
  await expect(submit({ url: `file://${repository.folder}` })).rejects.toThrow("a repository's URL is");
  await setSecret("wrong", "another-token");
  await expect(submit({ secret: "wrong" })).rejects.toThrow("secret wrong has no access");
  expect(await server.ended(await submit({ ref: "1".repeat(40) }))).toMatchObject({
    exitCode: 125,
    reason: expect.stringContaining(`has no commit ${"1".repeat(40)}`),
  });

  const request = [shellJob(lab, "true", { git: { url, secret: "token" } }), { idempotencyKey: "once" }] as const;
  const { id } = await server.client.submit(...request);
  await server.ended(id);
  repository.login = "nobody:any-more";
  expect((await server.client.submit(...request)).id).toBe(id);
});

it("fixes the commit afresh at each tick, and lets no slow repository hold up a schedule or a cancel", async (context) => {
  const { lab, server, repository, url } = await setUp(context);
  repository.commit({});
  const schedule = (name: string, extras = {}) =>
    server.client.schedules.createSchedule({
      name,
      cron: "* * * * * *",
      allowOverlap: true,
      jobs: [shellJob(lab, "true", { require: { os: "none" }, ...extras })],
    });
  const findLatest = async (name: string) => (await server.client.jobs.listJobs({ name })).jobs[0]?.id;
  await expect(schedule("bad", { git: { url, ref: "nope" } })).rejects.toThrow("has no branch");
  await schedule("nightly", { git: { url } });
  const commit = repository.commit({ a: "" });
  await until("a tick has the new commit", async () => {
    const id = await findLatest("nightly");
    return id !== undefined && (await server.job(id)).spec?.git?.commit === commit;
  });

  const answer = deferred();
  repository.gate = answer.promise;
  const before = repository.requests;
  await until("a tick waits for the repository", () => repository.requests > before);
  const latest = await findLatest("nightly");
  await schedule("other");
  await until("the other schedule fires", () => findLatest("other"));

  const agent = await server.agent();
  const id = await server.submit("true", { git: { url, ref: commit } });
  const listFetches = () => lab.pidsIn(agent.dataDir, /git.remote-http/);
  await until("the agent fetches", () => listFetches().length > 0);
  await server.client.jobs.cancelJobs({ ids: [id] });
  expect(await server.ended(id)).toMatchObject({ is: "canceled" });
  await until("git is gone", () => listFetches().length === 0);
  const late = await server.submit("true", { git: { url, ref: commit }, timeoutMs: 1000 });
  expect(await server.ended(late)).toMatchObject({ exitCode: 125, reason: expect.stringContaining("--timeout of 1") });
  await until("git is gone again", () => listFetches().length === 0);
  answer.resolve();
  await until("the waiting tick fires", async () => (await findLatest("nightly")) !== latest);
});

it("checks out afresh after its agent was killed in the middle, in the sandbox of a user who is not root", async (context) => {
  needsProgram(context, "bwrap");
  const { lab, server, repository, url } = await setUp(context);
  const commit = repository.commit({ a: "from git\n" });
  const dataDir = lab.path("data");
  mkdirSync(dataDir);
  const ids = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : undefined;
  if (ids) chownSync(dataDir, NOBODY, NOBODY);
  const agent = await server.agent({ dataDir, flags: ["--sandbox"], spawn: ids });
  const answer = deferred();
  repository.gate = answer.promise;
  const script = "cat a; mkdir -p deps/locked; touch deps/locked/x; chmod 555 deps/locked";
  const extras = { name: "build", git: { url, commit }, cache: { paths: ["deps"] } };
  const id = await server.submit(script, extras);
  await until("the agent fetches", () => repository.requests === 1);
  agent.proc.signal("SIGKILL");
  await agent.proc.exited;
  await agent.start();
  await until("the next agent fetches", () => repository.requests === 2);
  answer.resolve();
  expect(await server.finished(id)).toMatchObject({ reason: "exited with code 0", attempt: 1, stdout: "from git\n" });
  expect((await server.finished(await server.submit("ls deps/locked", extras))).stdout).toBe("x\n");
});

it("logs in with an ssh key, and asks the user's git where the server cannot vouch for the host", async (context) => {
  const [sshd, keygen] = ["sshd", "ssh-keygen"].map((name) => needsProgram(context, name));
  const { lab, server, repository, setSecret } = await setUp(context);
  const commit = repository.commit({ a: "over ssh\n" });
  // As root, sshd wants the empty folder that its service would have made.
  const made = process.getuid?.() === 0 && mkdirSync("/run/sshd", { recursive: true });
  if (made) lab.onClose(() => existsSync(made) && rmdirSync(made));
  for (const name of ["host", "user"]) await lab.spawn([keygen, "-q", "-t", "ed25519", "-N", "", "-f", name]).finished;
  const port = await lab.port();
  const settings = [`ListenAddress=127.0.0.1:${port}`, `AuthorizedKeysFile=${lab.path("user.pub")}`];
  const options = [...settings, "StrictModes=no", "PidFile=none", "UsePAM=no"].map((setting) => `-o${setting}`);
  await lab.spawn([sshd, "-D", "-e", "-f", "/dev/null", "-h", lab.path("host"), ...options]).says(/listening/);
  const [key, known] = [readFileSync(lab.path("user")), `[localhost]:${port} ${readFileSync(lab.path("host.pub"))}`];
  await Promise.all([setSecret("both", key + known), setSecret("key", String(key).trim()), server.agent()]);
  const url = `ssh://localhost:${port}${repository.folder}`;

  const id = await server.submit("cat a; ls -A $TMPDIR/", { git: { url, secret: "both" } });
  expect(await server.finished(id)).toMatchObject({ is: "succeeded", stdout: "over ssh\n" });
  await expect(server.submit("true", { git: { url, secret: "key" } })).rejects.toThrow("the host's key is unknown");

  writeFileSync(lab.path("known"), known);
  const env = { GIT_SSH_COMMAND: `ssh -F /dev/null -i ${lab.path("user")} -o UserKnownHostsFile=${lab.path("known")}` };
  const run = server.cli(["run", `--git=${url}`, "--git-secret=key", "--", "git", "rev-parse", "HEAD"], { env });
  expect(await run.finished).toMatchObject({
    code: 0,
    stdout: `${commit}\n`,
    stderr: expect.stringContaining("your own git has fixed the commit"),
  });
});

it("runs git as the job's account, and in its container if the image has git", async (context) => {
  needsProgram(context, "podman");
  needsProgram(context, "bwrap");
  needs(context, process.getuid?.() === 0, "root");
  const { lab, server, repository, url, setSecret } = await setUp(context);
  repository.login = `ana:${TOKEN}`;
  await setSecret("token", repository.login);
  repository.commit({ a: "from git\n" });
  const podman = Podman.of(lab);
  // The repository is on the machine's loopback, which a container reaches only if it shares the network.
  const { CONTAINERS_CONF } = podman.env;
  writeFileSync(CONTAINERS_CONF, readFileSync(CONTAINERS_CONF, "utf8").replace('"slirp4netns"', '"host"'));
  // Tools are looked up from the folders of the PATH.
  const helper = `../..${repository.git("--exec-path")}/git-remote-http`;
  const withGit = "localhost/git:1";
  podman.import(withGit, ["sh", "cat", "mkdir", "rm", "git", helper], "ENV PATH=/usr/bin:/bin");
  await server.agent({ flags: ["--container-engine=podman", "--job-user=nobody"], spawn: { env: podman.env } });

  const script = "cat a; mkdir -p x/deps; echo >> x/deps/f; echo >> a; [ -d .git/hooks ] || echo no templates";
  const extras = { name: "build", git: { url, secret: "token" }, cache: { paths: ["x/deps"] } };
  const run = async (image: string) => server.finished(await server.submit(script, { ...extras, image }));
  const outcome = (stdout: string, cache: string) => ({
    reason: "exited with code 0",
    stdout,
    stderr: expect.stringContaining(cache),
  });
  // Only the machine's git has templates, so a checkout without hooks was made in the container.
  expect(await run(withGit)).toMatchObject(outcome("from git\nno templates\n", "miss"));
  expect(await run(IMAGE)).toMatchObject(outcome("from git\n", "miss"));
  expect(await run("")).toMatchObject(outcome("from git\n", "miss"));
  const again = await server.finished(await server.submit("find . ! -user nobody; cat x/deps/f", extras));
  expect(again).toMatchObject(outcome("\n", "hit"));
  expect(podman.containers()).toEqual([]);
});
