import { expect, it } from "vitest";
import { Role } from "../../client/index.js";
import { stopRules } from "../../server/features/federation/store.js";
import { addPerson } from "../support/people.js";
import { shellJob, TestServer } from "../support/server.js";
import { sharedDashboard } from "./dashboard.js";
import { openPeopleRig } from "./showcase/people.js";

const open = sharedDashboard(async (lab, databaseUrl) => {
  const server = await TestServer.create(lab, { databaseUrl });
  const { pools, terraform, secrets, schedules } = server.client;
  const rig = await openPeopleRig(server);
  await pools.createPool({ name: "ci" });
  await secrets.setSecret({ pool: "default", name: "KEY", value: Buffer.from("a-long-enough-value") });
  const settings = { requireApproval: true, secrets: [{ variable: "KEY", name: "KEY" }] };
  for (const name of ["app-staging", "app-prod", "billing"]) await terraform.createWorkspace({ name, settings });
  for (const pool of ["ci", "default"])
    await schedules.createSchedule({ name: `in-${pool}`, cron: "@yearly", jobs: [shellJob(lab, "true", { pool })] });
  return {
    server,
    rig,
    url: server.url,
    boss: await addPerson(rig, "boss", { role: "admin" }),
    dev: await addPerson(
      rig,
      "dev",
      { role: "operator", workspace: "*-staging" },
      { role: "viewer", workspace: "app-*" },
    ),
    mixed: await addPerson(rig, "mixed", { role: "admin", pool: "ci" }, { role: "viewer", pool: "default" }),
  };
});

it("makes a team, grants it a role, and says why its people reach a workspace", async (context) => {
  const { server, rig, page, press, fill, sees, row, confirm, isAccessible } = await open(context);
  const { client } = await addPerson(rig, "nia");
  await page.goto("teams");
  await press("New team");
  await press("Add member");
  await page.keyboard.type("nobody");
  await fill({ Name: "finance" });
  await press("Create the team");
  await page.getByRole("group", { name: "Members by name" }).getByRole("alert").getByText('"nobody"').waitFor();
  await isAccessible();
  await fill({ "Name of member 1": "nia" });
  await page.keyboard.press("Enter");
  await press("Grant a role to finance");
  await page.getByLabel("Role", { exact: true }).selectOption("planner");
  await fill({ Workspaces: "bill*" });
  await sees("It matches 1 workspace now: billing");
  await press("Grant the role");
  await row("workspaces bill*").waitFor();
  expect((await client.terraform.listWorkspaces({})).workspaces.map(({ name }) => name)).toEqual(["billing"]);

  await press("Edit finance");
  await server.client.people.updateTeam({ name: "finance", groups: { names: ["theirs"] }, addMembers: ["mixed"] });
  await press("Add group");
  await page.keyboard.type("mine");
  await press("Save");
  await row("finance").getByText("Nobody has signed in with mine yet").waitFor();
  const team = (await server.client.people.listTeams({})).teams.find(({ name }) => name === "finance");
  expect([team.groups.toSorted(), team.members.toSorted()]).toEqual([
    ["mine", "theirs"],
    ["mixed", "nia"],
  ]);

  await page.goto("workspaces/billing");
  expect(await row("nia").textContent()).toContain("Team finance is planner on workspaces bill*");
  await page.goto("teams");
  await confirm("Revoke planner on workspaces bill* from finance", "Revoke the grant");
  await expect(client.terraform.listWorkspaces({})).rejects.toThrow("no rights");
});

it("disables someone, hands their schedule to a colleague who may run it, and enables them", async (context) => {
  const { server, rig, page, press, sees, row, confirm } = await open(context);
  const { client } = await addPerson(rig, "leaver", { role: "operator", pool: "ci" });
  const jobs = [shellJob(server.lab, "true", { pool: "ci" })];
  await client.schedules.createSchedule({ name: "left", cron: "@yearly", jobs });
  const { id } = await client.submit(jobs[0]);
  await page.goto("people");
  await press("Disable leaver");
  await sees("you can hand them over next: left.");
  await press("Disable the person");
  const heir = page.getByLabel("New owner of schedule left");
  await heir.selectOption("mixed");
  expect((await heir.locator("option").allTextContents()).slice(1)).toEqual(["You (admin)", "boss", "mixed"]);
  await page.getByLabel("Cancel their 1 unfinished job").check();
  await press("Save");
  expect((await server.ended(id)).is).toBe("canceled");
  const getSchedule = async () => (await server.client.schedules.getSchedule({ name: "left" })).schedule;
  await expect.poll(getSchedule).toMatchObject({ person: "mixed", obstacle: "" });
  await page.goto("people/leaver");
  await press("What they left");
  await sees("They have left nothing behind");
  await page.goto("people");
  await confirm("Enable leaver", "Enable the person");
  await row("leaver").getByText("Active").waitFor();
});

