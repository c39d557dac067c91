// A company's first day with Muster: a real Gitea signs people in, in a real browser, for the real terraform.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, it, type TestContext } from "vitest";
import { Role } from "../../client/index.js";
import { launchBrowser, Tab } from "../support/browser.js";
import { startCloudServer } from "../support/cloud.js";
import { makeTree } from "../support/files.js";
import { needs, needsProgram, newDatabase } from "../support/fixtures.js";
import { needsGitea, startGitea } from "../support/gitea.js";
import { Lab } from "../support/lab.js";
import { query } from "../support/postgres.js";
import { ADMIN_TOKEN } from "../support/server.js";
import { enginePath } from "../support/terraform.js";
import { until } from "../support/until.js";
import { findHiddenContent } from "../web/layout.js";

const lab = new Lab();
afterAll(() => lab.close());

let started: ReturnType<typeof startCompany> | undefined;

async function startCompany(chromium: string) {
  const [gitea, browser, port] = await Promise.all([startGitea(lab), launchBrowser(chromium), lab.port()]);
  lab.onClose(() => browser.close());
  const client = await gitea.createClient(`https://127.0.0.1:${port}/sso/callback`);
  writeFileSync(lab.path("client-secret"), `${client.secret}\n`);
  const flags = [
    `--oidc-issuer=${gitea.url}`,
    `--oidc-client-id=${client.id}`,
    "--oidc-client-secret-file=client-secret",
  ];
  const databaseUrl = await newDatabase(lab, "migrated");
  const server = await startCloudServer(lab, { databaseUrl, port, flags });
  await gitea.createOrganization("acme");
  const env = { MUSTER_URL: server.url, MUSTER_TOKEN: ADMIN_TOKEN, MUSTER_CA_CERT: server.certificateFile };
  const asAdmin = async (line: string) =>
    expect(await lab.muster(line.split(" "), { env }).finished).toMatchObject({ code: 0 });
  return { ...server, gitea, browser, databaseUrl, asAdmin, clientSecret: client.secret };
}

/** Someone new at Gitea, with a phone-sized browser and a home of their own. */
async function hire(context: TestContext, name: string) {
  needsGitea(context);
  needs(context, enginePath("terraform"), "terraform");
  needsProgram(context, "bwrap");
  const chromium = needsProgram(context, "chromium");
  started ??= startCompany(chromium);
  const company = await started;
  context.onTestFailed(() => console.error(lab.transcript()));
  await company.gitea.createUser(name);
  const tab = await Tab.open(company.browser, company.url, {
    viewport: { width: 360, height: 700 },
    ignoreHTTPSErrors: true,
  });
  const { page } = tab;
  context.onTestFinished(() => page.context().close());
  await company.gitea.leaveOutAssets(page);
  const home = makeTree(lab, { ".terraform.d/.keep": "" });
  const press = (button: string) => page.getByRole("button", { name: button }).click({ noWaitAfter: true });
  const muster = (line: string, env = {}) => lab.muster(line.split(" "), { env: { XDG_CONFIG_HOME: home, ...env } });
  const logIn = (BROWSER: string) => muster(`login ${company.url} --ca-cert ${company.certificateFile}`, { BROWSER });
  return {
    ...company,
    tab,
    page,
    home,
    press,
    muster,
    logIn,
    async logInWithBrowser(answer: string) {
      const opener = join(home, lab.name("open"));
      writeFileSync(opener, '#!/bin/sh\nprintf %s "$1" >"$0.link"\n', { mode: 0o755 });
      const { finished } = logIn(opener);
      await page.goto(await until("a browser is opened", () => readFileSync(`${opener}.link`, "utf8")));
      const left = page.waitForURL(({ search }) => !search.includes("code_challenge"));
      await press(answer);
      await left;
      return finished;
    },
    sees: (text: string | RegExp) => page.locator("main").getByText(text).first().waitFor(),
    isUsable: async () => expect([...(await tab.violations()), ...(await findHiddenContent(page))]).toEqual([]),
    async signIn() {
      await press("Continue with 127.0.0.1");
      await company.gitea.signInAndAuthorize(page, name);
    },
  };
}

