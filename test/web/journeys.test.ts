import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { gunzipSync } from "node:zlib";
import type { Route } from "playwright-core";
import { expect, it } from "vitest";
import { Role } from "../../client/index.js";
import { MUSTER } from "../support/lab.js";
import { gate, shellJob, TestServer } from "../support/server.js";
import { until } from "../support/until.js";
import { sharedDashboard } from "./dashboard.js";

const open = sharedDashboard(async (lab, databaseUrl) => {
  const server = await TestServer.create(lab, { databaseUrl });
  await server.agent({ name: "worker", concurrency: 4 });
  return { server, url: server.url };
});

it("signs in by a link that works once, and signs out", async (context) => {
  const { server, page, sees, press, isAccessible } = await open(context, { token: undefined });
  const { path } = await server.client.tokens.createSignInLink({});
  await page.goto(path);
  await sees("Nothing needs attention");
  expect(page.url()).toBe(`${server.url}/`);

  await press("Sign out");
  await page.getByLabel("Token").waitFor();
  await page.goto(path);
  expect(await page.getByRole("alert").textContent()).toMatch(/link/);
  await isAccessible();
});

it("keeps its session through a reload and in a new tab, and gives another port nothing to use", async (context) => {
  const { server, page, sees } = await open(context, { token: undefined });
  await page.goto((await server.client.tokens.createSignInLink({})).path);
  await sees("Nothing needs attention");
  await page.reload();
  await sees("Nothing needs attention");
  const tab = await page.context().newPage();
  await tab.goto(server.url);
  await tab.getByText("Nothing needs attention").waitFor();

  const forwarded = createServer((request, response) => response.end(request.headers.cookie)).listen(0, "127.0.0.1");
  context.onTestFinished(() => void forwarded.close().closeAllConnections());
  await once(forwarded, "listening");
  const cookie = await (await tab.goto(`http://127.0.0.1:${(forwarded.address() as AddressInfo).port}`))?.text();
  expect(cookie).toMatch(/^muster_session_/);
  expect(await tab.evaluate("localStorage.length")).toBe(0);
  const headers = { cookie: cookie ?? "", "muster-csrf": "1", "content-type": "application/json" };
  const call = await fetch(`${server.url}/muster.v1.TokenService/WhoAmI`, { method: "POST", headers, body: "{}" });
  const download = await fetch(`${server.url}/download/jobs/job_1/log`, { headers });
  expect([call.status, download.status]).toEqual([401, 401]);
  await fetch(`${server.url}/session`, { method: "DELETE", headers });
  await page.reload();
  await sees("Nothing needs attention");
});

it("signs in by token, and comes back to the same address when the session has ended", async (context) => {
  const { server, page, sees, fill, press } = await open(context, { token: undefined });
  const newToken = () => server.client.tokens.createToken({ scope: { case: "user", value: { role: Role.VIEWER } } });
  const [first, second] = [await newToken(), await newToken()];
  await page.goto("jobs?state=failed");
  await fill({ Token: "not-a-token" });
  await press("Sign in");
  expect(await page.getByRole("alert").textContent()).toMatch(/token/);
  await fill({ Token: ` ${first.secret} ` });
  await page.keyboard.press("Enter");
  await sees("No job matches");

  await server.client.tokens.revokeToken({ id: first.token?.id });
  await sees("Your session has ended");
  await fill({ Token: second.secret });
  await press("Sign in");
  await sees("No job matches");
  expect(page.url()).toBe(`${server.url}/jobs?state=failed`);
});

it("runs a job from the form, follows it live, and downloads what it made", async (context) => {
  const { server, lab, page, sees, fill, press, follow, stateIs } = await open(context);
  await page.goto("jobs");
  await sees("No jobs yet");
  await follow("Run a job");
  await page.getByText("More options").click();
  await fill({
    Command: `echo "said $WORD"\n${gate("go")}\necho kept-$((6 * 7)) | tee out.txt`,
    Environment: `LAB=${lab.dir}\nWORD=a=b`,
    Artifacts: "out.txt",
    Timeout: "soon",
  });
  await press("Run");
  await sees("timeout: expected a duration");
  await fill({ Timeout: "5m" });
  await page.getByRole("checkbox", { name: /^Exclusive/ }).check();
  await press("Run");
  await sees("said a=b");
  expect(await page.textContent("h1")).toMatch(/^echo "said \$WORD" /);
  await stateIs("Running");
  await lab.spawn(["touch", "go"]).finished;
  await sees("kept-42");
  await stateIs("Succeeded");
  expect((await server.job(page.url().split("/").at(-1) as string)).spec).toMatchObject({
    timeout: { seconds: 300n },
    exclusive: true,
  });

  const download = async (name: RegExp) => {
    const [file] = await Promise.all([page.waitForEvent("download"), page.getByRole("button", { name }).click()]);
    return readFileSync(await file.path());
  };
  expect(String(await download(/Download the log/))).toBe("said a=b\nkept-42\n");
  expect(String(gunzipSync(await download(/Download the artifacts/)))).toMatch(/out\.txt.*kept-42/s);

  const address = page.url();
  await page.context().route("**/download/**", (route) => route.fulfill({ status: 502, body: "the proxy is down" }));
  const [refusal] = await Promise.all([page.waitForEvent("popup"), press("Download the log")]);
  await refusal.getByText("the proxy is down").waitFor();
  expect(page.url()).toBe(address);
});

