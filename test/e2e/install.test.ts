import { execFileSync } from "node:child_process";
import { chmodSync, chownSync, cpSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { needs, needsProgram, newLab } from "../support/fixtures.js";
import { type Lab, ROOT } from "../support/lab.js";

const INSTALL_MS = 600_000;
const README = readFileSync(join(ROOT, "README.md"), "utf8");
const [START, ADD_AGENT, RUN, SUBMIT, INSTALL] = [...README.matchAll(/```sh\n([\s\S]*?)```/g)].map(([, code]) => code);
const EXAMPLE = /```js\n([\s\S]*?)```/.exec(README)?.[1] as string;
const NOBODY = 65534;

/** npm keeps the user's own settings and cache, and takes what it can from that cache. */
function npmEnvironment(lab: Lab) {
  const own = Object.entries(process.env).filter(([name]) => !/^(npm_|MUSTER_|XDG_|NODE_ENV|INIT_CWD)/.test(name));
  const PATH = process.env.PATH?.replace(/[^:]*node_modules\/\.bin:/g, "");
  return { ...Object.fromEntries(own), PATH, npm_config_prefer_offline: "true", npm_config_prefix: lab.path("global") };
}

async function sh(lab: Lab, cwd: string, script: string) {
  const { code, stdout, stderr } = await lab.spawn(["sh", "-ec", script], { cwd, env: npmEnvironment(lab) }).finished;
  expect(code, stderr).toBe(0);
  expect(stderr).not.toContain("EBADENGINE");
  return stdout;
}

/** What a clone would have, with any changes that are not committed yet, in a folder that only its owner can enter. */
function freshClone(context, lab: Lab) {
  const git = needsProgram(context, "git");
  needs(context, existsSync(join(ROOT, ".git")), "a git checkout");
  const clone = lab.path("private/muster");
  mkdirSync(lab.path("private"), { mode: 0o700 });
  const files = execFileSync(git, ["ls-files", "-z", "--cached", "--others", "--exclude-standard"], {
    cwd: ROOT,
    encoding: "utf8",
  });
  for (const file of files.split("\0"))
    if (file && existsSync(join(ROOT, file))) cpSync(join(ROOT, file), join(clone, file));
  return clone;
}

it("works as the README says, from a fresh clone and then installed from its tarball", {
  timeout: INSTALL_MS,
}, async (context) => {
  const lab = newLab();
  const clone = freshClone(context, lab);
  const address = `127.0.0.1:${await lab.port()}`;
  const terminal = (script: string, dataDir = "") => {
    const env = { ...npmEnvironment(lab), MUSTER_LISTEN: address, MUSTER_DATA_DIR: lab.path(dataDir) };
    return lab.spawn(["sh", "-ec", script.replace("127.0.0.1:7470", address)], { cwd: clone, env });
  };
  const dev = terminal(START, "server");
  await dev.says(/Ctrl-C stops/, INSTALL_MS);
  expect(dev.stdout).toMatch(/Hello from job job_\w+ on agent built-in/);
  await terminal(ADD_AGENT, "agent").says(/registered in pool default/);
  expect(await terminal(RUN).finished).toMatchObject({
    code: 3,
    stdout: "out\n",
    stderr: expect.stringMatching(/err\n$/),
  });
  expect(await terminal(SUBMIT).finished).toMatchObject({ code: 0, stderr: expect.stringContaining("5 succeeded") });

  // The clone is installed and in use by now, so its first command is left out.
  await sh(lab, clone, INSTALL.replace("npm ci && ", ""));
  await runsAsOrdinaryUser(lab, lab.path("global/bin/muster"));
});

it("installs from a git URL, with its command and its typed import", { timeout: INSTALL_MS }, async (context) => {
  const lab = newLab();
  const clone = freshClone(context, lab);
  await sh(
    lab,
    clone,
    "git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm test",
  );
  const project = lab.path("project");
  mkdirSync(project);
  writeFileSync(join(project, "package.json"), '{ "type": "module" }');
  writeFileSync(join(project, "example.js"), EXAMPLE);
  await sh(lab, project, `npm install --no-audit "git+file://${clone}"`);

  // The path is too long for a socket.
  const dataDir = lab.path("a folder with spaces, and a long name".repeat(3));
  const dev = lab.spawn([
    join(project, "node_modules/.bin/muster"),
    "dev",
    "--listen=127.0.0.1:0",
    `--data-dir=${dataDir}`,
  ]);
  await dev.says(/Ctrl-C stops/);
  expect(await sh(lab, project, "node example.js")).toBe("hello\nexited with code 0\n");
  expect(await dev.stop()).toBe(0);
  expect(existsSync(join(project, "node_modules/muster-runner/dist/client/index.d.ts"))).toBe(true);
});

it("tells root when PostgreSQL's user cannot reach the data folder", async (context) => {
  needs(context, process.getuid?.() === 0, "root");
  const lab = newLab();
  mkdirSync(lab.path("private"), { mode: 0o700 });
  const { code, stderr } = await lab.muster(["server", "--listen=127.0.0.1:0", "--data-dir=private/data"]).finished;
  expect([code, stderr]).toEqual([
    1,
    expect.stringMatching(/^muster: PostgreSQL cannot run as root.*private; choose a --data-dir.*\n$/),
  ]);
});

/** With the default folders, in which two agents must each find one of their own. */
async function runsAsOrdinaryUser(lab: Lab, muster: string) {
  const home = lab.path("home");
  const account = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : {};
  mkdirSync(home);
  if (account.uid) chownSync(home, NOBODY, NOBODY);
  // Root's own Node may be out of that user's reach.
  cpSync(process.execPath, lab.path("node"));
  chmodSync(lab.path("node"), 0o755);
  const env = { HOME: home, XDG_CONFIG_HOME: "", XDG_STATE_HOME: "", PATH: `${lab.dir}:/usr/bin:/bin` };
  const run = (...args: string[]) => lab.spawn([muster, ...args], { ...account, cwd: home, env });

  const [, url] = await run("dev", "--listen=127.0.0.1:0").says(/running at (\S+),[\s\S]*Ctrl-C stops/);
  const token = (await run("token", "create", "--agent-pool=default").finished).stdout.trim();
  await Promise.all([1, 2].map(() => run("agent", `--url=${url}`, `--token=${token}`).says(/registered in pool/)));
  expect(await run("run", "id", "-u").finished).toMatchObject({
    code: 0,
    stdout: `${account.uid ?? process.getuid?.()}\n`,
  });
  const agents = join(home, ".local/state/muster/agents");
  expect(readdirSync(join(agents, readdirSync(agents)[0]))).toEqual(["1", "2"]);
}
