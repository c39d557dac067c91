import { readFileSync, writeFileSync } from "node:fs";
import { toJson } from "@bufbuild/protobuf";
import { afterAll, expect, it } from "vitest";
import { AGENT_SETTINGS } from "../../../cli/daemons/agent.js";
import { sendMachineFile } from "../../../cli/specs/machine-file/read.js";
import { normalizeKey } from "../../../cli/specs/machine-file/values.js";
import { MachineSpecSchema } from "../../../client/index.js";
import { MachineAgentSchema } from "../../../proto/gen/muster/v1/machine_service_pb.js";
import { validateMachineSpec } from "../../../server/features/machines/spec.js";
import type { Settings } from "../../../server/platform/settings.js";
import { Lab, ROOT } from "../../support/lab.js";
import { newRig } from "../../support/protocol.js";

const SETTINGS = { providersDir: `${ROOT}/examples/providers`, publicUrl: "https://muster.example.com" } as Settings;
const BASE = "provider: command\ncommand:\n  program: local\nmax: 3\n";
const GCE = "provider: gce\nmax: 1\nzones: [us-east1-b]\ngce:\n  project: my-project\n  image: muster\n";

const lab = new Lab();
afterAll(() => lab.close());

function fileOf(text: string) {
  const file = lab.path(lab.name("file"));
  writeFileSync(file, text);
  return file;
}

const read = async (text: string, settings = SETTINGS) =>
  toJson(MachineSpecSchema, await sendMachineFile(fileOf(text), (spec) => validateMachineSpec(spec, settings)));

it("reads the manual's example, however it was saved", async () => {
  const [, example] = /```yaml\n(.*?)```/s.exec(readFileSync(`${ROOT}/docs/reference/machines.md`, "utf8")) ?? [];
  const expected = {
    command: { program: "local" },
    max: 10,
    idleTimeout: "300s",
    bootTimeout: "600s",
    zones: ["a", "b"],
    agent: { concurrency: 4, labels: { gpu: "no" }, resources: { cpu: 4 } },
  };
  const shouted = example.replace(/[\w-]+:/g, (key) => key.toUpperCase().replace("-", "_"));
  for (const text of [example, `\ufeff\r\n${example.replaceAll("\n", "\r\n\r\n")}`, shouted, JSON.stringify(expected)])
    expect(await read(text)).toEqual(expected);
});

it("takes every flag of an agent, but those that are the loop's, or that would end an agent or its jobs", () => {
  const flags = AGENT_SETTINGS.map(({ flags }) => flags.split(" ")[0].slice(2));
  const keys = MachineAgentSchema.fields.map(({ name }) => normalizeKey(name));
  const others = flags.filter((flag) => !keys.includes(normalizeKey(flag)));
  const ofProvider = ["token", "name", "data-dir", "no-tls", "delegated-cgroup"];
  expect(others.sort()).toEqual([...ofProvider, "once", "idle-timeout", "drain-timeout"].sort());
  expect(keys).toHaveLength(flags.length - others.length);
});

it("reads sizes, and types a template's values as Kubernetes does", async () => {
  const settings = "{ a: 1, b: '1', c: true, d: no, e: 0644, f: [1.5, ~], g: 12345678901234567890 }";
  const agent = "{ min-free-disk: 1Gi, resource: [memory=2Gi], container-engine: Podman }";
  expect(await read(`command: { program: local, settings: ${settings} }\nmax: 1\nagent: ${agent}`)).toMatchObject({
    command: { settings: { a: 1, b: "1", c: true, d: "no", e: 420, f: [1.5, null], g: "12345678901234567890" } },
    agent: { minFreeDiskBytes: String(2 ** 30), resources: { memory: 2 ** 31 }, containerEngine: "podman" },
  });
});

it.each([
  ["", ":1: expected a map"],
  [BASE.replace(" ", "\u00a0").replace("\n", " # note\n"), ":1: this line has a no-break space"],
  ["max: 3", ":1: there is no `provider`"],
  ["max: 3\nprovider: kubernets", ":2: `provider` must be one of command, kubernetes, gce; did you mean `kubernetes`?"],
  ["provider: command\ncommand: { program: local }", ":1: `max`: expected the most machines"],
  [`${BASE}gce: {}`, ":5: the provider is command"],
  [`${BASE}idle-timout: 5m`, ":5: there is no key `idle-timout` here; did you mean `idle-timeout`?"],
  [`${BASE}idle-timeout: soon`, ':5: `idle-timeout` cannot be "soon": expected a duration'],
  [`${BASE}Max: 4`, ":5: `Max` is already given on line 4"],
  [`${BASE}min: -1`, ':5: `min` cannot be "-1"'],
  [`${BASE}min: 4`, ":5: `min`: expected 0 to max, which is 3"],
  [`${BASE}zones:\n  - a\n  - a`, ":7: `zones.1`: a is given twice"],
  [`${BASE}agent:\n  concurrency: 0`, ":6: `agent.concurrency`: expected a whole number from 1"],
  [`${BASE}agent:\n  label:\n    a: b,c=d`, ":7: `agent.label.a`: a value cannot have"],
  [`${BASE}agent:\n  resource:\n    cpu: lots`, ':7: `cpu` cannot be "lots"'],
  [BASE.replace("local", "../providers/local"), ":3: `command.program`: expected the name of a file"],
  [`${GCE}  cores: 2\n  memory-gb: 700`, ":8: `gce.memory-gb`: an N1 custom type has up to"],
  [`${GCE.replace(/zones.*/, "")}  cores: 2`, ":1: `zones`: "],
])("names the line and the cause: %#", async (text, complaint) => {
  await expect(read(text)).rejects.toThrow(complaint);
});

it("refuses a cloud whose machines could not reach the server", async () => {
  const local = { ...SETTINGS, publicUrl: "http://127.0.0.1:7470" };
  await expect(read(`${GCE}  cores: 2`, local)).rejects.toThrow("`agent.url`: other machines cannot reach the server");
  expect(await read(`${GCE}  cores: 2\nagent: { url: "https://muster.example.com" }`, local)).toHaveProperty("gce");
});

it("changes nothing for a bad file", async () => {
  const { admin } = await newRig(SETTINGS);
  const set = (text: string, description: string) =>
    sendMachineFile(fileOf(text), (machineSpec) =>
      admin.pools.updatePool({ name: "default", description, machineSpec }),
    );
  const { pool } = await set(BASE, "good");
  await expect(set(BASE.replace("local", "absent"), "bad")).rejects.toThrow(/:3: .* has no file "absent"/);
  expect((await admin.pools.getPool({ name: "default" })).pool).toEqual(pool);
});