it("cancels a job, forces it when it will not stop, and retries it", async (context) => {
  const { server, page, sees, press, confirm, stateIs } = await open(context);
  const id = await server.submit(`trap 'echo "not" "yet"' TERM; echo "is" "up"; while :; do sleep 0.1; done`, {
    graceMs: 600_000,
  });
  await page.goto(`jobs/${id}`);
  await sees("is up");
  await confirm("Cancel", "Go back");
  expect((await server.job(id)).cancelRequested).toBe(false);
  await confirm("Cancel", "Cancel the job");
  await sees("not yet");
  await confirm("Force stop", "Kill the job");
  await stateIs("Canceled");
  await sees("canceled by admin (killed by SIGKILL)");

  await press("Retry");
  await stateIs("Running");
  expect(page.url()).not.toContain(id);
  await confirm("Force stop", "Kill the job");
});

it("resumes a pipeline with changes, approves its release, and leads between the old and the new", async (context) => {
  const { server, page, press, confirm, follow, fill, sees, stateIs } = await open(context);
  const script = (line: string) => ({ argv: ["sh", "-c", line] });
  const [{ pipelineId }] = await server.client.submitAll(
    [
      { name: "train", command: script("cat saved || { echo half > saved; exit 1; }"), artifacts: ["saved"] },
      { name: "release", command: script("true"), needs: ["train"], approve: true },
    ],
    { pipeline: { name: "model" } },
  );
  await page.goto("pipelines");
  await follow("model");
  await stateIs("Failed");
  await press("Change and retry");
  await fill({ Timeout: "5m" });
  await page.getByLabel("Start with the last attempt's artifacts").check();
  await press("Retry with these");
  await stateIs("Needs approval");
  await confirm("Approve release", "Approve and run");
  await stateIs("Succeeded");

  await follow("The run before");
  await stateIs("Failed");
  expect(page.url()).toContain(pipelineId);
  await follow("train: Failed");
  await page.getByRole("link", { name: /^job_/ }).click();
  await sees("resuming with the artifacts of attempt 1");
  await sees("5m");
});

it("shows a hostile name, command and output as text", async (context) => {
  const { server, page, sees } = await open(context);
  const html = `<img src=x onerror=alert(1)></title><script>alert(2)</script>"'`;
  const id = await server.submit(`echo "out:$HTML" # <iframe src=javascript:alert(3)>`, {
    name: html,
    env: { HTML: html },
  });
  const waiter = await server.submit("true", { needs: [id], name: "a\u202eb" });
  await server.ended(waiter);
  for (const [address, ...texts] of [
    [`jobs/${id}`, `out:${html}`, "<iframe src=javascript:alert(3)>", "a\\u202eb"],
    [`jobs?q=${encodeURIComponent(html)}`, html],
    ["agents?view=table", html],
  ]) {
    await page.goto(address);
    for (const text of texts) await page.getByText(text).filter({ visible: true }).first().waitFor();
    expect(await page.locator("main :is(img, script, iframe)").count()).toBe(0);
  }
  await page.goto(`jobs/${id}`);
  await sees(`out:${html}`);
  expect([await page.textContent("h1"), await page.title()]).toEqual([html, `${html} · Muster`]);
});

