import { writeFileSync } from "node:fs";
import { expect, it } from "vitest";
import { makeTree } from "../support/files.js";
import { newInProcessServer } from "../support/in-process-server.js";
import { query } from "../support/postgres.js";
import type { ProcOptions } from "../support/proc.js";
import { until } from "../support/until.js";

const STATE = `{
  "version": 4,
  "serial": 3,
  "lineage": "one",
  "outputs": {
    "big": { "value": 12345678901234567890123, "type": "number" },
    "list": { "value": ["é"], "type": ["list", "string"] },
    "password": { "value": "hunter2", "type": "string", "sensitive": true },
    "text": { "value": "a\\n\\u001b[2J\\u009b", "type": "string" }
  },
  "resources": [{ "mode": "managed", "instances": [{}] }]
}
`;

/** A server with the workspace `w` and no agent. */
async function newWorkspace(...flags: string[]) {
  const { lab, server, databaseUrl } = await newInProcessServer();
  const tf = (args: string[], options: ProcOptions = {}) =>
    server.cli(["tf", ...args], { ...options, env: { MUSTER_WORKSPACE: "w", ...options.env } }).finished;
  expect(await tf(["workspace", "create", "w", ...flags])).toMatchObject({ code: 0, stdout: "" });
  return { lab, server, databaseUrl, tf };
}

it("remembers a workspace's settings, changes only those named, and forgets each", async () => {
  const { server, tf } = await newWorkspace(
    ...["--engine=tofu", "--engine-version=~> 1.9", '--var=tags=["a", "b=c"]', "--var=n=1", "--env=A=1"],
    ...["--identity=ID=cloud", "--backend-config=bucket=b"],
    ...["--share-state-with=x,y", "--require-approval", "--tf-workspace=staging"],
    ...["--tag=app,env=prod", "--working-directory=./envs/prod/", "--hcl-var=any=[1]"],
  );
  const set = async (...flags: string[]) =>
    JSON.parse((await tf(["workspace", "set", "w", "--json", ...flags])).stdout).settings;
  await server.client.pools.createPool({ name: "far" });
  for (const [pool, name] of [
    ["default", "TOKEN"],
    ["default", "key"],
    ["far", "TOKEN"],
    ["far", "other"],
  ])
    await server.client.secrets.setSecret({ pool, name, value: Buffer.from("hunter2") });
  await set("--secret=TOKEN", "--secret-file=KEY=key");

  expect(await set("--var=n=2", "--pool=far", "--secret=KEY=other")).toEqual({
    pool: "far",
    engine: {
      engine: "ENGINE_TOFU",
      version: "~> 1.9",
      tfWorkspace: "staging",
      variables: { tags: '["a", "b=c"]', n: "2", any: "[1]" },
      backendConfig: { bucket: "b" },
      hclVariables: ["any"],
    },
    env: { A: "1" },
    secrets: [
      { variable: "TOKEN", name: "TOKEN", asFile: false },
      { variable: "KEY", name: "other", asFile: false },
    ],
    identities: { ID: "cloud" },
    shareStateWith: ["x", "y"],
    requireApproval: true,
    ...{ tags: ["app", "env=prod"], stateOnly: false, workingDirectory: "envs/prod" },
    after: [],
    drift: "",
    autoApply: false,
  });
  expect((await tf(["workspace", "show", "w"])).stdout).toContain(`  ${server.url}/terraform/state/w\n`);
  expect((await tf(["workspace", "list"])).stdout).toMatch(/^w +far +tofu ~> 1\.9 +free$/m);

  const unset = await set(
    ...[
      "--engine=any",
      "--tf-workspace=default",
      "--engine-version=any",
      "--unset-var=tags,n,any",
      "--untag=app,env=prod",
      "--working-directory=.",
      "--unset-env=A",
      "--unset-secret=TOKEN,KEY",
    ],
    ...["--unset-identity=ID", "--unset-backend-config=bucket", "--unshare-state-with=x,y", "--no-require-approval"],
  );
  expect(unset).toEqual({
    pool: "far",
    engine: {
      engine: "ENGINE_UNSPECIFIED",
      version: "",
      tfWorkspace: "",
      variables: {},
      backendConfig: {},
      hclVariables: [],
    },
    ...{ env: {}, secrets: [], identities: {}, shareStateWith: [], requireApproval: false },
    ...{ tags: [], stateOnly: false, workingDirectory: "" },
    after: [],
    drift: "",
    autoApply: false,
  });
  expect((await tf(["workspace", "delete", "w"])).code).toBe(0);
  expect((await server.client.terraform.listWorkspaces({})).workspaces).toEqual([]);
});

