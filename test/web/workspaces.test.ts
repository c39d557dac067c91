import { expect, it } from "vitest";
import { ADMIN_TOKEN, TestServer } from "../support/server.js";
import { saveState, stateFile } from "../support/terraform-rig.js";
import { sharedDashboard } from "./dashboard.js";

const open = sharedDashboard(async (lab, databaseUrl) => {
  const server = await TestServer.create(lab, { databaseUrl });
  return { server, url: server.url };
});

it("undeletes a workspace, and does not show its encrypted state as empty", async (context) => {
  const { server, page, press, row, follow, sees, isAccessible } = await open(context);
  const { terraform } = server.client;
  await terraform.createWorkspace({ name: "w", settings: { engine: { tfWorkspace: "staging" } } });
  await saveState(server.client, stateFile(1, { resources: undefined, encrypted_data: "c2VjcmV0" }));
  await terraform.deleteWorkspace({ name: "w", force: true });
  await page.goto("workspaces");
  expect(await row("deleted by admin").textContent()).toContain("unknown");
  await isAccessible();
  await press("Undelete w");
  await follow("w");
  await sees("staging");
  await sees("unknown");
});

it("shows outputs on request, with no sensitive value and no rounded number", async (context) => {
  const { server, page, row } = await open(context);
  await server.client.terraform.createWorkspace({ name: "outputs" });
  const outputs = { id: { type: "number", value: 0 }, key: { type: "string", value: "hunter2", sensitive: true } };
  const state = stateFile(1, { outputs }).toString().replace('"value":0', '"value":9007199254740993');
  await saveState(server.client, Buffer.from(state), { workspace: "outputs" });
  await page.goto("workspaces/outputs");
  await page.locator("summary", { hasText: "Outputs" }).press("Enter");
  await row("9007199254740993").waitFor();
  expect(await row("key").textContent()).toBe("keySensitive");
});

it("frees no newer lock than the one that its dialog asked about", async (context) => {
  const { server, page, press } = await open(context);
  const { terraform } = server.client;
  const headers = { authorization: `Bearer ${ADMIN_TOKEN}` };
  const lock = () => fetch(`${server.url}/terraform/state/locked`, { method: "LOCK", headers, body: '{"ID": "a"}' });
  await terraform.createWorkspace({ name: "locked" });
  await lock();
  await page.goto("workspaces/locked");
  await press("Unlock");
  await terraform.unlockWorkspace({ name: "locked" });
  await lock();
  await press("Unlock the workspace");
  await page.getByRole("dialog").getByText("nothing was unlocked").waitFor();
  expect((await terraform.getWorkspace({ name: "locked" })).workspace?.lock).toBeDefined();
});

it("creates a workspace with every setting, as the command line would", async (context) => {
  const { server, page, press, follow, fill, sees, isAccessible } = await open(context);
  const { pools, secrets, terraform } = server.client;
  await pools.createPool({ name: "infra" });
  await secrets.setSecret({ pool: "infra", name: "KEY", value: Buffer.from("a-long-enough-value") });
  await page.goto("workspaces");
  await follow("New workspace");
  await fill({ Name: "new", Version: "soon", "Working directory": "./envs/prod/", "Named workspace": "blue" });
  await page.getByLabel("Pool", { exact: true }).selectOption("infra");
  await page.getByLabel("Program").selectOption("OpenTofu");
  await page.getByLabel("Require approval").check();
  for (const [noun, ...keys] of [
    ["tag", "team=web"],
    ["variable", "zones", '["a"]', "H"],
    ["environment variable", "TF_LOG", "info"],
    ["secret", "KEY_FILE", "KEY", "As a f"],
    ["identity", "AWS_TOKEN", "sts"],
    ["workspace", "reader"],
    ["backend setting", "bucket", "b"],
  ]) {
    await press(`Add ${noun}`);
    for (const text of keys) {
      await page.keyboard.type(text);
      await page.keyboard.press("Tab");
    }
  }
  await press("Create the workspace");
  await page.locator("[name=version][aria-invalid]:focus + [role=alert]").waitFor();
  await isAccessible();
  await fill({ Version: "~> 1.9" });
  await press("Create the workspace");
  await sees("No plans yet");

  const flags = `--pool=infra --engine=tofu --working-directory=./envs/prod/ --tf-workspace=blue --require-approval
    --tag=team=web --hcl-var=zones=["a"] --env=TF_LOG=info --secret-file=KEY_FILE=KEY --identity=AWS_TOKEN=sts
    --share-state-with=reader --backend-config=bucket=b`.split(/\s+/);
  await server.cli(["tf", "workspace", "create", "typed", "--engine-version=~> 1.9", ...flags]).finished;
  const read = async (name: string) => (await terraform.getWorkspace({ name })).workspace.settings;
  expect(await read("new")).toEqual(await read("typed"));
});