it("filters and pages through jobs, with both in the address", async (context) => {
  const { server, lab, page, follow, sees, row } = await open(context);
  await server.client.pools.createPool({ name: "idle" });
  const jobs = await server.client.submitAll(
    Array.from({ length: 60 }, (_, n) => shellJob(lab, "true", { name: `page-${n}.`, pool: "idle" })),
  );
  await server.client.jobs.cancelJobs({ ids: [jobs[7].id] });
  const rowsAre = (count: number) =>
    until(`${count} rows`, async () => (await page.locator("tbody tr").count()) === count);

  await page.goto("jobs");
  await page.getByLabel("Filter by pool").selectOption("idle");
  await page.waitForURL(/pool=idle/);
  await sees(/no agent is online in pool idle/);
  await follow("Older");
  await rowsAre(10);
  await page.reload();
  await row("page-0.").waitFor();
  await follow("Canceled");
  await rowsAre(1);
  expect(await row("page-7.").count()).toBe(1);
  await follow("Waiting");
  await page.getByRole("searchbox").fill("PAGE-5");
  await rowsAre(11);
  expect(new URL(page.url()).search).toBe("?pool=idle&state=waiting&q=PAGE-5");
  await page.goBack();
  await rowsAre(1);
  expect(await page.getByRole("searchbox").inputValue()).toBe("");
});

it("adds an agent by its command, and pauses and drains it", async (context) => {
  const { server, lab, page, fill, press, confirm, row, isAccessible } = await open(context);
  const name = "it's $(new)";
  await page.goto("agents");
  await press("Add an agent");
  await fill({ Name: name, Slots: "3", Labels: "team=a b" });
  await isAccessible();
  await press("Get the command");
  const command = await page.getByRole("dialog").locator("code").textContent();
  await press("Close");
  // As root, the default folder is outside the lab.
  const env = { MUSTER_DATA_DIR: lab.path("pasted") };
  const agent = lab.spawn(["sh", "-c", `${command?.replace(" muster ", ` ${MUSTER.join(" ")} `)}`], { env });
  await row(name).getByText("team=a b").waitFor();
  expect((await server.client.fleet.getAgent({ id: name })).agent).toMatchObject({ concurrency: 3, pool: "default" });

  await press(`Pause ${name}`);
  await row(name).getByText("Paused").waitFor();
  await press(`Resume ${name}`);
  await row(name).getByText("Idle").waitFor();
  await confirm(`Drain ${name}`, "Drain the agent");
  expect((await agent.finished).code).toBe(0);
  await row(name).getByText("Exited").waitFor();
  await confirm(`Remove ${name}`, "Remove the agent");
  await row(name).waitFor({ state: "hidden" });
});

it("creates, edits and deletes a pool, and retries a batch of it", async (context) => {
  const { server, page, fill, press, confirm, row, stateIs } = await open(context);
  await page.goto("pools");
  await press("New pool");
  await fill({ Name: "spare", Description: "at first", "Max per user": "12" });
  await press("Create the pool");
  await press("Edit spare");
  expect(await page.getByLabel("Description").inputValue()).toBe("at first");
  await fill({ Description: "later", "Max priority": "7" });
  await page.getByLabel("Strategy").selectOption("pack");
  await press("Save");
  await row("later").getByText("pack").waitFor();
  expect(await row("later").textContent()).toMatch(/pack.*12.*7/);

  const id = await server.submit("true", { pool: "spare", batch: { count: 2 } });
  await page.goto(`jobs/${id}`);
  await confirm("Cancel", "Cancel the batch");
  await press("Retry the rest");
  await stateIs("Queued");
  expect(page.url()).not.toContain(id);
  await confirm("Cancel", "Cancel the batch");
  await page.goto("pools");
  await confirm("Delete spare", "Delete the pool");
  await row("spare").waitFor({ state: "hidden" });
});

it("drops another filter's rows while the server is slow, and tells of a refusal after its dialog has closed", async (context) => {
  const { server, page, follow, press, fill, row } = await open(context);
  await server.ended(await server.submit("true", { name: "did not fail" }));
  await page.goto("jobs");
  await row("did not fail").waitFor();
  await page.route(/ListJobs$/, () => {});
  await follow("Failed");
  await page.locator("main [aria-busy]").waitFor();
  expect(await row("did not fail").count()).toBe(0);

  await follow("Pools");
  await press("New pool");
  await fill({ Name: "default" });
  const held = new Promise<Route>((hold) => void page.route(/CreatePool$/, hold).then(() => press("Create the pool")));
  const call = await held;
  await press("Go back");
  await call.continue();
  await page
    .getByRole("dialog")
    .getByText(/already exists/)
    .waitFor();
});