it("exits 1 on bad usage, with one line, and submits nothing", async () => {
  const { lab, server, tf } = await newWorkspace();
  const cwd = makeTree(lab, { "main.tf": "" });
  const mistakes: [string[], RegExp][] = [
    [["plan", "--nonsense"], /unknown option/],
    [["plan", "--var", "novalue"], /NAME=VALUE/],
    [["plan", "-w", "typo"], /no workspace "typo"/],
    [["plan", "--var-file", "gone.tfvars"], /cannot read gone\.tfvars/],
    [["plan", "--var-file=-", "--var-file=-"], /stdin can be read only once/],
    [["plan", "--var", "bad name=1"], /not a name that Terraform allows/],
    [["apply"], /no terminal to ask on; add --auto-approve/],
    [["apply", "--plan", "job_1", "--destroy"], /--destroy does not go with --plan/],
    [["workspace", "set", "w"], /nothing to set/],
    [["workspace", "set", "w", "--unset-var=x"], /has no variable "x"/],
    [["state", "push", "main.tf"], /main\.tf is not a Terraform state: it is empty/],
    [["output"], /holds no state/],
  ];
  for (const [args, message] of mistakes) {
    const { code, stdout, stderr } = await tf(args, { cwd });
    expect([code, stdout, stderr.split("\n")], args.join(" ")).toEqual([1, "", [expect.stringMatching(message), ""]]);
  }
  expect((await server.cli(["--url=nonsense", "tf", "plan"]).finished).code).toBe(1);
  expect((await server.cli(["run", "--nonsense", "tf"]).finished).code).toBe(2);
  expect((await server.client.jobs.listJobs({})).jobs).toEqual([]);
});

it("pushes and pulls versions of a state, and shows its outputs", async () => {
  const { lab, tf } = await newWorkspace();
  writeFileSync(lab.path("windows.tfstate"), `\ufeff${STATE.replaceAll("\n", "\r\n")}`, "utf16le");
  expect((await tf(["state", "push", "windows.tfstate"])).stderr).toMatch(/version 1, with 1 resource\n/);
  expect((await tf(["state", "push", "-"], { input: `\ufeff${STATE}` })).stderr).toMatch(/version 1,/);

  expect((await tf(["output"])).stdout).toBe(
    'big = 12345678901234567890123\nlist = [\n  "é"\n]\npassword = <sensitive>\ntext = "a\\n\\u001b[2J\\u009b"\n',
  );
  expect((await tf(["output", "password"])).stdout).toBe('"hunter2"\n');
  expect((await tf(["output", "text", "--raw"])).stdout).toBe("a\n\x1b[2J\x9b");
  expect(JSON.parse((await tf(["output", "--json"])).stdout)).toMatchObject(JSON.parse(STATE).outputs);

  const other = STATE.replace('"one"', '"two"');
  expect(await tf(["state", "push"], { input: other })).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/lineage/),
  });
  expect((await tf(["state", "push", "--force"], { input: other })).code).toBe(0);
  expect((await tf(["state", "pull"])).stdout).toBe(other);
  expect((await tf(["state", "pull", "--version", "1"])).stdout).toBe(STATE);
  expect((await tf(["history"])).stdout).toMatch(/^ +2 .* current\n +1 /m);

  expect((await tf(["workspace", "delete", "w"])).stderr).toMatch(/has 1 resource; .*--force/);
  expect((await tf(["workspace", "delete", "w", "--force"])).stderr).toMatch(/forget 1 resource; add --yes/);
  expect((await tf(["workspace", "delete", "w", "--force", "--yes"])).code).toBe(0);
});

it("prints an output that is very deep, or has millions of escapes", async () => {
  const { tf } = await newWorkspace();
  const deep = `${"[".repeat(100_000)}{"a":1,"b":[]}${"]".repeat(100_000)}`;
  const outputs = `{"deep": {"value": ${deep}}, "lines": {"value": "${"\\n".repeat(5_000_000)}"}}`;
  await tf(["state", "push"], { input: `{"serial": 1, "lineage": "one", "outputs": ${outputs}}` });
  const { stdout, stderr } = await tf(["output", "deep"]);
  expect(stdout.replace(/\s/g, "") === deep, stderr).toBe(true);
});

it("shows an encrypted state as uncounted, and undeletes its workspace", async () => {
  const { tf } = await newWorkspace("--tf-workspace=staging");
  const input = '{"serial": 1, "lineage": "one", "encrypted_data": "c2VjcmV0"}';
  expect((await tf(["state", "push"], { input })).stderr).toMatch(/an unknown number of resources/);
  expect((await tf(["workspace", "delete", "w", "--yes"])).stderr).toMatch(/add --force/);
  expect((await tf(["workspace", "delete", "w", "--yes", "--force"])).stderr).toMatch(/tf workspace undelete w/);
  expect((await tf(["workspace", "list", "--deleted"])).stdout).toMatch(/^w +1 +default +unknown /m);
  expect((await tf(["workspace", "undelete", "w"])).code).toBe(0);
  expect((await tf(["workspace", "show"])).stdout).toMatch(/^Named workspace +staging$/m);
  expect((await tf(["state", "pull"])).stdout).toBe(input);
});

