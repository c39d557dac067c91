import { beforeEach, expect, it } from "vitest";
import { Role } from "../../client/index.js";
import { needsProgram } from "../support/fixtures.js";
import { addRepo, newGitHub } from "../support/repos.js";
import { TestServer } from "../support/server.js";
import { sharedDashboard } from "./dashboard.js";

const FILES = { "muster.yaml": "jobs:\n  test: {run: make}\n", "app/main.tf": 'output "a" { value = 1 }\n' };
const TITLE = "<b>Bold</b> change";

const open = sharedDashboard(async (lab, databaseUrl) => {
  const server = await TestServer.create(lab, { databaseUrl });
  const hosted = await newGitHub(lab);
  await hosted.push("main", FILES);
  await addRepo({ admin: server.client }, hosted);
  const { secret } = await server.client.tokens.createToken({ scope: { case: "user", value: { role: Role.VIEWER } } });
  return { server, hosted, viewer: secret, url: server.url };
});
beforeEach((context) => void needsProgram(context, "git"));

it("adds a repository, shows its webhook once, and says when the forge stops taking its token", async (context) => {
  const { server, lab, page, press, fill, follow, sees, stateIs, confirm, isAccessible } = await open(context);
  const other = await newGitHub(lab);
  await page.goto("repos");
  await press("Add a repository");
  await page.getByLabel("default").waitFor();
  await fill({ Name: "infra", URL: other.url, "Access token": other.token });
  await press("Check and add it");
  await page.locator("[name=name][aria-invalid]:focus").waitFor();
  await isAccessible();
  await fill({ Name: "other" });
  await press("Check and add it");
  await sees("shown only this once");
  const { repo } = await server.client.repos.getRepo({ name: "other" });
  expect(await page.locator("dialog code").first().textContent()).toBe(repo.webhookUrl);
  await press("Close");

  await follow("other");
  other.token = "ghp_rotated";
  await press("Read now");
  await stateIs("Failing");
  await press("Edit");
  await fill({ "New access token": other.token });
  await press("Save");
  await stateIs("Connected");
  await confirm("Delete", "Delete the repository");
  await page.waitForURL(/repos$/);
});

it("makes a trigger, allows only the commit that was shown, and leads to its pipeline", async (context) => {
  const { server, hosted, page, press, fill, sees, row, confirm, isAccessible } = await open(context);
  const { triggers, repos } = server.client;
  await page.goto("repos/infra");
  await press("New trigger");
  await fill({ Name: "ci" });
  await press("Create the trigger");
  await press("Edit ci");
  const readSettings = async () => (await triggers.listTriggers({})).triggers[0].settings;
  await triggers.setTrigger({ repo: "infra", name: "ci", settings: { ...(await readSettings()), only: ["test"] } });
  await page.getByLabel("Pushes").uncheck();
  await isAccessible();
  await press("Save");
  await sees("muster.yaml, on pull requests to any branch");
  expect(await readSettings()).toMatchObject({ onPush: false, only: ["test"] });

  await hosted.push("fix", { a: "1" }, { fork: true });
  await hosted.openPull("fix", { fork: true, title: TITLE });
  await press("Read now");
  await press("Allow #1");
  const later = await hosted.push("fix", { a: "2" }, { fork: true });
  await repos.syncRepo({ name: "infra" });
  await page.locator(`td code[title="${later}"]`).waitFor();
  await press("Allow this commit");
  await page.getByRole("dialog").getByRole("alert").waitFor();
  await press("Go back");
  await confirm("Allow #1", "Allow this commit");
  await page.getByRole("link", { name: `#1 at ${later.slice(0, 10)}` }).click();
  await sees(`#1 ${TITLE}, by outsider`);
  await isAccessible();
  await page.goto("pipelines");
  await row("infra #1: ci")
    .getByRole("link", { name: later.slice(0, 10) })
    .waitFor();
});

it("has a workspace follow a branch, plans it, and shows the commit", async (context) => {
  const { server, hosted, page, press, fill, follow, sees, row, isAccessible } = await open(context);
  const readRepo = async () => (await server.client.terraform.getWorkspace({ name: "app" })).workspace.settings.repo;
  const commit = (await hosted.push("main", { b: "1" })).slice(0, 10);
  await page.goto("workspaces/_new");
  await page.getByLabel("Follows").selectOption("infra");
  await fill({ Name: "app", "Working directory": "ap" });
  await press("Add glob");
  await page.keyboard.type("config/**");
  await press("Create the workspace");
  await page.locator("[name=working_directory][aria-invalid]:focus").waitFor();
  await fill({ "Working directory": "app" });
  await press("Create the workspace");
  await press("Plan the branch");
  await page.getByRole("link", { name: commit }).waitFor();
  await sees("infra, on main");
  await isAccessible();
  expect(await readRepo()).toMatchObject({ name: "infra", branch: "main", watch: ["config/**"] });

  await page.goto("workspaces/app");
  await row(commit).waitFor();
  await row("viewer").waitFor();
  expect(await row("repo/infra").count(), "the repository's own token is listed nowhere").toBe(0);
  await isAccessible();
  await follow("Settings");
  await page.getByLabel("Follows").selectOption("No repository");
  await press("Save");
  await sees("Who can reach it");
  expect(await readRepo()).toBeUndefined();
});

it("offers a viewer nothing to change", async (context) => {
  const { tab, page } = await open(context, ({ viewer }) => ({ token: viewer }));
  for (const address of ["repos", "repos/infra"]) {
    await tab.visit(address);
    expect(await page.locator("main :is(button, [role=alert])").allTextContents(), address).toEqual([]);
  }
});
