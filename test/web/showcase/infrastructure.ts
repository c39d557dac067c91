import { Engine, type Muster } from "../../../client/index.js";
import { makeTree } from "../../support/files.js";
import type { TestServer } from "../../support/server.js";
import { Engines } from "../../support/terraform.js";

export const DATABASE_PASSWORD = "correct-horse-battery";

const configuration = (isNew: boolean) => `
variable "password" {
  sensitive = true
  default   = "${DATABASE_PASSWORD}${isNew ? "-2" : ""}"
}
resource "terraform_data" "database" {
  input = { engine = "postgres", version = "${isNew ? 17 : 16}", storage_gb = ${isNew ? 500 : 200}, password = var.password }
}
resource "terraform_data" "web_server" {
  triggers_replace = { image = "storefront-${isNew ? "2.4.0" : "2.3.1"}" }
}
resource "terraform_data" "${isNew ? "cache" : "legacy_queue"}" {
  input = { nodes = 3, zones = ["eu-west-1a", "eu-west-1b"] }
}
output "url" { value = "https://${isNew ? "shop" : "store"}.example.com" }
output "password" {
  value     = var.password
  sensitive = true
}
`;

/** Workspaces with real plans, of which it returns two that can be applied. */
export async function planInfrastructure(server: TestServer, planner: Muster) {
  const { client, lab } = server;
  await server.agent(new Engines(lab).agent({ pool: "infra", name: "deployer" }));
  for (const name of ["storefront-prod", "storefront-staging", "network"])
    await client.terraform.createWorkspace({ name, settings: { pool: "infra", engine: { engine: Engine.TOFU } } });
  const sets = {
    "eu-defaults": { workspacePatterns: ["*"], values: { variables: { region: "eu-west-1", zones: '["a", "b"]' } } },
    storefront: {
      description: "What every environment of the shop needs",
      workspacePatterns: ["storefront-*"],
      values: { env: { TF_LOG_PROVIDER: "off" }, variables: { domain: "shop.example.com" } },
    },
  };
  for (const [name, set] of Object.entries(sets))
    await client.variableSets.createVariableSet({ variableSet: { name, pool: "infra", ...set } });
  const settings = { pool: "infra", engine: { engine: Engine.TOFU }, after: ["network"], drift: "0 4 1 1 *" };
  await client.terraform.updateWorkspace({ name: "storefront-prod", settings });

  const run = async (by: Muster, value: object, inputs: string[] = []) => {
    const { id } = await by.submit({ kind: { case: "terraform", value }, inputs });
    const { is, reason } = await server.ended(id);
    if (is !== "succeeded") throw new Error(`${reason}: ${(await server.output(id)).stderr}`);
    return id;
  };
  const plan = async (workspace: string, isNew: boolean) => {
    const [inputs] = await planner.uploadInputs([
      { pool: "infra", paths: [makeTree(lab, { "main.tf": configuration(isNew) })] },
    ]);
    return run(planner, { workspace }, inputs);
  };
  const [first, staging] = await Promise.all([plan("storefront-prod", false), plan("storefront-staging", true)]);
  await run(client, { planId: first });
  return { production: await plan("storefront-prod", true), staging };
}