it("removes the last admin only after a warning and a tick", async (context) => {
  const { server, boss, page, press, sees, isAccessible } = await open(context);
  const isAdmin = async () => (await boss.client.tokens.whoAmI({})).rights.length > 0;
  for (const [address, button, verb] of [
    ["people", "Disable boss", "Disable the person"],
    ["teams", "Delete boss", "Delete the team"],
    ["teams", "Revoke admin on every pool from boss", "Revoke the grant"],
  ]) {
    await page.goto(address);
    await press(button);
    await press(verb);
    await sees("Nothing was changed. No person would be left who is an admin of every pool.");
    await press("Remove the last admin");
    await sees("tick this box to go ahead");
    expect(await isAdmin()).toBe(true);
  }
  await isAccessible();
  await page.getByRole("checkbox").check();
  await press("Remove the last admin");
  await expect.poll(isAdmin, { timeout: 30_000 }).toBe(false);
  await server.client.people.createGrant({ team: "boss", role: Role.ADMIN, place: { case: "everyPool", value: true } });
});

it("creates and deletes a trust rule, and shows a refusal beside its field", async (context) => {
  const { server, rig, page, press, fill, row, confirm, sees, isAccessible } = await open(context);
  const issuer = `http://127.0.0.1:${await server.lab.port()}`;
  await page.goto("trust-rules");
  await press("New trust rule");
  await fill({ Name: "deploy", Issuer: issuer, Subject: "*", "Only these workspaces": "app-*, billing" });
  await press("Create the rule");
  await page.locator("[name=subject][aria-invalid]:focus + [role=alert]").waitFor();
  await isAccessible();
  await fill({ Subject: "repo:acme/app:*" });
  await press("Create the rule");
  await sees("deploy is saved, but its issuer gave no keys");
  await press("Close");
  await row("viewer on workspaces app-*").waitFor();
  expect((await server.client.federation.listTrustRules({})).rules).toMatchObject([
    { audience: server.url, subject: "repo:acme/app:*", scope: { workspaces: ["app-*", "billing"] } },
  ]);
  const [{ id }] = (await server.client.federation.listTrustRules({})).rules;
  await rig.db.transaction(async (tx) => stopRules(tx, [id]));
  await page.reload();
  await row("Stopped").waitFor();
  await confirm("Resume deploy", "Resume the rule");
  await row("viewer on workspaces app-*").waitFor();
  await confirm("Delete deploy", "Delete the rule");
  await sees("No trust rules yet");
});

it("gives someone with rights only on workspaces a home, and just what they may do", async (context) => {
  const { server, dev, tab, page, press, fill, sees, row, isAccessible } = await open(context, (site) => ({
    token: site.dev.secret,
  }));
  const listActions = async (address: string) => {
    await tab.visit(address);
    expect(await page.getByRole("alert").allTextContents(), address).toEqual([]);
    return (await page.locator("main .button:not(.copyable *)").allTextContents()).map((text) => text.trim());
  };
  expect(await listActions("./")).toEqual([]);
  expect(await page.locator("main .subject a").allTextContents()).toEqual(["app-prod", "app-staging"]);
  await sees("operator on workspaces *-staging");
  await isAccessible();
  const menu = await page.getByRole("navigation", { name: "Main" }).getByRole("link").allTextContents();
  expect(menu.map((text) => text.trim())).toEqual(["Overview", "Jobs", "Workspaces", "Plans", "Schedules", "Tokens"]);
  for (const address of ["jobs", "schedules", "workspaces", "workspaces/app-prod", "workspaces/app-prod/settings"])
    expect(await listActions(address), address).toEqual([]);
  expect(await listActions("workspaces/app-staging")).toEqual(["Lock", "Settings"]);
  await press("your access");
  await page.getByRole("dialog").getByText("viewer on workspaces app-*").waitFor();
  await press("Close");
  await tab.visit("agents");
  await sees("It needs a role in a whole pool");

  expect(await listActions("workspaces/app-staging/settings")).not.toContain("Add secret");
  expect(await page.getByLabel("Require approval").isDisabled()).toBe(true);
  await fill({ Version: "1.9.0" });
  await press("Save");
  await sees("Who can reach it");
  expect((await server.client.terraform.getWorkspace({ name: "app-staging" })).workspace.settings).toMatchObject({
    engine: { version: "1.9.0" },
    requireApproval: true,
    secrets: [{ name: "KEY" }],
  });

  await tab.visit("tokens");
  await press("New token");
  await fill({ Name: "laptop", "Only these workspaces": "app-prod" });
  await press("Create the token");
  await press("Close");
  await row("laptop").getByText("app-prod").waitFor();
  const { tokens } = await dev.client.tokens.listTokens({});
  expect(tokens.find(({ name }) => name === "laptop").scope.value).toMatchObject({ workspaces: ["app-prod"] });
});

it("offers actions pool by pool, and follows a change of grants without a reload", async (context) => {
  const { server, tab, page, press, row } = await open(context, ({ mixed }) => ({ token: mixed.secret }));
  await tab.visit("schedules");
  expect(await row("in-ci").getByRole("button").count()).toBe(3);
  expect(await row("in-default").getByRole("button").count()).toBe(0);
  await tab.visit("pools");
  expect(await page.locator("main button").allTextContents()).toEqual(["Delete", "Edit"]);
  await tab.visit("jobs/new");
  expect(await page.getByLabel("Pool", { exact: true }).locator("option").allTextContents()).toEqual(["ci"]);

  await tab.visit("schedules");
  const place = { case: "pool", value: "default" } as const;
  await server.client.people.createGrant({ team: "mixed", role: Role.OPERATOR, place });
  // Any change makes the page ask again at once.
  await press("Pause in-ci");
  await page.getByRole("button", { name: "Pause in-default" }).waitFor();
});
