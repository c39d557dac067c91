import { expect, it } from "vitest";
import { Role, Strategy, WebhookEvent } from "../../client/index.js";
import { signInBrowser } from "../support/browser.js";
import { query } from "../support/postgres.js";
import { shellJob, TestServer } from "../support/server.js";
import { until } from "../support/until.js";
import { sharedDashboard } from "./dashboard.js";

const open = sharedDashboard(async (lab, databaseUrl) => {
  const server = await TestServer.create(lab, { databaseUrl });
  await server.agent({ name: "worker" });
  return { server, databaseUrl, url: server.url };
});

it("never acts as someone who has signed in from another tab", async (context) => {
  const { server, page, press, sees } = await open(context);
  const { schedules, tokens } = server.client;
  await schedules.createSchedule({ name: "shared", cron: "@yearly", jobs: [shellJob(server.lab, "true")] });
  const { secret } = await tokens.createToken({ name: "bob", scope: { case: "user", value: { role: Role.ADMIN } } });
  await page.goto("schedules");
  await press("Delete shared");
  // With no poll to tell the page, only the server can stop the call.
  await page.route("**/ListSchedules", () => {});
  await page.waitForRequest("**/ListSchedules");
  await signInBrowser(page.context(), secret);
  await press("Delete the schedule");
  await sees("Another tab has signed this browser in as bob");
  expect((await schedules.getSchedule({ name: "shared" })).schedule?.name).toBe("shared");

  await page.unroute("**/ListSchedules");
  await press("Go on as bob");
  await page.locator(".account").getByText("bob").waitFor();
  await press("Delete shared");
  await press("Delete the schedule");
  await sees("No schedules yet");
});

it("takes a double click for one, even when the button has changed in between", async (context) => {
  const { server, page, press } = await open(context);
  const { schedules } = server.client;
  await schedules.createSchedule({ name: "twice", cron: "@yearly", jobs: [shellJob(server.lab, "true")] });
  await page.goto("schedules/twice");
  await press("Pause");
  await page.getByRole("button", { name: "Resume" }).waitFor();
  const calls: string[] = [];
  page.on("request", (request) => calls.push(request.url().split("/").at(-1)));
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await page.waitForResponse("**/GetSchedule");
  expect(calls).not.toContain("ResumeSchedule");
  expect((await schedules.getSchedule({ name: "twice" })).schedule?.paused).toBe(true);
});

it("leaves alone the fields of a pool that were not edited", async (context) => {
  const { server, page, press, fill, sees } = await open(context);
  const { pools } = server.client;
  const stored = async () => (await pools.listPools({})).pools.find(({ name }) => name === "edited");
  await pools.createPool({ name: "edited", description: "first" });
  await page.goto("pools");
  await press("Edit edited");
  await pools.updatePool({ name: "edited", strategy: Strategy.PACK });
  await fill({ Description: "second" });
  await press("Save");
  await sees("second");
  expect(await stored()).toMatchObject({ strategy: Strategy.PACK });

  await press("Edit edited");
  await pools.updatePool({ name: "edited", description: "third" });
  await page.getByLabel("Strategy").selectOption("spread");
  await press("Save");
  await page.getByRole("dialog").waitFor({ state: "hidden" });
  expect(await stored()).toMatchObject({ description: "third", strategy: Strategy.SPREAD });
});

