import { create, type DescMessage, fromBinary, toBinary } from "@bufbuild/protobuf";
import { expect, it } from "vitest";
import { listDisplayedFields } from "../../../model/spec/display.js";
import { BUILT_IN_FEATURES, describeMissingFeature, listRequiredFeatures } from "../../../model/spec/features.js";
import { redactJobSpec, redactMessage } from "../../../model/spec/redaction.js";
import { ALL_FIELDS, SPEC_RULES } from "../../../model/spec/walk.js";
import { JobSpecSchema } from "../../../proto/gen/muster/v1/job_pb.js";

const command = (fields = {}) =>
  create(JobSpecSchema, { kind: { case: "command", value: { argv: ["x"] } }, ...fields });

function listPaths({ fields }: DescMessage): string[] {
  return fields.flatMap(({ localName, message, fieldKind }) => {
    const isOwnMessage = fieldKind !== "map" && message?.typeName.startsWith("muster.");
    return [localName, ...(isOwnMessage ? listPaths(message).map((path) => `${localName}.${path}`) : [])];
  });
}

it("has a rule for every field of the schema, at any depth", () => {
  expect(ALL_FIELDS.map(({ path }) => path).sort()).toEqual(listPaths(JobSpecSchema).sort());
});

// This list never grows. An older agent would ignore a new field, so give that one `requireNewAgent(...)`.
const KNOWN_TO_FIRST_RELEASE = `
  command command.argv name pool env timeout stopSignal grace fence resources batch batch.items artifacts workdir before after
  secrets secrets.variable secrets.name secrets.asFile identities ports ready afterStart beforeStop`;

it("counts on every agent only for the fields of the first release", () => {
  const trusted = ALL_FIELDS.filter(({ rule }) => rule.agent === "first-release").map(({ path }) => path);
  expect(trusted.sort()).toEqual(KNOWN_TO_FIRST_RELEASE.trim().split(/\s+/).sort());
});

it.each([
  [{ retries: 2, inputs: ["abc"], needs: ["job_a"], batch: { count: 2 } }, []],
  [{ image: "debian" }, ["containers"]],
  [{ image: "debian", mounts: ["a", "b", "a"] }, ["containers", "mounts", "mount-a", "mount-b"]],
  [{ noIsolation: true }, ["host-access"]],
  [{ batch: { placeholder: "%" } }, ["placeholder"]],
  [{ inputs: ["abc:src"], needs: ["job_a:out"] }, ["subfolders"]],
  [{ kind: { case: "terraform", value: {} } }, ["terraform-2"]],
])("asks of an agent, for %j, the features %j", (fields, features) => {
  expect(listRequiredFeatures(command(fields))).toEqual(features);
});

it("has agents announce the features that only depend on their version", () => {
  expect(BUILT_IN_FEATURES).toEqual(expect.arrayContaining(["terraform-2", "placeholder", "subfolders"]));
  expect(BUILT_IN_FEATURES).not.toContain("containers");
  expect(BUILT_IN_FEATURES).not.toContain("host-access");
  expect(describeMissingFeature("mount-data")).toBe("offers the mount data; start one with --mount data=PATH");
  expect(describeMissingFeature("placeholder")).toBe("is new enough for --placeholder; upgrade Muster on its agents");
});

it("gives viewers the names of variables at every depth, and leaves the original alone", () => {
  const withValue = (value: string) => {
    const variables = { a: value };
    const plan = { workspace: "w", options: { variables }, engine: { variables, backendConfig: variables } };
    return command({ kind: { case: "terraform", value: plan }, env: variables, secrets: [{ name: "s" }] });
  };
  const spec = withValue("confidential");
  expect(redactJobSpec(spec)).toEqual(withValue(""));
  expect(spec).toEqual(withValue("confidential"));
});

it("hides from viewers a field whose rule says so, one with no rule, and one that only a newer server knows", () => {
  const known = toBinary(JobSpecSchema, command({ name: "n", before: "b", artifacts: ["a"] }));
  const spec = fromBinary(JobSpecSchema, Uint8Array.from([...known, 0xf8, 0x7f, 1]));
  expect(spec.$unknown).toHaveLength(1);
  const { artifacts, ...rules } = { ...SPEC_RULES, before: { ...SPEC_RULES.before, viewers: "nothing" } };
  expect(redactMessage(JobSpecSchema, rules, spec)).toEqual(command({ name: "n" }));
  expect(spec.artifacts).toEqual(["a"]);
});

it("displays the fields that are set and not at their default, and no variable's value", () => {
  const spec = command({
    pool: "p",
    env: { B: "confidential", A: "1" },
    secrets: [{ variable: "KEY", name: "deploy", asFile: true }],
    batch: { maxParallel: 2 },
    queueTimeout: { seconds: 90n },
    stopSignal: "SIGTERM",
    grace: { seconds: 10n },
    fence: false,
  });
  const shown = listDisplayedFields(["pool"]).map(({ label, format }) => [label, format(spec)]);
  expect(shown.filter(([, text]) => text !== undefined)).toEqual([
    ["Variables", ["A", "B"]],
    ["Secrets", ["KEY=deploy (file)"]],
    ["Max parallel", "2"],
    ["Queue timeout", "1m30s"],
  ]);
});

it("displays inputs with their folders, and a fence that was turned off", () => {
  const spec = command({ inputs: ["a".repeat(64), `${"b".repeat(64)}:cfg`], retries: 2, fence: false });
  expect(Object.fromEntries(listDisplayedFields().map(({ label, format }) => [label, format(spec)]))).toMatchObject({
    Inputs: ["upload aaaaaaaaaaaa in ./", "upload bbbbbbbbbbbb in cfg/"],
    Fenced: "no",
  });
});

it("gives no two fields the same label", () => {
  const labels = listDisplayedFields().map(({ label }) => label);
  expect(labels).toEqual([...new Set(labels)]);
});