it("takes a new colleague from their first sign-in to an apply, and then takes everything away", async (context) => {
  const { gitea, admin, asAdmin, url, hostname, block, checkOut, ...ana } = await hire(context, "ana");
  const { page, tab, press, sees, muster } = ana;
  await gitea.createTeam("acme", "developers", ["ana"]);
  await admin.people.createTeam({ name: "developers", groups: ["acme:developers"] });
  const place = { case: "workspace" as const, value: "staging*" };
  await admin.people.createGrant({ team: "developers", role: Role.OPERATOR, place });
  for (const name of ["staging", "production"]) await admin.terraform.createWorkspace({ name });

  // She comes back to the page that she asked for, and sees her team's workspace alone.
  await page.goto("workspaces");
  await sees("Use a token instead");
  await ana.isUsable();
  await ana.signIn();
  await sees("staging");
  expect(page.url()).toBe(`${url}/workspaces`);
  expect(await page.getByText("production").count()).toBe(0);

  expect(await ana.logInWithBrowser("Deny")).toMatchObject({ code: 1, stderr: expect.stringContaining("was denied") });
  const login = await ana.logInWithBrowser("Allow");
  await sees("Login allowed");
  expect(login).toMatchObject({ code: 0, stderr: expect.stringContaining("as ana, operator of") });
  const { stdout } = await muster("whoami").finished;
  expect(stdout).toMatch(/^Teams +developers\nRights +operator of workspaces staging\*$/m);
  expect((await muster("run -- true").finished).stderr).toMatch(/needs the role operator in pool "default"/);
  expect(tab.problems).toEqual([]);

  // With nothing on its PATH, terraform cannot open a browser of its own, and prints the link.
  const env = { HOME: ana.home, PATH: ana.home };
  const checkOutFor = (name: string) => {
    const files = { "main.tf": `${block(`name = "${name}"`)}resource "terraform_data" "a" {}\n` };
    return checkOut(enginePath("terraform"), files, { from: "nowhere" });
  };
  const staging = checkOutFor("staging");
  const terraformLogin = staging.start(["login", hostname], { env, input: "yes\n" });
  await page.goto((await terraformLogin.says(/https:\S+state=[\w-]+(?=\s)/))[0]);
  await press("Allow");
  expect(await terraformLogin.finished).toMatchObject({ code: 0, stdout: expect.stringContaining("Success!") });
  await staging.run(["init"], { env });
  expect(await staging.run(["apply", "-auto-approve"], { env })).toContain("Resources: 1 added");
  expect((await admin.audit.listAuditEntries({ search: "plan.apply" })).entries).toMatchObject([{ actor: "ana" }]);
  expect(await checkOutFor("production").run(["init"], { env, code: 1 })).toMatch(/production/);
  expect((await admin.terraform.listPlans({ workspace: "production" })).plans).toEqual([]);

  await page.goto("workspaces");
  await sees("staging");
  await asAdmin("user disable ana");
  expect(await muster("whoami").finished).toMatchObject({ code: 1, stderr: expect.stringContaining("disabled") });
  expect(await staging.run(["state", "pull"], { env, code: 1 })).toMatch(/unauthorized/i);
  await sees("Your session has ended");
  await press("Continue with 127.0.0.1");
  await sees("you have been disabled here, as ana");
  expect(ana.readLog()).not.toContain(ana.clientSecret);
});

it("tells someone in no team so, logs in by code and out again, and follows Gitea in disabling them", async (context) => {
  const { gitea, admin, url, databaseUrl, ...bob } = await hire(context, "bob");
  const { page, press, sees, muster } = bob;

  // A link that someone else has made signs nobody in, and leads to no other site.
  await page.goto("sso/callback?code=theirs&state=https://evil.example&next=//evil.example");
  await sees("did not start in this tab");
  // He also knows the server by another name than the one that Gitea sends him back to.
  await page.goto(`${url.replace("127.0.0.1", "localhost")}//evil.example/?next=https://evil.example`);
  await bob.signIn();
  await sees("you are in no team; ask whoever runs this Muster server");
  expect(new URL(page.url()).origin).toBe(url);
  await bob.isUsable();

  const login = bob.logIn("no-such-browser");
  const [, link, code] = await login.says(/go to (\S+) and type the code (\S+)/);
  await page.goto(`${link}?code=${code}`);
  expect(await page.getByLabel("Code").inputValue()).toBe("");
  await page.getByLabel("Code").fill(code);
  await press("Continue");
  await sees("If someone sent you the code");
  await bob.isUsable();
  await press("Allow");
  expect(await login.finished).toMatchObject({ code: 0, stderr: expect.stringContaining("you are in no team") });

  const { token } = JSON.parse(readFileSync(join(bob.home, "muster/login.json"), "utf8"));
  expect((await muster("logout").finished).stderr).toContain("revoked the token");
  expect(existsSync(join(bob.home, "muster/login.json"))).toBe(false);
  expect((await muster(`whoami --url ${url} --token ${token}`).finished).stderr).toContain("was revoked");

  // The server's own loop asks Gitea. The test only spares itself the wait.
  const skipToNextCheck = () => query(databaseUrl, "update refresh_tokens set check_at = now()");
  await page.getByRole("link", { name: "the dashboard" }).click();
  await admin.people.createTeam({ name: "readers", groups: ["acme:readers"] });
  await admin.people.createGrant({ team: "readers", role: Role.VIEWER, place: { case: "pool", value: "default" } });
  await gitea.createTeam("acme", "readers", ["bob"]);
  await skipToNextCheck();
  await page.getByRole("heading", { name: "Overview" }).waitFor();
  await gitea.disableUser("bob");
  await skipToNextCheck();
  await sees("Your session has ended");
  expect(bob.tab.problems.filter((problem) => !problem.startsWith("asked for https://localhost:"))).toEqual([]);
});
