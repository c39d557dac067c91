import { beforeEach, expect, it } from "vitest";
import { runConftest } from "../../../../server/features/policies/conftest/run.js";
import { newLab } from "../../../support/fixtures.js";
import { NO_DELETES, needsConftest, useConftest } from "../../../support/policies.js";

const PLAN = { resource_changes: [{ address: "a.b", change: { actions: ["delete"], after: { name: null } } }] };

beforeEach((context) => {
  needsConftest(context);
  useConftest(newLab());
});

async function run(rules: string | Record<string, string>, more = {}) {
  const files = typeof rules === "string" ? { "main.rego": `package main\n${rules}` } : rules;
  const options = { signal: new AbortController().signal, isStrict: true, ...more };
  const { outcome, findings } = await runConftest(files, Buffer.from(JSON.stringify(PLAN)), options);
  return [outcome, ...findings.map(({ warning, text }) => (warning ? `warn ${text}` : text))];
}

it("runs the rules of every package, with the folder's data", async () => {
  const files = {
    "main.rego": NO_DELETES,
    "aws/tags.rego": `package terraform.tags
      import data.lib
      violation_tags contains {"msg": lib.shout(tag)} if some tag in data.aws.required
      warn contains "mind the cost"
      deny_excused contains "never shown"
      exception contains ["excused"]`,
    "lib.rego": "package lib\nshout(text) := upper(text)",
    "aws/data.yaml": "required: [owner]",
  };
  expect(await run(files)).toEqual(["failed", "OWNER", "a.b must not be destroyed", "warn mind the cost"]);
  expect(await run('warn contains "hm"\ndeny contains "no" if input.missing')).toEqual(["passed", "warn hm"]);
});

it("has the language's operators and keywords, though it lists each function that is allowed", async () => {
  const rules = `
# METADATA
# title: all
    deny contains $"{rego.metadata.rule().title} {size}" if {
      walk(input, [path, "delete"])
      size := ((count(path) + 3 - 1) * 2 / 2) % 10
      every index, name in ["a"] { index < 1; name != "b" }
      0, "a" in ["a"]
      ({1, 2} & {2}) | {3} == {2, 3}
      not regex.match("^x", object.get(input, "none", ""))
      time.now_ns() > 0
      print("dropped")
    }`;
  expect(await run(rules)).toEqual(["failed", "all 7"]);
});

it.each([
  "deny if input.resource_changes",
  'deny := "no" if input.resource_changes',
  "deny contains count(input.resource_changes)",
  'deny contains ["a", "b"]',
  'deny contains ""',
])("denies what conftest would pass for lack of a message: %s", async (rule) => {
  expect(await run(rule)).toEqual(["failed", expect.stringContaining("main.deny matched without a message")]);
});

it("passes a rule without a message that does not match", async () => {
  expect(await run("default deny := false\ndeny if input.missing")).toEqual(["passed"]);
});

it.each([
  ["allow := false", "it has no rule that conftest runs"],
  ['deny contains "x" if {', "main.rego:2: rego_parse_error"],
  ['deny contains "x" if startswith(input.resource_changes[0].change.after.name, "a")', "must be string but got null"],
  ['deny contains "x" if http.send({"method": "get", "url": "http://127.0.0.1:1"})', "undefined function http.send"],
  ['deny contains "x" if count({"method": "get", "url": "http://127.0.0.1:1"}) with count as http.send', "http"],
  ['deny contains "x" if net.lookup_ip_addr("localhost")', "undefined function net.lookup_ip_addr"],
  ["deny contains json.marshal(opa.runtime())", "undefined function opa.runtime"],
  ['deny contains json.marshal(parse_config_file("../capabilities.json"))', "undefined function parse_config_file"],
])("gives an error and no pass for: %s", async (rule, cause) => {
  expect(await run(rule)).toEqual(["error", expect.stringContaining(cause)]);
});

it("ends a policy that takes too long", async () => {
  const rule = 'deny contains "x" if { r := numbers.range(1, 3000); r[_] + r[_] + r[_] < 0 }';
  expect(await run(rule, { timeoutMs: 300 })).toEqual(["error", "it took longer than 300ms"]);
});
