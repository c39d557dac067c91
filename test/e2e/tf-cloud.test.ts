// The real programs, through a `cloud` block. They mostly sleep, so all the journeys run at once on one server.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Browser } from "playwright-core";
import { afterAll, describe, it, type TestContext } from "vitest";
import { Engine, PlanStatus } from "../../client/index.js";
import { launchBrowser, Tab } from "../support/browser.js";
import { type CloudServer, PROGRAMS, startCloudServer } from "../support/cloud.js";
import { needs, needsProgram, newDatabase } from "../support/fixtures.js";
import { Lab } from "../support/lab.js";
import { contentOf } from "../support/terraform-rig.js";
import { until } from "../support/until.js";

const SECRET = "hunter2-of-the-pool";
const RESOURCES = `
variable "label" { default = "first" }
resource "terraform_data" "a" { input = var.label }
resource "terraform_data" "b" {}
output "label" { value = var.label }
`;
/** A loaded machine runs five journeys at once, each of which waits for several runs. */
const PATIENCE = { timeout: 300_000 };

let lab: Lab | undefined;
let starting: Promise<CloudServer> | undefined;
let browser: Promise<Browser> | undefined;

afterAll(async () => {
  await (await browser)?.close();
  await lab?.close();
});

async function startServer() {
  lab = new Lab();
  const cloud = await startCloudServer(lab, { databaseUrl: await newDatabase(lab, "migrated"), heartbeatMs: 2000 });
  await cloud.admin.secrets.setSecret({ pool: "default", name: "password", value: Buffer.from(SECRET) });
  return cloud;
}

