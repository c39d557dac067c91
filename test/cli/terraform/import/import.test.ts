import { expect, it } from "vitest";
import { Engine } from "../../../../client/index.js";
import { newRig } from "../../../support/protocol.js";
import { ADMIN_TOKEN } from "../../../support/server.js";
import { contentOf, saveState, stateFile } from "../../../support/terraform-rig.js";
import { newStandIn, resource, SOURCE_TOKEN, variable } from "./stand-in.js";

const WORKSPACES = "organizations/Acme/workspaces";

const related = (id: string, type = "workspaces") => ({ data: [{ id, type }] });

async function newImport(product: "hcp" | "otf") {
  const rig = await newRig();
  const { admin, lab } = rig;
  await admin.pools.createPool({ name: "acme" });
  const source = await newStandIn(lab, product);
  const workspaces: object[] = [];
  source.routes[WORKSPACES] = workspaces;
  const env = {
    MUSTER_URL: rig.url,
    MUSTER_TOKEN: ADMIN_TOKEN,
    SSL_CERT_FILE: source.certificateFile,
    [`TF_TOKEN_${source.host}`]: SOURCE_TOKEN,
  };
  return {
    rig,
    admin,
    source,
    routes: source.routes,
    add(name: string, attributes = {}, variables: object[] = [], relationships = {}) {
      workspaces.push(resource(name, { name, ...attributes }, relationships));
      source.routes[`workspaces/${name}/vars`] = variables;
      source.routes[`workspaces/${name}/varsets`] = [];
    },
    run: (flags: string[] = [], more = {}) =>
      lab.muster(["tf", "import-workspaces", `--from=${source.host}`, "--organization=Acme", ...flags], {
        env: { ...env, ...more },
      }).finished,
    get: async (name: string) => (await admin.terraform.getWorkspace({ name })).workspace,
    stateOf: (workspace: string) => contentOf(admin.terraform.readState({ workspace })),
    names: async () => (await admin.terraform.listWorkspaces({})).workspaces.map(({ name }) => name),
  };
}

it("makes a variable set of each that no other overlaps, and keeps what was changed here on a repeat", async () => {
  const { admin, routes, add, run, get } = await newImport("hcp");
  await admin.variableSets.createVariableSet({ variableSet: { name: "taken", pool: "acme" } });
  add("app", {}, [variable("region", "own")]);
  add("web");
  const sets = [resource("varset-1", { name: "AWS / prod" }), resource("varset-2", { name: "taken" })];
  routes["workspaces/app/varsets"] = sets;
  routes["workspaces/web/varsets"] = sets;
  const key = variable("AWS_KEY", null, { category: "env", sensitive: true });
  routes["varsets/varset-1/relationships/vars"] = [variable("region", "eu"), key];
  routes["varsets/varset-2/relationships/vars"] = [variable("size", "2")];

  const { code, stdout, stderr } = await run();
  expect(code, stderr).toBe(0);
  expect(stdout).toContain("web: created with 1 variable; uses variable set AWS-prod;");
  expect(stdout.match(/^ +AWS_KEY +AWS-prod$/gm)).toHaveLength(1);
  const getSet = async (name: string) => (await admin.variableSets.getVariableSet({ name })).variableSet;
  const set = await getSet("AWS-prod");
  expect(set).toMatchObject({ usedBy: ["app", "web"], values: { variables: { region: "eu" } } });
  expect((await getSet("taken")).usedBy).toEqual([]);
  expect((await get("app")).settings.engine.variables).toEqual({ region: "own", size: "2" });
  expect((await get("web")).settings.engine.variables).toEqual({ size: "2" });

  set.values.variables.region = "us";
  const { variableSet: changed } = await admin.variableSets.updateVariableSet({ variableSet: set });
  expect((await run()).stdout).toMatch(/web +--var region of set AWS-prod/);
  expect(await getSet("AWS-prod")).toEqual(changed);
});