it("stores a pasted secret and a file's byte for byte", async (context) => {
  const { server, page, press, fill, sees, row, isAccessible } = await open(context, {
    permissions: ["clipboard-read", "clipboard-write"],
  });
  const expectStored = async (bytes: Buffer) => {
    const id = await server.submit(`od -An -v -tx1 "$KEY" | tr -d ' \\n'; echo .`, {
      secrets: [{ variable: "KEY", name: "KEY", asFile: true }],
    });
    expect((await server.printed(id, /^\w*\.$/m))[0]).toBe(`${bytes.toString("hex")}.`);
  };
  await page.goto("secrets");
  await press("New secret");
  await fill({ Name: "KEY", Value: "typed\n" });
  await page.evaluate(String.raw`navigator.clipboard.writeText("one\r\ntwo\nthree\r\n")`);
  await page.keyboard.press("Control+v");
  await sees("with CRLF line endings");
  await page.keyboard.type("!");
  await isAccessible();
  await press("Save the secret");
  await row("KEY").waitFor();
  await expectStored(Buffer.from("typed\none\r\ntwo\nthree\r\n!"));

  const buffer = Buffer.from("\xff\xfe\0binary\r\n", "latin1");
  await press("Replace KEY");
  await page.getByLabel("Or a file").setInputFiles({ name: "key.p12", mimeType: "application/x-pkcs12", buffer });
  await press("Save the secret");
  await row("only as a file").waitFor();
  await expectStored(buffer);
});

