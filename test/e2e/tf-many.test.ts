import { existsSync, readFileSync, rmSync } from "node:fs";
import { expect, it } from "vitest";
import { makeTree } from "../support/files.js";
import { newInProcessServer } from "../support/in-process-server.js";
import { Engines, needsEngines } from "../support/terraform.js";
import { until } from "../support/until.js";

const NETWORK = `
variable "path" {}
variable "region" {}
resource "local_file" "marker" {
  filename = var.path
  content  = var.region
}
output "region" { value = var.region }`;

const APP = `
variable "muster_url" {}
data "terraform_remote_state" "network" {
  backend = "http"
  config  = { address = "\${var.muster_url}/terraform/state/eu-network" }
}
resource "terraform_data" "app" { input = data.terraform_remote_state.network.outputs.region }`;

it("carries a set's change down to the next workspace, records real drift, and destroys", async (context) => {
  needsEngines(context);
  const { lab, server } = await newInProcessServer();
  const { terraform } = server.client;
  await server.agent(new Engines(lab).agent({ flags: ["--no-isolation"] }));
  const tf = async (...args: string[]) => {
    const { code, stdout, stderr } = await server.cli(["tf", ...args], { env: { TF_VAR_region: "shell" } }).finished;
    expect(code, stderr).toBe(0);
    return stdout + stderr;
  };
  const [network, app] = [makeTree(lab, { "main.tf": NETWORK }), makeTree(lab, { "main.tf": APP })];
  const marker = lab.path("marker");
  const settings = { engine: { variables: { path: marker } }, shareStateWith: ["app"] };
  await terraform.createWorkspace({ name: "eu-network", settings });
  expect(await tf("varset", "create", "eu", "--workspace=eu-*", "--var=region=one")).toContain("used by 1 workspace");
  const applyNetwork = (...flags: string[]) => tf("apply", network, "-w", "eu-network", "--auto-approve", ...flags);
  expect(await applyNetwork()).toContain("the workspace overrides your TF_VAR_region");
  await tf("workspace", "create", "app", "--after=eu-network", "--drift=@yearly");
  await tf("apply", app, "-w", "app", "--auto-approve");

  await tf("varset", "set", "eu", "--var=region=two");
  await applyNetwork();
  expect(readFileSync(marker, "utf8")).toBe("two");
  await until("app has a plan", async () => (await terraform.listPlans({ pending: true })).plans.length > 0);
  expect(await tf("plans", "--pending")).toMatch(
    /^job_\w+ +app .* changes pending +0 to add, 1 to change.*after eu-network$/m,
  );

  rmSync(marker);
  const [id] = (await tf("plan", network, "-w", "eu-network", "--refresh-only")).match(/(?<=--plan )job_\w+/);
  const { summary } = (await terraform.getPlan({ id })).plan;
  expect(summary).toMatchObject({
    add: 0,
    hasChanges: true,
    drift: [{ address: "local_file.marker", action: "delete" }],
  });
  await tf("apply", "--plan", id);
  expect(existsSync(marker)).toBe(false);
  const countResources = async (name: string) => (await terraform.getWorkspace({ name })).workspace.state.resources;
  expect(await countResources("eu-network")).toBe(0);

  await tf("destroy", app, "-w", "app", "--auto-approve");
  expect(await countResources("app")).toBe(0);
});
