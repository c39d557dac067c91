// From a pull request to an apply, with a real Gitea, engine and conftest.
import { expect, it } from "vitest";
import { Role } from "../../client/index.js";
import { makeTree } from "../support/files.js";
import { needsProgram } from "../support/fixtures.js";
import { needsGitea } from "../support/gitea.js";
import { newInProcessServer } from "../support/in-process-server.js";
import { NO_DELETES, needsConftest, useConftest } from "../support/policies.js";
import { addRepo, newGitea } from "../support/repos.js";
import { Engines, needsEngines } from "../support/terraform.js";
import { until } from "../support/until.js";

const declare = (...names: string[]) =>
  `variable "password" { sensitive = true }\n${names.map((name) => `resource "terraform_data" "${name}" { input = var.password }\n`).join("")}`;

const FILES = {
  "network/main.tf": `
variable "password" { sensitive = true }
module "subnets" {
  source   = "../modules/subnets"
  password = var.password
}`,
  "modules/subnets/main.tf": declare("a", "b"),
  "muster.yaml": "jobs:\n  check:\n    input: .\n    run: grep -q password modules/subnets/main.tf\n",
  "app/main.tf": 'resource "terraform_data" "app" {}',
};

it("takes a change from a pull request, past a policy and an approval, to the next workspace", async (context) => {
  needsEngines(context);
  needsConftest(context);
  needsGitea(context);
  needsProgram(context, "bwrap");
  const { lab, server } = await newInProcessServer();
  useConftest(lab);
  const { terraform } = server.client;
  const [hosted] = await Promise.all([newGitea(lab), server.agent(new Engines(lab).agent())]);
  const tf = async (line: string, ...more: string[]) => {
    const { code, stdout, stderr } = await server.cli(["tf", ...line.split(" "), ...more]).finished;
    expect(code, stderr).toBe(0);
    return stdout + stderr;
  };
  const apply = async (planId: string) =>
    server.reaches((await server.client.submit({ kind: { case: "terraform", value: { planId } } })).id, "succeeded");
  const readStatus = (commit: string, name: string, wanted: RegExp) =>
    until(`${name} is ${wanted}`, async () => {
      const all = await hosted.readStatuses(commit);
      expect(`${all[name]?.state}: ${all[name]?.description}`, JSON.stringify(all)).toMatch(wanted);
      return true;
    });

  await hosted.push("main", FILES);
  const { repo, webhookSecret } = await addRepo({ admin: server.client }, hosted);
  await hosted.addWebhook(new URL(new URL(repo.webhookUrl, server.url).pathname, server.url).href, webhookSecret);
  await Promise.all([
    tf("workspace create network --repo infra --branch main --dir network --require-approval --var password=hunter2"),
    tf("policy set keep -w network", makeTree(lab, { "main.rego": NO_DELETES })),
  ]);
  await tf("workspace create app --repo infra --dir ./app/ --after network --auto-apply");
  expect(await tf("apply --from-repo -w app --auto-approve")).toContain("has applied plan");
  const scope = { case: "user", value: { role: Role.OPERATOR } } as const;
  const { secret } = await server.client.tokens.createToken({ name: "ana", scope });
  const [firstId] = (await tf(`plan --from-repo -w network --token ${secret}`)).match(/(?<=--plan )job_\w+/);
  await apply(firstId);

  const harmful = await hosted.push("topic", { "modules/subnets/main.tf": declare("a") });
  const number = await hosted.openPull("topic");
  await readStatus(harmful, "muster/plan/network", /^failure: Blocked by policy keep: .* 1 to destroy/);
  await readStatus(harmful, "muster/plan", /^failure: 1 of 1 workspace/);
  const readComments = async () => (await hosted.listComments(number)).map(({ body }) => body);
  await until("the comment has the policy's message", async () =>
    (await readComments())[0].includes("module.subnets.terraform_data.b must not be destroyed"),
  );

  const mended = await hosted.push("topic", { "modules/subnets/main.tf": declare("a", "b", "c") });
  await readStatus(mended, "muster/plan", /^success: Planned 1 workspace/);
  await until("the comment is up to date", async () => (await readComments())[0].includes("1 to add, 0 to change"));
  expect(await readComments()).toEqual([expect.not.stringMatching(/hunter2|must not be destroyed/)]);

  expect(Object.keys(await hosted.readStatuses(mended)).sort()).toEqual(["muster/plan", "muster/plan/network"]);

  await server.cli("repo trigger infra --file muster.yaml --on push".split(" ")).finished;
  const merged = await hosted.merge(number);
  await readStatus(merged, "muster/apply/network", /^pending: Waits to be applied: 1 to add/);
  const [{ id }] = (await terraform.listPlans({ pending: true })).plans;
  expect(await tf(`show ${id}`)).toMatch(
    new RegExp(`Commit +${merged}.*\\n.*\\nPull request +${hosted.url}/pulls/${number}`),
  );
  await apply(id);
  await readStatus(merged, "muster/apply/network", /^success: Applied: 1 to add/);
  await readStatus(merged, "muster/apply/app", /^success: Planned: no changes/);
  expect((await terraform.getWorkspace({ name: "app" })).workspace.latestPlan.afterWorkspace).toBe("network");
  await readStatus(merged, "muster/muster.yaml/push/main", /^success/);
  expect((await terraform.getWorkspace({ name: "network" })).workspace.state.resources).toBe(3);
}, 240_000);
