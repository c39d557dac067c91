import { beforeEach, expect, it } from "vitest";
import { Engine, MachineState, PlanStatus } from "../../client/index.js";
import { needsProgram } from "../support/fixtures.js";
import { query } from "../support/postgres.js";
import { needsEngines } from "../support/terraform.js";
import { until } from "../support/until.js";
import { sharedDashboard } from "./dashboard.js";
import { findHiddenContent } from "./layout.js";
import { DATABASE_PASSWORD } from "./showcase/infrastructure.js";
import { startShowcase } from "./showcase/showcase.js";

// All of this is under a base path.
const open = sharedDashboard(startShowcase);
beforeEach(needsEngines);
beforeEach((context) => void needsProgram(context, "git"));

it("has every page pass axe in both themes, show everything at every width, and stay under the base path", async (context) => {
  const { tab, page, pages, url } = await open(context);
  const strays: string[] = [];
  page.on("request", (request) => request.url().startsWith(`${url}/`) || strays.push(request.url()));
  for (const [name, address] of Object.entries(pages)) {
    await page.setViewportSize({ width: 1280, height: 720 });
    await page.emulateMedia({ colorScheme: "light" });
    await tab.visit(address);
    expect.soft(await page.getByRole("alert").allTextContents(), name).toEqual([]);
    expect.soft(await tab.violations(), `${name}, light`).toEqual([]);
    await page.emulateMedia({ colorScheme: "dark" });
    expect
      .soft(await tab.violations({ runOnly: ["color-contrast", "link-in-text-block"] }), `${name}, dark`)
      .toEqual([]);
    for (const width of [1280, 1024, 900, 390, 360]) {
      await page.setViewportSize({ width, height: 720 });
      expect.soft(await findHiddenContent(page), `${name}, ${width} px`).toEqual([]);
    }
  }
  expect(strays).toEqual([]);
}, 300_000);

it("leads from the overview to what is stuck, and from a batch to its members and neighbours", async (context) => {
  const { page, pages, url, ids, sees, stateIs, follow } = await open(context);
  await page.goto(pages.overview);
  await sees("build-04 has gone silent");
  await page.getByRole("link", { name: /train embeddings can run nowhere/ }).click();
  await stateIs("Queued");
  await sees("needs gpu=8; the most any agent has is 4");
  expect(page.url()).toBe(`${url}/jobs/${ids.stuck}`);

  await page.goto(pages.batch);
  await page.getByTitle("#27: Failed").click();
  await sees("rounds each line");
  await follow("Batch");
  await follow("publish: Blocked, needs lint, test, package");
  await stateIs("Blocked");
});