it("manages tokens, secrets, schedules and webhooks, and shows who did", async (context) => {
  const { server, page, fill, press, follow, confirm, row, sees } = await open(context);
  await page.goto("tokens");
  await press("New token");
  await fill({ Name: "robot", "Expires in": "90d" });
  await page.getByLabel("Role").selectOption("operator");
  await page.getByRole("checkbox", { name: "default" }).check();
  await press("Create the token");
  const secret = (await page.getByRole("dialog").locator("code").textContent()) as string;
  await press("Close");
  expect(await row("robot").textContent()).toMatch(/operatordefault.*in (89|90)d/);
  const list = () => server.cli(["pool", "list"], { env: { MUSTER_TOKEN: secret } }).finished;
  expect((await list()).code).toBe(0);
  await confirm("Revoke robot", "Revoke the token");
  expect((await list()).code).toBe(1);

  await follow("Secrets");
  await press("New secret");
  await fill({ Name: "KEY", Value: " two\nlines " });
  await press("Save the secret");
  await row("KEY").waitFor();
  const id = await server.submit(`echo "\${#KEY}"`, { secrets: [{ variable: "KEY", name: "KEY" }] });
  await server.printed(id, /^11$/m);
  await confirm("Delete KEY", "Delete the secret");
  await sees("No secrets yet");

  await follow("Schedules");
  await press("New schedule");
  await fill({ "Schedule name": "yearly", "Cron expression": "often", Command: "true" });
  await press("Create the schedule");
  await page.getByRole("dialog").getByRole("alert").waitFor();
  await fill({ "Cron expression": "@yearly" });
  await press("Create the schedule");
  await press("Pause yearly");
  await row("yearly").getByText("Paused").waitFor();
  await confirm("Delete yearly", "Delete the schedule");
  await sees("No schedules yet");

  await follow("Webhooks");
  await press("New webhook");
  await fill({ URL: `${server.url}/hook`, Name: "ops" });
  await page.getByLabel("Format").selectOption("Discord");
  await page.getByLabel("A job is lost").uncheck();
  await press("Create the webhook");
  await press("Close");
  expect(await row(server.url).locator("code").allTextContents()).toEqual([
    "failed",
    "batch-failed",
    "pipeline-succeeded",
    "pipeline-failed",
    "approval-needed",
    "plan-ready",
    "drift",
    "applied",
    "apply-failed",
    "held",
    "schedule-stalled",
    "crash-loop",
  ]);
  expect(await row(server.url).textContent()).toMatch(/^ops.*discord.*webhook_/);
  await confirm("Delete ops", "Delete the webhook");

  await follow("Audit trail");
  await page.getByRole("searchbox").fill("yearly");
  await expect
    .poll(() => page.locator("tbody td:first-child").allTextContents(), { timeout: 30_000 })
    .toEqual(["delete", "pause", "create"].map((verb) => expect.stringMatching(`^schedule.${verb}by admintoken_`)));
});

it("works by keyboard", async (context) => {
  const { server, page, sees, stateIs } = await open(context);
  const id = await server.submit("true", { name: "by keys", require: { os: "none" } });
  const focused = () => page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent.trim()");
  const tabTo = async (name: string) => {
    for (let presses = 0; (await focused()) !== name; presses++) {
      expect(presses, `Tab reaches ${name}`).toBeLessThan(20);
      await page.keyboard.press("Tab");
    }
  };
  await page.goto("jobs");
  await sees("by keys");
  await page.keyboard.press("Tab");
  expect(await focused()).toBe("Skip to content");
  await page.keyboard.press("/");
  await page.keyboard.type("by keys");
  await page.waitForURL(/q=by\+keys/);
  await tabTo("by keys");
  await page.keyboard.press("Enter");
  await stateIs("Queued");

  await tabTo("Cancel");
  await page.keyboard.press("Enter");
  await page.getByRole("dialog").waitFor();
  expect(await focused()).toBe("Go back");
  await page.keyboard.press("Escape");
  await page.getByRole("dialog").waitFor({ state: "hidden" });
  expect(await focused()).toBe("Cancel");
  await page.keyboard.press("Enter");
  await tabTo("Cancel the job");
  await page.keyboard.press("Enter");
  await server.reaches(id, "canceled");
});

it("says that it is reconnecting, keeps what it showed, and catches up", async (context) => {
  const { server, page, sees, row } = await open(context);
  await server.submit("true", { name: "before the outage" });
  await page.goto("jobs");
  await sees("before the outage");
  server.proc.signal("SIGKILL");
  await sees("Reconnecting");
  expect(await row("before the outage").count()).toBe(1);
  await server.start();
  await server.submit("true", { name: "after the outage" });
  await sees("after the outage");
  await page.getByText("Reconnecting").waitFor({ state: "hidden" });
});