it("needs --yes to unlock only a workspace that is held", async () => {
  const { server, databaseUrl, tf } = await newWorkspace();
  const lock = (columns: string) =>
    query(databaseUrl, `update workspaces set locked_by = 'someone', locked_at = now(), ${columns}`);
  await lock(`lock_info = '{"ID": "1"}'`);
  expect(await tf(["unlock"])).toMatchObject({ code: 0, stderr: "muster: unlocked workspace w\n" });

  await lock("lock_job_id = 'job_1', held_because = 'was lost'");
  expect(await tf(["unlock"])).toMatchObject({ code: 1, stderr: expect.stringMatching(/apply job_1.*--yes/) });
  expect((await tf(["unlock", "--yes", "--lock=job_0"])).stderr).toMatch(/nothing was unlocked/);
  expect((await tf(["unlock", "--yes"])).code).toBe(0);
  expect((await server.client.terraform.getWorkspace({ name: "w" })).workspace?.lock).toBeUndefined();
});

it("lists what would be uploaded, submits it to the workspace's pool, and cancels on Ctrl-C", async () => {
  const { lab, server, tf } = await newWorkspace();
  await server.client.pools.createPool({ name: "far" });
  await tf(["workspace", "set", "w", "--pool=far"]);
  const cwd = makeTree(lab, { "prod/main.tf": 'module "m" { source = "../m" }', "m/main.tf": "", "a.tfvars": "a = 1" });
  const args = ["plan", "prod", "--var-file=a.tfvars", "--var-file=-", '--target=a.b["x,y"]', "--priority=3"];

  const listed = await tf([...args, "--dry-run"], { cwd, input: '{"a": 2}' });
  const varFiles = [".muster-var-files/1-a.tfvars", ".muster-var-files/2-stdin.json"];
  expect(listed.stdout.split("\n")).toEqual(["m/main.tf", "prod/main.tf", ...varFiles, ""]);

  const plan = server.cli(["tf", ...args, "-w", "w", "--detailed-exitcode"], { cwd, input: '{"a": 2}' });
  const { id } = await until("it is submitted", async () => (await server.client.jobs.listJobs({})).jobs[0]);
  expect((await server.job(id)).spec).toMatchObject({
    ...{ pool: "far", priority: 3 },
    kind: { value: { options: { directory: "prod", varFiles, targets: ['a.b["x,y"]'], ownBackend: false } } },
  });
  expect(await plan.stop("SIGINT")).toBe(130);
  expect((await server.job(id)).is).toBe("canceled");
});

it("manages variable sets, links, drift and the lock", async () => {
  const { server, tf } = await newWorkspace("--var=size=own");
  const run = async (...args: string[]) => {
    const { code, stdout, stderr } = await tf(args);
    return `${code} ${stdout}${stderr}`;
  };
  const { terraform, variableSets } = server.client;
  await terraform.createWorkspace({ name: "up" });
  const values = { variables: { size: "1", gone: "1" }, env: { A: "1" } };
  await variableSets.createVariableSet({ variableSet: { name: "s", workspacePatterns: ["old"], values } });
  const change = ["--workspace=w,u*", "--unset-workspace=old", "--unset-var=gone", "--hcl-var=zones=[1]"];
  expect(await run("varset", "set", "s", ...change)).toMatch(/^0 .*used by 2 workspaces/);
  await run("workspace", "set", "w", "--after=up", "--drift=@daily");
  const [set, list, shown, used, locked] = await Promise.all([
    run("varset", "show", "s"),
    run("varset", "list"),
    run("workspace", "show", "w"),
    run("varset", "delete", "s"),
    run("lock", "--reason=freeze"),
  ]);
  expect(set).toMatch(
    /Used by +up, w\n.* {2}A +environment +1\n {2}size +variable +1\n {2}zones +HCL variable +\[1\]\n$/s,
  );
  expect(list).toMatch(/^s +default +3 +w, u\* +2 /m);
  expect(shown).toMatch(/After +up\n.*w-drift, at @daily.*s +size +variable +\(the workspace overrides it\)/s);
  expect(used).toMatch(/^1 .*used by up, w, .*add --force/);
  expect(locked).toMatch(/^0 .*locked workspace w/);
  await run("workspace", "set", "w", "--unset-after=up", "--no-drift");
  expect((await terraform.getWorkspace({ name: "w" })).workspace).toMatchObject({
    settings: { after: [], drift: "" },
    lock: { reason: expect.stringContaining("freeze") },
  });
});