describe.each(Object.entries(PROGRAMS))("%s", { ...PATIENCE, concurrent: true }, (title, path) => {
  const prefix = title.replace(/\W/g, "");

  async function setUp(context: TestContext, purpose: string) {
    needs(context, path && existsSync(path), title);
    starting ??= startServer();
    const cloud = await starting;
    const { terraform } = cloud.admin;
    const name = `${prefix}-${purpose}`;
    return {
      ...{ cloud, terraform, name, program: path as string },
      block: cloud.block(`name = "${name}"`),
      plans: async () => (await terraform.listPlans({ workspace: name })).plans,
      state: async () => JSON.parse(await contentOf(terraform.readState({ workspace: name }))),
    };
  }

  /** A stdin that stays open, and on which nothing is typed. */
  const silence = () => ({ stdio: [(lab as Lab).spawn(["sleep", "600"]).child.stdout, "pipe", "pipe"] }) as object;

  it("migrates a local state, plans with each option, and shows and applies a saved plan", async (context) => {
    const { expect } = context;
    const { cloud, terraform, name, program, block, plans, state } = await setUp(context, "plans");
    const main = `${RESOURCES}
      variable "zones" { default = null }
      variable "password" { default = "" }
      resource "terraform_data" "c" {
        count = var.zones == null ? 0 : 1
        input = { zones = var.zones, where = terraform.workspace, password = var.password, big = 9007199254740993 }
      }`;
    const files = { "main.tf": main, "more.tfvars": 'zones = ["x", { y = 1 }]' };
    const { run, write } = cloud.checkOut(program, files, { from: "file" });
    await run(["apply", "-auto-approve"]);
    write("cloud.tf", block);
    await run(["init"], { input: "yes\n" });
    expect((await state()).resources).toHaveLength(2);
    const secrets = [{ variable: "TF_VAR_password", name: "password" }];
    await terraform.updateWorkspace({ name, settings: { secrets } });

    expect(await run(["plan", "-detailed-exitcode"])).toContain("No changes.");
    const version = /v(\S+)/.exec(await run(["version"]))?.[1];
    const engine = title === "tofu" ? Engine.TOFU : Engine.TERRAFORM;
    expect((await plans())[0].summary).toMatchObject({ engine, engineVersion: version });
    const options = ["-target=terraform_data.b", "-replace=terraform_data.b", "-var=label=other"];
    expect(await run(["plan", "-detailed-exitcode", ...options], { code: 2 })).toContain(
      "1 to add, 0 to change, 1 to destroy",
    );
    expect(await run(["plan", "-refresh-only"])).toContain("Your infrastructure still matches the configuration");
    expect(await run(["plan", "-destroy"])).toContain("0 to add, 0 to change, 2 to destroy");

    const label = `say "\${it}" \\ é`;
    const planned = await run(["plan", "-out=saved", "-var-file=more.tfvars", `-var=label=${label}`]);
    const shown = await run(["show", "saved"]);
    for (const text of [planned, shown]) {
      expect(text).toContain("1 to add, 1 to change, 0 to destroy");
      expect(text).toContain(`where = "${name}"`);
      expect(text).toContain("big = 9007199254740993");
      expect(text).not.toContain(SECRET);
    }
    expect(shown).toContain("password = (sensitive value)");
    const { variables } = JSON.parse(await run(["show", "-json", "saved"]));
    expect(variables).toMatchObject({ label: { value: label }, zones: { value: ["x", { y: 1 }] } });
    expect(await run(["apply", "saved"])).toContain("Apply complete! Resources: 1 added, 1 changed");
    expect(await run(["output", "-raw", "label"])).toBe(label);
    expect(await run(["apply", "saved"], { code: 1 })).toContain("already applied");
    expect(cloud.readLog()).toContain("listening on");
    expect(cloud.readLog()).not.toContain("/signed/");
  });

  it("applies when told yes, no or from the dashboard, and destroys", async (context) => {
    const { expect } = context;
    const chromium = needsProgram(context, "chromium");
    const { cloud, terraform, name, program, block, plans, state } = await setUp(context, "answers");
    const { run, start } = cloud.checkOut(program, { "main.tf": block + RESOURCES });
    await run(["init"]);
    const declined = await run(["apply"], { input: "no\n", code: 1 });
    expect(declined).toContain(`the state of workspace ${name} is empty`);
    expect((await plans())[0].status).toBe(PlanStatus.DISCARDED);
    const asking = start(["apply"], silence());
    await asking.says(/Enter a value/, PATIENCE.timeout);
    expect(await asking.stop("SIGINT")).toBe(1);
    await terraform.discardPlan({ id: (await plans())[0].id });
    expect(await run(["apply"], { input: "yes\n" })).toMatch(
      /Enter a value: muster: using .* Apply complete! Resources: 2 added/,
    );

    const waiting = start(["apply", "-var=label=second"], silence());
    const [, link] = await waiting.says(/(https:\S+\/runs\/\S+).*Enter a value/s, PATIENCE.timeout);
    browser ??= launchBrowser(chromium);
    const token = await cloud.createToken("operator", name);
    const tab = await Tab.open(await browser, cloud.url, { token, ignoreHTTPSErrors: true });
    await tab.page.goto(link);
    await tab.page.getByRole("button", { name: "Apply", exact: true }).click();
    await tab.page.getByRole("button", { name: "Apply the plan" }).click();
    await until("it is approved", async () => (await plans())[0].applyId);
    await tab.close();
    expect(await waiting.finished).toMatchObject({ code: 0, stdout: expect.stringContaining("Apply complete!") });
    expect((await plans())[0]).toMatchObject({ status: PlanStatus.APPLIED, plannedBy: "admin", approvedBy: name });

    expect(await run(["destroy", "-auto-approve"])).toContain("2 destroyed");
    expect((await state()).resources).toEqual([]);
  });

  it("applies with a right on one workspace, and shows its outputs to a viewer", async (context) => {
    const { expect } = context;
    const { cloud, terraform, name, program, block } = await setUp(context, "limited");
    await terraform.createWorkspace({ name });
    const main = `${block}
      output "hosts" { value = { db = tolist(["a"]), port = 5432 } }
      output "password" {
        value     = "hunter2"
        sensitive = true
      }`;
    const limitedTo = async (role) =>
      cloud.checkOut(program, { "main.tf": main }, { token: await cloud.createToken(role, undefined, [name]) });
    const [operator, viewer] = [await limitedTo("operator"), await limitedTo("viewer")];
    await operator.run(["init"]);
    await operator.run(["apply", "-auto-approve"]);
    await viewer.run(["init"]);
    expect(await viewer.run(["output"])).toBe('hosts = { "db" = tolist([ "a", ]) "port" = 5432 }');
    expect(await operator.run(["output", "-raw", "password"])).toBe("hunter2");
  });

  it("fails when an apply fails or is interrupted, and waits for approval", async (context) => {
    const { expect } = context;
    const { cloud, terraform, name, program, block, plans, state } = await setUp(context, "failures");
    const main = `${block}
      variable "command" {}
      resource "terraform_data" "a" {
        provisioner "local-exec" { command = var.command }
      }`;
    const { run, start } = cloud.checkOut(program, { "main.tf": main });
    await run(["init"]);
    const interrupted = start(["apply", "-auto-approve", "-var=command=echo in $((1 + 1)) flight; sleep 300"]);
    await interrupted.says(/in 2 flight/, PATIENCE.timeout);
    interrupted.signal("SIGINT");
    expect(await interrupted.finished).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("Muster has canceled"),
    });
    await until("it is canceled", async () => (await plans())[0].status === PlanStatus.APPLY_CANCELED);
    expect((await state()).resources[0].instances[0].status).toBe("tainted");

    await terraform.updateWorkspace({ name, settings: { requireApproval: true } });
    expect(await run(["state", "rm", "terraform_data.a"], { code: 1 })).toContain("requires approval");
    const planner = cloud.checkOut(program, { "main.tf": main }, { token: await cloud.createToken("planner") });
    await planner.run(["init"]);
    expect(await planner.run(["state", "list"])).toContain("only_an_operator_may_read_the_state");
    await planner.run(["plan", "-lock=false", "-var=command=true"], { code: 1, env: { TF_FORCE_LOCAL_BACKEND: "1" } });
    const waiting = planner.start(["apply", "-auto-approve", "-var=command=exit 3"]);
    const [, planId] = await waiting.says(/waits for someone else .* --plan (\w+)/, PATIENCE.timeout);
    await cloud.admin.submit({ kind: { case: "terraform", value: { planId } } });
    expect(await waiting.finished).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/exit status 3.*did not succeed/s),
    });
  });

  it("keeps only the state of a workspace, edits it, and manages workspaces by their tags", async (context) => {
    const { expect } = context;
    const { cloud, terraform, name, program, state } = await setUp(context, "state");
    await terraform.createWorkspace({ name, settings: { tags: [name], stateOnly: true } });
    const big = 'output "big" { value = 9007199254740993 }';
    const block = cloud.block(`\ntags = ["${name}"]\nproject = "any"\n`);
    const { run, start, folder, write } = cloud.checkOut(program, { "main.tf": block + RESOURCES + big });
    await run(["init"], { input: "1\n" });
    await run(["apply", "-auto-approve"]);
    expect((await terraform.listPlans({ workspace: name })).plans).toEqual([]);
    expect(await run(["output"])).toBe('big = 9007199254740993 label = "first"');

    const dying = start(["apply", "-var=label=never"], silence());
    await until("it has the lock", async () => (await terraform.getWorkspace({ name })).workspace?.lock);
    await dying.stop("SIGKILL");
    expect(await run(["state", "rm", "terraform_data.b"], { code: 1 })).toContain(`default/${name}`);
    await run(["force-unlock", "-force", `default/${name}`]);
    expect((await terraform.getWorkspace({ name })).workspace?.lock).toBeUndefined();

    await terraform.updateWorkspace({ name, settings: { tags: [name], engine: { variables: { label: "set" } } } });
    const pulled = JSON.parse(await run(["state", "pull"]));
    await run(["state", "mv", "terraform_data.a", "terraform_data.moved"]);
    await run(["state", "rm", "terraform_data.b"]);
    await run(["import", "terraform_data.a", "an-id"]);
    expect(await run(["state", "list"])).toBe("terraform_data.a terraform_data.moved");
    write("old.json", JSON.stringify(pulled));
    await run(["state", "push", "-force", "old.json"]);
    expect((await state()).resources).toEqual(pulled.resources);

    await run(["workspace", "new", `${name}-2`]);
    expect(await run(["workspace", "list"])).toBe(`${name} * ${name}-2`);
    await run(["workspace", "select", name]);
    expect(readFileSync(join(folder, ".terraform/environment"), "utf8").trim()).toBe(name);
    await run(["workspace", "delete", `${name}-2`]);
    await expect(terraform.getWorkspace({ name: `${name}-2` })).rejects.toThrow("there is no workspace");
  });

  it("migrates and applies through the remote backend, from a subfolder, and shares the state through it", async (context) => {
    const { expect } = context;
    const { cloud, terraform, name, program, state } = await setUp(context, "remote");
    const reader = `${name}-reader`;
    await terraform.createWorkspace({ name, settings: { workingDirectory: "envs/prod", shareStateWith: [reader] } });
    const files = {
      "label.txt": "from above",
      "envs/prod/main.tf": `${RESOURCES} output "above" { value = file("../../label.txt") }`,
    };
    const { run, write } = cloud.checkOut(program, files, { under: "envs/prod" });
    await run(["apply", "-auto-approve"]);
    write("backend.tf", cloud.block(`name = "${name}"`, 'backend "remote"'));
    await run(["init", "-force-copy"]);
    write("terraform.tfvars", 'label = "second"');
    expect(await run(["apply", "-auto-approve"])).toContain("Apply complete! Resources: 0 added, 1 changed");
    expect(await run(["output"])).toBe('above = "from above" label = "second"');
    expect((await state()).outputs.label.value).toBe("second");

    const main = `${cloud.block(`name = "${reader}"`, 'backend "remote"')}
      data "terraform_remote_state" "other" {
        backend = "remote"
        config  = { hostname = "${cloud.hostname}", organization = "default", workspaces = { name = "${name}" } }
      }
      output "read" { value = data.terraform_remote_state.other.outputs.label }`;
    const other = cloud.checkOut(program, { "main.tf": main });
    await other.run(["init"]);
    expect(await other.run(["plan"])).toContain('read = "second"');

    const module = {
      "app/main.tf": `${cloud.block(`name = "${reader}"`)} module "m" { source = "../m" }`,
      "m/main.tf": "",
    };
    const below = cloud.checkOut(program, module, { under: "app" });
    await below.run(["init"]);
    expect(await below.run(["plan"], { code: 1 })).toContain(`workspace set ${reader} --working-directory`);
  });
});