it("saves only what was edited, and asks before it replaces a colleague's change", async (context) => {
  const { server, page, press, fill, sees } = await open(context);
  const { terraform } = server.client;
  const read = async () => (await terraform.getWorkspace({ name: "edited" })).workspace.settings;
  const variables = { a: "1", b: "2", c: "\n one\r\ntwo \r", d: "4" };
  const settings = { engine: { variables, hclVariables: ["d", "b"] }, tags: ["padded "], workingDirectory: "./x/" };
  await terraform.createWorkspace({ name: "edited", settings });
  await page.goto("workspaces/edited/settings");
  await fill({ "Value of variable 1": "mine" });
  await press("Remove variable 2");
  const theirs = await read();
  Object.assign(theirs.engine.variables, { a: "theirs", d: "theirs", e: "added" });
  theirs.stateOnly = true;
  await terraform.updateWorkspace({ name: "edited", settings: theirs });
  await press("Save");
  await sees('someone else has also changed the variable "a";');
  expect(await read()).toEqual(theirs);

  await press("Save");
  await sees("No plans yet");
  const merged = { a: "mine", c: variables.c, d: "theirs", e: "added" };
  expect(await read()).toEqual({ ...theirs, engine: { ...theirs.engine, variables: merged, hclVariables: ["d"] } });
});

it("creates a variable set, shows whom it reaches, and links and locks a workspace", async (context) => {
  const { server, page, press, follow, fill, row, sees, isAccessible } = await open(context);
  const { terraform, variableSets } = server.client;
  await terraform.createWorkspace({ name: "eu-app", settings: { engine: { variables: { size: "own" } } } });
  await terraform.createWorkspace({ name: "eu-net" });
  await page.goto("variable-sets");
  await follow("New variable set");
  await fill({ Name: "eu" });
  await press("Add pattern");
  await fill({ "Text of pattern 1": "eu-?" });
  await press("Add variable");
  await fill({ "Name of variable 1": "size", "Value of variable 1": "large" });
  await press("Create the variable set");
  await sees("is not a pattern of workspaces");
  await fill({ "Text of pattern 1": "eu-*" });
  await press("Create the variable set");
  await follow("Settings");
  await fill({ Description: "Europe" });
  await press("Save");
  await row("large").waitFor();
  await isAccessible();
  const { variableSet } = await variableSets.getVariableSet({ name: "eu" });
  expect(variableSet).toMatchObject({ description: "Europe", values: { variables: { size: "large" } } });

  await follow("eu-app");
  await row("The workspace overrides it").waitFor();
  await follow("Settings");
  await press("Add upstream workspace");
  await fill({ "Name of upstream workspace 1": "eu-net", Drift: "@daily" });
  await press("Save");
  await press("Lock");
  await fill({ Reason: "freeze" });
  await press("Lock the workspace");
  await sees('for "freeze"');
  const { workspace } = await terraform.getWorkspace({ name: "eu-app" });
  expect(workspace.settings).toMatchObject({ after: ["eu-net"], drift: "@daily" });
});
