import { Readable } from "node:stream";
import { expect, it } from "vitest";
import { LIMITS } from "../../../../model/limits.js";
import { scanOutputs } from "../../../../server/features/terraform/state/scan-outputs.js";
import { AS_ENGINE, newCloudRig, WORKSPACE } from "../../../support/cloud-rig.js";
import { saveState } from "../../../support/terraform-rig.js";

const OUTPUTS = `{
  "big": {"value": 9007199254740993, "type": "number"},
  "hosts": {"type": ["list", "string"], "value": [ "é\\"]", "b" ]},
  "password": {"value": "p4ssw0rd", "type": "string", "sensitive": true},
  "url": {"value": "db://app:hunter2\\u0026more@db", "type": "string"},
  "earlier": {"value": "was-the-secret", "type": "string"}
}`;
const STATE = Buffer.from(`{"version": 4, "serial": 1, "lineage": "one", "outputs": ${OUTPUTS}, "resources": []}`);

const scanInParts = (text: Buffer, size: number) =>
  scanOutputs(
    Readable.from(
      Array.from({ length: Math.ceil(text.length / size) }, (_, at) => text.subarray(at * size, (at + 1) * size)),
    ),
  );

it("cuts outputs out of a state byte for byte, wherever its parts end", async () => {
  for (const size of [1, 2, 7, 64, 4096]) {
    const outputs = await scanInParts(STATE, size);
    expect(
      outputs.slice(0, 3).map(({ name, sensitive, type, value }) => `${name} ${sensitive} ${type} ${value}`),
    ).toEqual([
      'big false "number" 9007199254740993',
      'hosts false ["list", "string"] [ "é\\"]", "b" ]',
      'password true "string" "p4ssw0rd"',
    ]);
  }
  expect(await scanInParts(Buffer.from('{"resources": [{"outputs": {"a": {"value": 1}}}]}'), 9)).toEqual([]);
  expect(await scanInParts(Buffer.from('{"serial": 1, "encrypted_data": "abc"}'), 9)).toBe("encrypted");
  const huge = Buffer.from(`{"outputs": {"a": {"value": "${"x".repeat(LIMITS.outputBytes + (1 << 20))}"}}}`);
  await expect(scanInParts(huge, 1 << 19)).rejects.toThrow(/larger than the limit/);
});

it("shows a viewer the outputs that hold no secret, and the rest only to whoever may read the state", async () => {
  const { rig, admin, call, submitPlan, start } = await newCloudRig();
  const setSecret = (value: string) => admin.secrets.setSecret({ name: "DB", value: Buffer.from(value) });
  await setSecret("was-the-secret");
  const settings = { secrets: [{ variable: "DB_PASSWORD", name: "DB" }], shareStateWith: ["reader"] };
  await admin.terraform.updateWorkspace({ name: "w", settings });
  await expect(admin.terraform.getOutputs({ workspace: "w" })).rejects.toThrow("holds no state");
  await saveState(admin, STATE);
  await setSecret("hunter2&more");
  const { secret: viewer } = await rig.userToken("viewer");

  const valuesFor = async (client) =>
    (await client.terraform.getOutputs({ workspace: "w" })).outputs.map(
      ({ sensitive, valueJson }) => valueJson || sensitive,
    );
  expect(await valuesFor(rig.clientFor(viewer))).toEqual(["9007199254740993", '[ "é\\"]", "b" ]', true, true, true]);
  expect((await valuesFor(admin))[2]).toBe('"p4ssw0rd"');

  const get = (path: string, token?: string, headers = {}) => call("GET", path, undefined, { token, headers });
  const names = (resources) => resources.map(({ attributes }) => attributes.name);
  const list = await get(`${WORKSPACE}/current-state-version-outputs`, viewer);
  expect([names(list.data), list.text]).toEqual([
    ["big", "hosts"],
    expect.stringContaining('"value":9007199254740993'),
  ]);
  const forEngine = await get(`${WORKSPACE}/current-state-version-outputs`, viewer, AS_ENGINE);
  expect(forEngine.data).toMatchObject([{ attributes: { name: "hosts", "detailed-type": ["list", "string"] } }]);
  expect(names((await get(`${WORKSPACE}?include=outputs`, viewer)).included)).toEqual(["big", "hosts"]);

  for (const name of ["reader", "stranger"]) await admin.terraform.createWorkspace({ name });
  const jobTokenOf = (workspace: string) => submitPlan(admin, { workspace }).then(async () => (await start()).token);
  const [reader, stranger] = [await jobTokenOf("reader"), await jobTokenOf("stranger")];
  const { data, included } = await get("organizations/default/workspaces/w?include=outputs", reader);
  expect(data.relationships.outputs.data[2]).toEqual({ type: "workspace-outputs", id: included[2].id });
  expect(included[2].attributes).toEqual({ name: "password", sensitive: true, value: null, "output-type": "string" });
  const one = `state-version-outputs/${included[2].id}`;
  expect((await get(one, reader)).attributes.value).toBe("p4ssw0rd");
  expect([(await get(one, viewer)).status, (await get(one, stranger)).status]).toEqual([404, 403]);

  await admin.pools.createPool({ name: "next" });
  await admin.terraform.updateWorkspace({ name: "w", settings: { pool: "next" } });
  expect((await valuesFor(rig.clientFor(viewer))).slice(2)).toEqual([true, true, true]);
});
