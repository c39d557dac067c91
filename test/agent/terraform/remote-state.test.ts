import { expect, it } from "vitest";
import { connect } from "../../../client/index.js";
import { newDatabase, newLab } from "../../support/fixtures.js";
import { TestServer } from "../../support/server.js";
import { ENGINES, Engines, needsEngines } from "../../support/terraform.js";
import { ENGINE, TestWorkspace } from "./workspace.js";

const READER = `
  variable "muster_url" {}
  resource "terraform_data" "first" {}
  data "terraform_remote_state" "now" {
    backend = "http"
    config = { address = "\${var.muster_url}/terraform/state/network" }
  }
  data "terraform_remote_state" "during_apply" {
    backend = "http"
    config = data.terraform_remote_state.now.config
    depends_on = [terraform_data.first]
  }
  output "read" {
    value = [data.terraform_remote_state.now.outputs.subnet, data.terraform_remote_state.during_apply.outputs.subnet]
  }`;

it("reads the state of a workspace that shares it, from a self-signed server", async (context) => {
  needsEngines(context);
  const lab = newLab();
  const port = await lab.port();
  const flags = [`--listen=127.0.0.1:${port}`, `--database-url=${await newDatabase(lab)}`, "--tls-self-signed"];
  const [token] = await lab.muster(["server", "--data-dir=server", ...flags]).says(/mst_user_\w+\.sha256-\w{64}/);
  const url = `https://127.0.0.1:${port}`;
  const client = connect({ url, token, retryForMs: 30_000 });
  lab.onClose(() => client.close());
  const server: TestServer = Object.assign(Object.create(TestServer.prototype), { lab, url, client });
  await server.agent(new Engines(lab).agent());

  const network = await TestWorkspace.create(server, { shareStateWith: [...ENGINES] }, "network");
  await network.apply(await network.plan('output "subnet" { value = "10.0.0.0/8" }'));
  for (const name of ENGINES) {
    const reader = await TestWorkspace.create(server, { engine: { engine: ENGINE[name] } }, name);
    await reader.apply(await reader.plan(READER));
    expect(await reader.outputs()).toEqual({ read: ["10.0.0.0/8", "10.0.0.0/8"] });
    expect(JSON.stringify(await reader.state())).not.toContain("mst_job");
  }

  const stranger = await TestWorkspace.create(server);
  const refused = await stranger.ended(await stranger.startPlan(READER));
  expect(refused).toMatchObject({ is: "failed", log: expect.stringMatching(/invalid\s+auth/) });
});
