import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { type Difference, detailsOf } from "../../../../web/pages/plan/differences.js";
import { makeTree } from "../../../support/files.js";
import { newLab } from "../../../support/fixtures.js";
import { ENGINES, Engines, needsEngines } from "../../../support/terraform.js";

const configuration = (n: 1 | 2) => `
variable "password" {
  sensitive = true
  default   = "hunter${n}"
}
resource "terraform_data" "nested" {
  input = {
    same  = "x"
    users = [{ name = "ann${n}", pin = sensitive(${n}234) }]
    whole = sensitive({ "hunter-key" = ${n} })
    later = terraform_data.replaced.id
    "a.b" = ${n === 1 ? '["list"]' : '{ now = "map", of = var.password }'}
    freed = ${n === 1 ? 'sensitive("ab")' : '"cd"'}
  }
}
resource "terraform_data" "replaced" { triggers_replace = [${n}] }
resource "terraform_data" "${n === 1 ? "gone" : "new"}" { input = "db://me:\${var.password}@host" }
resource "terraform_data" "${n === 1 ? "from" : "to"}" {}
${n === 2 ? "moved {\n from = terraform_data.from\n to = terraform_data.to\n}" : ""}
output "plain" { value = { n = ${n} } }
output "secret" {
  value     = { n = ${n} }
  sensitive = true
}
`;

it.for(ENGINES)("lists what a real plan of %s changes, with no sensitive value", async (engine, context) => {
  needsEngines(context);
  const lab = newLab();
  const [engines, folder] = [new Engines(lab), makeTree(lab, { "main.tf": configuration(1) })];
  const run = async (...args: string[]) => {
    const { code, stdout, stderr } = await engines.run(engine, folder, args).finished;
    expect(code, stderr).toBe(0);
    return stdout;
  };
  await run("apply", "-auto-approve");
  writeFileSync(join(folder, "main.tf"), configuration(2));
  await run("plan", "-out=plan");
  const json = await run("show", "-json", "plan");

  const { resources, outputs } = detailsOf(json);
  const shown = Object.fromEntries(
    resources.map(({ action, address, compare }) => [
      `${action} ${address.split(".")[1]}`,
      linesOf(compare().differences),
    ]),
  );
  const anId = (after: string) => expect.stringMatching(new RegExp(`^id: "[\\w-]+" > ${after}$`));
  expect(shown).toEqual({
    "update nested": [
      'input["a.b"]: sensitive > sensitive',
      "input.freed: sensitive > sensitive",
      expect.stringMatching(/^input.later: "[\w-]+" > unknown$/),
      'input.users[0].name: "ann1" > "ann2"',
      "input.users[0].pin: sensitive > sensitive",
      "input.whole: sensitive > sensitive",
      "output: sensitive > unknown",
    ],
    "replace replaced": [anId("unknown"), "triggers_replace[0]: 1 > 2 forces"],
    "delete gone": [anId("none"), "input: sensitive > none", "output: sensitive > none"],
    "create new": ["id: none > unknown", "input: none > sensitive", "output: none > unknown"],
    "move to": [],
  });
  expect(linesOf(outputs)).toEqual(["plain.n: 1 > 2", "secret: sensitive > sensitive"]);
  expect(json).toContain("hunter1");
});

it("hides a marked number or short text in a resource's own unmarked copy", () => {
  const value = { pin: 1234, code: "ab", name: "ann" };
  const change = {
    actions: ["delete"],
    before: { input: value, output: value },
    before_sensitive: { input: { pin: true, code: true } },
  };
  const [entry] = detailsOf(
    JSON.stringify({ resource_changes: [{ address: "a.b", mode: "managed", change }] }),
  ).resources;
  expect(linesOf(entry.compare().differences).slice(3)).toEqual([
    "output.code: sensitive > none",
    'output.name: "ann" > none',
    "output.pin: sensitive > none",
  ]);
});

function linesOf(differences: Difference[]) {
  const side = (shown: Difference["before"]) => (typeof shown === "object" ? shown.text : (shown ?? "none"));
  return differences.map(
    ({ path, before, after, forcesReplacement }) =>
      `${path}: ${side(before)} > ${side(after)}${forcesReplacement ? " forces" : ""}`,
  );
}