it("points to the job whose answer was lost, and runs the edited one only when asked again", async (context) => {
  const { server, page, press, fill, sees, stateIs } = await open(context);
  const names = async () => (await server.client.jobs.listJobs({ search: "echo try" })).jobs.map(({ name }) => name);
  await page.goto("jobs/new");
  await page.route("**/SubmitJobs", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await fill({ Command: "echo try 1" });
  await press("Run");
  await page.getByRole("alert").waitFor();
  await fill({ Command: "echo try 2" });
  await press("Run");
  await sees("Your earlier try was accepted");
  const [first] = (await server.client.jobs.listJobs({ name: "echo try 1" })).jobs;
  expect(await page.getByRole("link", { name: "echo try 1" }).getAttribute("href")).toBe(`jobs/${first.id}`);
  expect(await names()).toEqual(["echo try 1"]);
  await press("Run");
  await stateIs("Succeeded");
  expect(await names()).toEqual(["echo try 2", "echo try 1"]);
});

it("carries the overview's span and pool into its links and dialogs", async (context) => {
  const { server, databaseUrl, page, press, row, follow } = await open(context);
  const [old, recent] = [await server.submit("false", { name: "old" }), await server.submit("false", { name: "new" })];
  await Promise.all([server.ended(old), server.ended(recent)]);
  await query(databaseUrl, `update jobs set ended_at = now() - interval '20 minutes' where id = '${old}'`);
  await page.goto("./?window=15m&pool=default");
  await page.getByRole("link", { name: /^Failed/ }).click();
  await page.locator(`a[href="jobs/${recent}"]`).waitFor();
  expect(await page.locator(`a[href="jobs/${old}"]`).count()).toBe(0);
  expect(await page.getByLabel("Filter by pool").inputValue()).toBe("default");
  await follow("Any time");
  await row("old").first().waitFor();

  await server.client.pools.createPool({ name: "empty" });
  await page.goto("./?pool=empty");
  await press("Add an agent");
  expect(await page.getByRole("dialog").getByLabel("Pool").inputValue()).toBe("empty");
});

it("shows what ran on an agent that has been removed", async (context) => {
  const { server, page, row, sees } = await open(context);
  const { fleet, pools } = server.client;
  await pools.createPool({ name: "past" });
  await server.agent({ name: "gone", pool: "past" });
  const { agentId } = await server.ended(await server.submit("true", { name: "last words", pool: "past" }));
  await fleet.drainAgent({ id: agentId });
  await until("it can be removed", () => fleet.removeAgent({ id: agentId }).catch(() => undefined));
  await page.goto("agents?pool=past&view=table");
  await sees("No agents in pool past");
  await row("last words").getByText("gone").waitFor();
  await page.goto(`agents/${agentId}?view=table`);
  await row("last words").waitFor();
});

it("shows a schedule's command and failing jobs, which lead back to it", async (context) => {
  const { server, databaseUrl, page, sees, follow, stateIs } = await open(context);
  const jobs = [shellJob(server.lab, "exit 3", { name: "dump" })];
  await server.client.schedules.createSchedule({ name: "nightly", cron: "@yearly", jobs });
  await query(databaseUrl, "update schedules set next_tick_at = date_trunc('hour', now()) where name = 'nightly'");
  await page.goto("schedules");
  await sees("Failing");
  await follow("nightly");
  await sees("exit 3");
  await follow("1 failed");
  await stateIs("Failed");
  await follow("nightly");
  await follow("See its jobs");
  await follow("dump");
});

it("changes a schedule, runs it, and finds its job among one's own", async (context) => {
  const { server, page, press, fill, follow, confirm, stateIs, row } = await open(context);
  const { schedules, tokens } = server.client;
  const { secret } = await tokens.createToken({ scope: { case: "user", value: { role: Role.OPERATOR } } });
  await server.cli(["run", "-d", "--name=not mine", "--token", secret, "--", "true"]).finished;
  await schedules.createSchedule({ name: "changed", cron: "@yearly", jobs: [shellJob(server.lab, "false")] });
  await page.goto("schedules/changed");
  const save = async (verb: string) => {
    await press(verb);
    await page.getByRole("dialog").waitFor({ state: "hidden" });
  };
  await press("Change times");
  await schedules.updateSchedule({ name: "changed", timezone: "Asia/Tokyo" });
  await fill({ "Cron expression": "0 3 1 1 *" });
  await save("Save");
  const { schedule } = await schedules.getSchedule({ name: "changed" });
  expect(schedule).toMatchObject({ cron: "0 3 1 1 *", timezone: "Asia/Tokyo" });
  await press("Replace jobs");
  await fill({ Command: "echo replaced" });
  await save("Replace the jobs");
  await confirm("Run now", "Run the schedule");
  await stateIs("Succeeded");

  await page.goto("jobs");
  await row("not mine").waitFor();
  await follow("Mine");
  await row("not mine").waitFor({ state: "detached" });
  await row("echo replaced").waitFor();
});

it("opens a long graph on the current job, with every name whole", async (context) => {
  const { server, page } = await open(context, { viewport: { width: 390, height: 800 } });
  const names = [1, 2, 3, 4, 5, 6].map((stage) => `deploy-storefront-eu-west-${stage}-production-canary`);
  const jobs = await server.client.submitAll(
    names.map((name, index) =>
      shellJob(server.lab, "true", { name, require: { no: "such" }, needs: names.slice(0, index).slice(-1) }),
    ),
  );
  await page.goto(`jobs/${jobs[5].id}`);
  const current = page.locator(".graph [aria-current]");
  const [node, frame] = [await current.locator("> rect").boundingBox(), await current.boundingBox()];
  expect(node.x).toBeGreaterThan(0);
  expect(node.x + node.width).toBeLessThan(390);
  expect(frame.width).toBeLessThan(node.width + 3);
  expect((await current.locator("text:not(.detail)").allTextContents()).join("")).toBe(names[5]);
});

it("brings a form's error into view on a phone", async (context) => {
  const { page, fill } = await open(context);
  await page.setViewportSize({ width: 390, height: 600 });
  await page.goto("jobs/new");
  await page.locator("details").evaluateAll((all) => all.map((details) => details.setAttribute("open", "")));
  await fill({ Command: "true", Retries: "-1" });
  await page.getByLabel("Retries", { exact: true }).press("Enter");
  const box = await page.getByRole("alert").boundingBox();
  expect(box.y).toBeGreaterThan(0);
  expect(box.y + box.height).toBeLessThan(600);
});

it("marks an agent that does not isolate, and names the box that deletes a pool's webhooks", async (context) => {
  const { server, page, press, row } = await open(context);
  await server.client.pools.createPool({ name: "hooked" });
  const url = `http://127.0.0.1:${await server.lab.port()}`;
  await server.client.webhooks.createWebhook({ url, pool: "hooked", events: [WebhookEvent.FAILED] });
  await page.goto("pools");
  await press("Delete hooked");
  await press("Delete the pool");
  await page.getByRole("alert").getByText("tick the box above to delete all").waitFor();

  await server.client.pools.createPool({ name: "open" });
  await server.agent({ name: "unisolated", pool: "open", flags: ["--no-isolation"] });
  await page.goto("agents");
  await row("unisolated").getByText("does not isolate jobs").waitFor();
});