it("copies HCP Terraform's workspaces, and lists what it could not", async () => {
  const { admin, source, routes, add, run, get, stateOf } = await newImport("hcp");
  await admin.terraform.createWorkspace({ name: "stranger" });
  const attributes = {
    "terraform-version": "~> 1.9.0",
    "working-directory": "/envs/app/",
    "tag-names": ["web", "env"],
    "vcs-repo": { identifier: "acme/app\u001b[2J" },
    "auto-apply": true,
  };
  add("app", attributes, [
    variable("zones", '["a", "b"]', { hcl: true }),
    variable("text", 'two\n"lines" é'),
    variable("empty", null),
    variable("own", "workspace"),
    variable("forced", "workspace"),
    variable("password", null, { sensitive: true }),
    variable("TF_VAR_password", "outranked", { category: "env" }),
    variable("TF_LOG", "info", { category: "env", hcl: true }),
    variable("TF_CLI_ARGS_plan", "-target=a.b", { category: "env" }),
  ]);
  add("network", { "terraform-version": "latest", "execution-mode": "local" });
  add("web");
  source.setStates("app", [stateFile(2)]);
  routes["workspaces/app/effective-tag-bindings"] = [resource("tag", { key: "env", value: "prod" })];
  routes["workspaces/app/run-triggers"] = [resource("rt")];
  const readers = ["app", "stranger", "web"].map((name) => resource(name, { name }));
  routes["workspaces/network/relationships/remote-state-consumers"] = readers;

  const ofProject = { parent: { data: { id: "prj", type: "projects" } } };
  const sets: [string, object, object, string[]][] = [
    ["a-global", { global: true }, {}, ["own", "scope", "project", "global"]],
    ["b-project", {}, {}, ["scope", "project", "owner"]],
    ["c-owned", {}, ofProject, ["owner"]],
    ["d-workspace", {}, { workspaces: related("app") }, ["scope", "name"]],
    ["Z-workspace", {}, { workspaces: related("app") }, ["name"]],
    ["e-priority", { priority: true }, { workspaces: related("app") }, ["forced"]],
    ["f-priority", { priority: true, global: true }, {}, ["forced"]],
  ];
  routes["workspaces/app/varsets"] = sets.map(([name, more, links]) => resource(name, { name, ...more }, links));
  for (const [name, , , keys] of sets)
    routes[`varsets/${name}/relationships/vars`] = keys.map((key) => variable(key, name));
  routes["varsets/a-global/relationships/vars"].push(variable("AWS_KEY", null, { category: "env", sensitive: true }));
  routes["workspaces/web/vars"] = (response) => {
    routes["workspaces/web/vars"] = [];
    response.writeHead(429, { "X-RateLimit-Reset": "1.2" }).end();
  };

  const { code, stdout, stderr } = await run();
  expect(code, stderr).toBe(0);
  const { settings } = await get("app");
  expect(settings).toMatchObject({
    pool: "acme",
    workingDirectory: "envs/app",
    tags: ["env=prod", "web"],
    engine: { engine: Engine.TERRAFORM, version: "~> 1.9.0", hclVariables: ["zones"] },
  });
  expect(settings.env).toEqual({ TF_LOG: "info" });
  expect(settings.engine.variables).toEqual({
    zones: '["a", "b"]',
    text: 'two\n"lines" é',
    empty: "",
    own: "workspace",
    forced: "f-priority",
    scope: "d-workspace",
    name: "Z-workspace",
    project: "b-project",
    owner: "c-owned",
    global: "a-global",
  });
  expect(await stateOf("app")).toBe(stateFile(2).toString());
  expect((await get("network")).settings).toMatchObject({
    stateOnly: true,
    shareStateWith: ["app", "web"],
    engine: { version: "" },
  });
  for (const line of [
    /^app: created with 11 variables; copied its state, serial 2, with 2 resources$/m,
    /app +its link to repository acme\/app\\u001b\[2J/,
    /app +auto-apply/,
    /app +its run triggers/,
    /app +--env TF_CLI_ARGS_plan: TF_CLI_ARGS_plan has -target/,
    /app +the priority of --var forced/,
    /network +the sharing of its state with stranger/,
    /app +TF_VAR_password\n +app +AWS_KEY +a-global\n/,
  ])
    expect(stdout).toMatch(line);
  expect(stderr).toContain('organization = "acme"');

  const { requests, archivist } = source;
  expect(requests.filter(({ host }) => host === archivist).map(({ hasToken }) => hasToken)).toEqual([false]);
  expect(requests.filter(({ method }) => method !== "GET")).toEqual([]);
  const [throttled, repeated] = requests.filter(({ path }) => path === "workspaces/web/vars");
  expect(repeated.at - throttled.at).toBeGreaterThan(1150);
});

it("can be repeated against OTF, and never overwrites what has changed here", async () => {
  const { admin, source, routes, add, run, get, stateOf } = await newImport("otf");
  const variables = [variable("size", "small"), variable("moved", "clear"), variable("key", "", { sensitive: true })];
  add("w", { "terraform-version": "1.11.5", "tag-names": null, "vcs-repo": null }, variables);
  source.setStates("w", [stateFile(1)]);
  expect((await run()).stdout).toMatch(/w +TF_VAR_key/);
  const first = await get("w");
  expect(first.settings.engine).toMatchObject({ engine: Engine.UNSPECIFIED, version: "1.11.5" });
  expect(first.settings.engine.variables).toEqual({ size: "small", moved: "clear" });
  expect((await run()).stdout).toMatch(/^w: its state is up to date$/m);
  expect(await get("w")).toEqual(first);

  await admin.secrets.setSecret({ pool: "acme", name: "S", value: Buffer.from("hunter2") });
  const secrets = ["TF_VAR_key", "TF_VAR_moved"].map((name) => ({ variable: name, name: "S" }));
  const byHand = { pool: "acme", secrets, engine: { variables: { size: "large" } } };
  await admin.terraform.updateWorkspace({ name: "w", settings: byHand });
  routes["workspaces/w/vars"] = [...variables, variable("fresh", "1")];
  source.setStates(
    "w",
    [1, 2, 3, 4].map((serial) => stateFile(serial)),
  );
  const { stdout } = await run();
  expect(stdout).toMatch(/^w: added fresh; copied its state, serial 4/);
  expect(stdout).toMatch(/and kept\n.*\n +w +--engine-version\n +w +--var size\n +w +--var moved\n$/);
  expect((await get("w")).settings).toMatchObject({ secrets, engine: { version: "" } });
  expect((await get("w")).settings.engine.variables).toEqual({ size: "large", fresh: "1" });

  const ours = stateFile(5, { outputs: { applied: { value: "here" } } });
  await saveState(admin, ours);
  expect(await run()).toMatchObject({ code: 0, stdout: expect.stringContaining("is newer here, and is kept") });
  source.setStates(
    "w",
    [4, 5, 6].map((serial) => stateFile(serial)),
  );
  const diverged = await run();
  expect(diverged).toMatchObject({ code: 1, stderr: expect.stringContaining("changed both here (serial 5) and on") });
  expect(await stateOf("w")).toBe(ours.toString());
});

it("goes on past a workspace that fails, and leaves no empty one for a state that it could not read", async () => {
  const { admin, source, routes, add, run, get, names } = await newImport("hcp");
  await admin.terraform.createWorkspace({ name: "elsewhere" });
  await admin.terraform.createWorkspace({ name: "w", settings: { pool: "acme" } });
  await saveState(admin, stateFile(1, { lineage: "another" }));
  add("hidden", {}, [], { "current-state-version": related("sv", "state-versions") });
  add("no-variables", { permissions: { "can-read-variable": false } });
  for (const name of ["cut", "elsewhere", "gone", "plain", "w", "z-flaky"]) add(name, {}, [variable("a", "1")]);
  for (const name of ["cut", "gone", "plain", "w"]) source.setStates(name, [stateFile(2)]);
  routes["/v1/object/secret-sv-cut-0"] = stateFile(2).subarray(0, 50);
  delete routes["/v1/object/secret-sv-gone-0"];
  const location = `http://${source.archivist}/v1/object/secret`;
  routes["state-versions/sv-plain-0/download"] = (response) => response.writeHead(302, { location }).end();
  routes["workspaces/z-flaky/vars"] = (response) => {
    routes["workspaces/z-flaky/vars"] = [];
    response.writeHead(200, { "content-length": 100 }).write("{", () => response.destroy());
  };

  const { code, stderr } = await run();
  expect(code).toBe(1);
  for (const line of [
    /cut failed: .* is not whole JSON/,
    /elsewhere failed: .* in pool default/,
    /gone failed: .* answered 404 to the download of the state/,
    /hidden failed: .* does not show its state/,
    /no-variables failed: .* does not show its variables/,
    /plain failed: .* without TLS/,
    /w failed: .* another lineage/,
    /imported 1 of 8 workspaces/,
  ])
    expect(stderr).toMatch(line);
  expect(stderr).not.toContain("secret");
  expect(await names()).toEqual(["elsewhere", "w", "z-flaky"]);
  expect((await get("w")).revision).toBe(1);
});

it("names what is wrong before it imports anything", async () => {
  const { rig, source, routes, add, run, names } = await newImport("hcp");
  add("w");
  const refuses = async (message: string, ...how: Parameters<typeof run>) =>
    expect(await run(...how)).toMatchObject({ code: 1, stderr: expect.stringContaining(message) });
  await Promise.all([
    refuses("refuses the token", [], { [`TF_TOKEN_${source.host}`]: "wrong" }),
    refuses("is not trusted", [], { SSL_CERT_FILE: "" }),
    refuses("needs an operator's token", [], { MUSTER_TOKEN: (await rig.userToken("planner")).secret }),
    refuses("muster pool create absent", ["--pool=absent"]),
    refuses('has no organization "other"', ["--organization=other", "--pool=acme"]),
    refuses('has no workspace "typo"', ["--workspace=w,typo"]),
  ]);
  routes[WORKSPACES] = ["a", "b", "b"].map((name) => resource(name, { name }));
  await refuses("changed while it was being read");
  source.api = `https://${source.archivist}/api/v2/`;
  await refuses("where its token is not sent");
  expect(source.requests.filter(({ host }) => host === source.archivist)).toEqual([]);
  expect(await names()).toEqual([]);
});
