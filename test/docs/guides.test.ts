import { cpSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, it, type TestContext } from "vitest";
import { newStandIn, resource, SOURCE_TOKEN, variable } from "../cli/terraform/import/stand-in.js";
import { pathWithMuster } from "../deploy/support.js";
import { startCloudServer } from "../support/cloud.js";
import { needsProgram, newDatabase, newLab } from "../support/fixtures.js";
import { Lab, ROOT } from "../support/lab.js";
import { ADMIN_TOKEN, TestServer } from "../support/server.js";
import { Engines, enginePath, needsEngines } from "../support/terraform.js";
import { findMissingLines, followGuide } from "./guide.js";

const serverLab = new Lab();
let server: TestServer;

beforeAll(async () => {
  server = await TestServer.create(serverLab, { databaseUrl: await newDatabase(serverLab, "migrated") });
});
afterAll(() => serverLab.close());

/** The reader is in a clone, and logged in as the admin of a running server. */
async function followLoggedIn(context: TestContext, name: string, lab = newLab()) {
  needsProgram(context, "bash");
  cpSync(join(ROOT, "examples"), lab.path("examples"), { recursive: true });
  const env = { MUSTER_URL: server.url, MUSTER_TOKEN: ADMIN_TOKEN };
  await followGuide(lab, name, { env, addresses: { "https://chat.example.com": "http://127.0.0.1:1" } });
}

// Agents take the jobs of a token below admin only where they can isolate them, so most guides need bubblewrap.
const GUIDES: Record<string, (context: TestContext, name: string) => Promise<void>> = {
  async "terraform-for-a-team.md"(context, name) {
    needsEngines(context);
    needsProgram(context, "bwrap");
    const agent = await server.agent(new Engines(serverLab).agent());
    context.onTestFinished(async () => void (await agent.proc.stop()));
    await followLoggedIn(context, name);
  },
  async "moving-from-hcp-terraform.md"(context, name) {
    needsEngines(context);
    needsProgram(context, "bash");
    const lab = newLab();
    const { url, hostname, createToken } = await startCloudServer(lab, {
      databaseUrl: await newDatabase(lab, "migrated"),
    });
    const source = await newStandIn(lab, "hcp");
    source.routes["organizations/acme/workspaces"] = [resource("ws", { name: "prod" })];
    source.routes["workspaces/ws/vars"] = [variable("size", "large"), variable("password", null, { sensitive: true })];
    const instances = [{ attributes: { id: "1", triggers_replace: { value: "large 7", type: "string" } } }];
    const provider = 'provider["terraform.io/builtin/terraform"]';
    const resources = [{ mode: "managed", type: "terraform_data", name: "a", provider, instances }];
    source.setStates("ws", [Buffer.from(JSON.stringify({ version: 4, serial: 7, lineage: "one", resources }))]);
    const main = `variable "size" {}
variable "password" {}
resource "terraform_data" "a" {
  triggers_replace = "\${var.size} \${length(var.password)}"
}`;
    writeFileSync(lab.path("main.tf"), main);
    const token = await createToken("admin");
    const credentials = { [hostname]: { token }, [source.host]: { token: SOURCE_TOKEN } };
    mkdirSync(lab.path(".terraform.d"));
    writeFileSync(lab.path(".terraform.d/credentials.tfrc.json"), JSON.stringify({ credentials }));
    pathWithMuster(lab);
    symlinkSync(enginePath("terraform"), lab.path("bin/terraform"));
    const env = {
      CHECKPOINT_DISABLE: "1",
      MUSTER_ENGINE_MIRROR: "http://127.0.0.1:1",
      MUSTER_URL: url,
      MUSTER_TOKEN: token,
      PASSWORD: "hunter2",
      SSL_CERT_FILE: source.certificateFile,
      TF_CLI_ARGS: "-no-color",
    };
    const addresses = { "app.terraform.io": source.host, "muster.example.com": hostname };
    await followGuide(lab, name, { env, addresses });
  },
  async "ci-pipeline.md"(context, name) {
    needsProgram(context, "bwrap");
    const agent = await server.agent();
    context.onTestFinished(async () => void (await agent.proc.stop()));
    await followLoggedIn(context, name);
  },
  "gpu-sweep.md": followLoggedIn,
  "fleet-maintenance.md": followLoggedIn,
  // test/e2e/single-sign-on.test.ts does what this guide leaves to a browser. Here the provider is down.
  async "single-sign-on.md"(context, name) {
    needsProgram(context, "bash");
    const lab = newLab();
    writeFileSync(lab.path("client-secret"), "hunter2");
    const listen = `127.0.0.1:${await lab.port()}`;
    const env = {
      MUSTER_DATABASE_URL: await newDatabase(lab, "migrated"),
      MUSTER_LISTEN: listen,
      MUSTER_ADMIN_TOKEN: ADMIN_TOKEN,
      MUSTER_URL: `http://${listen}`,
      MUSTER_TOKEN: ADMIN_TOKEN,
    };
    await followGuide(lab, name, {
      env,
      addresses: { "https://sso.example.com": `http://127.0.0.1:${await lab.port()}` },
    });
    await lab.procs[0].says(/cannot use the identity provider at .*ECONNREFUSED/);
    expect((await fetch(`${env.MUSTER_URL}/readyz`)).status).toBe(200);
  },
  async "production.md"(context, name) {
    for (const program of ["bash", "bwrap", "curl", "openssl"]) needsProgram(context, program);
    const lab = newLab();
    const port = await lab.port();
    const env = { DATABASE_URL: await newDatabase(lab, "migrated"), SPARE_DATABASE_URL: await newDatabase(lab) };
    const addresses = {
      "0.0.0.0:7470": `127.0.0.1:${port}`,
      "muster.example.com:7470": `127.0.0.1:${port}`,
      "https://chat.example.com": "http://127.0.0.1:1",
    };
    const run = await followGuide(lab, name, { env, addresses });
    expect((await run("ls ~/muster")).stdout).toMatch(/muster\.bak.*prometheus\.token/s);
    // A backup is hidden wherever it is saved, and the rest of the home is not.
    expect((await run("echo mine > ~/notes; muster backup ~/other.bak")).code).toBe(0);
    const script = "cat ~/muster/* ~/other.bak ~/notes 2>/dev/null; true";
    expect((await run(`muster run --pool prod -- sh -c '${script}'`)).stdout).toBe("mine\n");
  },
};

it.for(readdirSync(join(ROOT, "docs/guides")))("%s works as written", (name, context) => GUIDES[name](context, name));

it("notices a shown line that was not printed, or not as often", () => {
  const printed = "job_1njwdgd6p626nqvwsh   succeeded in 2.5s\nloss 0.5\n";
  expect(findMissingLines("loss …\njob_1aaaaaaaaaaaaaaaaa succeeded in 80ms\n", printed)).toEqual([]);
  expect(findMissingLines("loss 0.5\nloss 0.5\nloss 0.6\nloss\n", printed)).toEqual(["loss 0.5", "loss 0.6", "loss"]);
});