it("leads from a failing provider to its pool's machines, and has one replaced", async (context) => {
  const { page, pages, sees, confirm, server } = await open(context);
  await page.goto(pages.overview);
  await page.getByRole("link", { name: /burst has a failing provider/ }).click();
  await sees("cannot create a machine: no capacity is left (in eu-c)");
  await sees(/asked for \d machines?: the pool's minimum is 3/);
  const [{ id }] = (await server.client.machines.listMachines({})).machines.filter(({ agentId }) => agentId);
  await confirm(`Replace ${id}`, "Replace the machine");
  await sees("a replacement was asked for");
});

it("keeps the agents in columns on a laptop, and says what a drain leads to", async (context) => {
  const { tab, page, pages, press, sees, server } = await open(context, { viewport: { width: 1280, height: 720 } });
  await server.client.pools.createPool({ name: "laptops" });
  const agent = await server.agent({ name: "laptop", pool: "laptops" });
  // Only an agent whose stream of orders has opened can be seen to lose it.
  const connected = "select from agents where name = 'laptop' and stream > 0 and beat > 0";
  await until("it is connected", async () => (await query(server.options.databaseUrl, connected)).length > 0);
  await agent.proc.stop("SIGKILL");
  await tab.visit(pages.agents);
  await sees("Disconnected");
  expect(await page.locator(".table[data-stacked]").count()).toBe(0);

  const dialog = page.getByRole("dialog");
  await press("Drain build-01");
  await dialog.getByText("Somebody must start it again").waitFor();
  await press("Go back");
  const { machines } = await server.client.machines.listMachines({});
  const { id } = machines.findLast(({ state }) => state === MachineState.READY);
  await press(`Drain ${id}`);
  await dialog.getByText(`Pool burst then deletes its machine, ${id}, with everything on it.`).waitFor();
});

it("offers a viewer no action, and no value of a plan", async (context) => {
  const { tab, page, pages, sees } = await open(context, ({ tokens }) => ({ token: tokens.viewer }));
  for (const name of [
    "agents",
    "pools",
    "machines",
    "schedules",
    "secrets",
    "batch",
    "run",
    "job-failed",
    "workspaces",
    "plans",
    "variable-sets",
    "workspace",
    "plan",
  ]) {
    await tab.visit(pages[name]);
    const buttons = page.locator("main :is(button, a.primary):not(.copyable *, .log-view *)");
    expect(await buttons.allTextContents(), name).toEqual([]);
  }
  await sees("terraform_data.database");
  expect(await page.textContent("main")).not.toContain("storage_gb");
  expect(await page.getByRole("link", { name: /Webhooks|Audit|People|Teams|Trust/ }).count()).toBe(0);
});

it("shows a plan's values except the sensitive ones, and applies it", async (context) => {
  const { server, page, pages, plans, sees, confirm, stateIs, follow, row } = await open(context);
  await page.goto(pages.plan);
  await sees("storage_gb");
  const text = await page.textContent("main");
  expect(text).toContain("storage_gb = 200 → 500");
  expect(text).toContain("password = sensitive → sensitive");
  expect(await page.content()).not.toContain(DATABASE_PASSWORD);

  await confirm("Apply", "Apply the plan");
  await sees("Apply complete! Resources: 2 added, 1 changed, 2 destroyed.");
  await stateIs("Applied");
  expect((await server.client.terraform.getPlan({ id: plans.production })).plan?.approvedBy).toBe("admin");
  await page.getByLabel("Breadcrumb").getByText("storefront-prod").click();
  await follow("State versions");
  await row("Current").waitFor();
});

it("offers no Apply on one's own plan where another must approve, and offers it again after a canceled apply", async (context) => {
  const { server, page, plans, sees, confirm, stateIs } = await open(context);
  const { terraform, jobs, fleet } = server.client;
  const { spec } = await server.job(plans.staging);
  const settings = { pool: "infra", engine: { engine: Engine.TOFU } };
  await terraform.updateWorkspace({ name: "network", settings: { ...settings, requireApproval: true } });
  const { id } = await server.client.submit({
    kind: { case: "terraform", value: { workspace: "network" } },
    inputs: spec?.inputs,
  });
  await page.goto(`plans/${id}`);
  await sees("This workspace requires approval");
  expect(await page.getByRole("button", { name: "Apply" }).count()).toBe(0);

  await fleet.pauseAgent({ id: "deployer" });
  await terraform.updateWorkspace({ name: "network", settings });
  for (const _ of ["first", "second"]) {
    await confirm("Apply", "Apply the plan");
    await stateIs("Applying");
    await jobs.cancelJobs({ ids: [(await terraform.getPlan({ id })).plan?.applyId ?? ""] });
  }
  await fleet.resumeAgent({ id: "deployer" });
});

it("lets a planner discard a plan of their own, and not apply it", async (context) => {
  const { server, page, plans, sees, confirm, stateIs } = await open(context, ({ tokens }) => ({
    token: tokens.planner,
  }));
  await page.goto(`plans/${plans.staging}`);
  await sees("storage_gb");
  expect(await page.getByRole("button", { name: "Apply" }).count()).toBe(0);
  await confirm("Discard", "Discard the plan");
  await stateIs("Discarded");
  expect((await server.client.terraform.getPlan({ id: plans.staging })).plan?.status).toBe(PlanStatus.DISCARDED);
});

it("opens its menu on a phone, remembers a theme, and says what is not there", async (context) => {
  const { page, press, follow, sees } = await open(context, { viewport: { width: 360, height: 720 } });
  await page.goto("no/such/page");
  await sees("There is no page at this address");
  await press("Menu");
  await press("Theme: system");
  await follow("Pools");
  await sees("Builds and tests");
  await page.getByRole("navigation", { name: "Main" }).waitFor({ state: "hidden" });
  await page.goto("jobs/job_unknown");
  await sees(/job_unknown/);
  expect(await page.evaluate("getComputedStyle(document.body).backgroundColor")).toBe("rgb(14, 15, 19)");
});
