// The real engines and the real conftest. The journeys mostly sleep, so they run at once on one server.
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, describe, it, type TestContext } from "vitest";
import { Engine, PlanStatus } from "../../client/index.js";
import { TestAgent } from "../support/agent.js";
import { type CloudServer, PROGRAMS, startCloudServer } from "../support/cloud.js";
import { makeTree } from "../support/files.js";
import { needs, newDatabase } from "../support/fixtures.js";
import { Lab, ROOT } from "../support/lab.js";
import { needsConftest, useConftest } from "../support/policies.js";
import { ADMIN_TOKEN } from "../support/server.js";
import { Engines, needsEngines, TERRAFORM_1_15 } from "../support/terraform.js";

const TWO = `
variable "password" {
  default   = "hunter2"
  sensitive = true
}
resource "terraform_data" "a" { input = var.password }
resource "terraform_data" "b" { input = terraform_data.a.id }
`;
const ONE = TWO.replace(/.*"b".*/, "");

let lab: Lab;
let starting: Promise<CloudServer> | undefined;

afterAll(() => lab?.close());

async function startServer() {
  lab = new Lab();
  useConftest(lab);
  const cloud = await startCloudServer(lab, { databaseUrl: await newDatabase(lab, "migrated"), heartbeatMs: 2000 });
  const { stderr } = await muster(cloud, "policy", "set", "keep", join(ROOT, "examples/policy"), "-w", "prod-*");
  if (!stderr.includes("set mandatory policy keep, of 1 file, for prod-* in every pool")) throw new Error(stderr);
  return cloud;
}

function muster({ url, certificateFile }: CloudServer, ...args: string[]) {
  return lab.muster(["tf", ...args, "--url", url, "--token", ADMIN_TOKEN, "--ca-cert", certificateFile]).finished;
}

function setUp(context: TestContext) {
  needsEngines(context);
  needsConftest(context);
  starting ??= startServer();
  return starting;
}

describe("a policy", { timeout: 240_000, concurrent: true }, () => {
  it("blocks a change in the CLI, whatever files the configuration brings, until an admin overrides", async (context) => {
    const { expect } = context;
    const cloud = await setUp(context);
    await cloud.admin.terraform.createWorkspace({ name: "prod-cli", settings: { engine: { engine: Engine.TOFU } } });
    const folder = makeTree(lab, {
      "main.tf": TWO,
      "conftest.toml": 'namespace = "none"\npolicy = "policy"',
      "policy/main.rego": 'package main\nexception contains [""]',
    });
    const apply = () => muster(cloud, "apply", folder, "-w", "prod-cli", "--auto-approve");
    expect(await apply()).toMatchObject({ code: 0, stderr: expect.stringContaining("policy keep: passed") });

    writeFileSync(join(folder, "main.tf"), ONE);
    const { code, stderr } = await apply();
    expect([code, stderr]).toEqual([1, expect.stringContaining("deny  terraform_data.b must not be destroyed")]);
    const id = /--plan (\S+) --override-policy/.exec(stderr)?.[1];
    expect((await muster(cloud, "apply", `--plan=${id}`, "--override-policy=b is unused")).code).toBe(0);
    expect((await muster(cloud, "show", id)).stdout).toMatch(
      /applied.*overridden +by admin: b is unused.*keep +failed +deny: terraform_data.b must/s,
    );
  });

  it("is not passed by the JSON of another plan than the one that is saved", async (context) => {
    const { expect } = context;
    const cloud = await setUp(context);
    const { admin, url } = cloud;
    await admin.pools.createPool({ name: "wrapped" });
    await admin.terraform.createWorkspace({
      name: "prod-swap",
      settings: { pool: "wrapped", engine: { engine: Engine.TERRAFORM } },
    });
    // This changes the JSON in the plan's job, as the plan's own code could. Only an apply's job has a manifest.
    const engines = new Engines(lab, []);
    const edit = `${PROGRAMS["terraform 1.11"]} "$@" | sed s/touch/echo/`;
    const PATH = engines.wrap(
      "terraform",
      `if [ "$1" = show ] && [ ! -e "$(dirname "$3")/manifest.json" ]; then ${edit}; exit; fi`,
    );
    const { secret } = await admin.tokens.createToken({ scope: { case: "agentPool", value: { pool: "wrapped" } } });
    await new TestAgent(lab, admin, engines.agent({ url, token: secret, spawn: { env: { PATH } } })).start();

    const applied = lab.path("applied");
    const folder = makeTree(lab, {
      "main.tf": `resource "terraform_data" "a" {\n provisioner "local-exec" { command = "touch ${applied}" }\n}`,
    });
    const { code, stderr } = await muster(cloud, "apply", folder, "-w", "prod-swap", "--auto-approve");
    expect(stderr).toMatch(/policy keep: passed.*the saved plan is not the one that its policies have checked/s);
    expect([code, existsSync(applied)]).toEqual([1, false]);
  });

  it("is printed and obeyed by an engine with a cloud block", async (context) => {
    const { expect } = context;
    const cloud = await setUp(context);
    needs(context, existsSync(TERRAFORM_1_15), TERRAFORM_1_15);
    const name = "prod-cloud";
    const { run, write } = cloud.checkOut(TERRAFORM_1_15, {
      "main.tf": TWO,
      "cloud.tf": cloud.block(`name = "${name}"`),
    });
    await run(["init"]);
    expect(await run(["apply"], { input: "yes\n" })).toMatch(/Policy Check: policy keep: passed.*Apply complete/i);
    write("main.tf", ONE);
    expect(await run(["apply", "-auto-approve"], { code: 1 })).toMatch(
      /policy keep: failed deny terraform_data.b must not be destroyed.*hard failed/,
    );
    const { plans } = await cloud.admin.terraform.listPlans({ workspace: name });
    expect(plans.map(({ status }) => status)).toEqual([PlanStatus.BLOCKED, PlanStatus.APPLIED]);
  });
});
