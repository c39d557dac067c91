import { randomUUID } from "node:crypto";
import { Engine, type Muster } from "../../client/index.js";
import { digestOf, makeTree } from "./files.js";
import { newRig } from "./protocol.js";

export function stateFile(serial: number, more = {}) {
  const resources = [{ mode: "managed", instances: Array(serial).fill({ password: "hunter2-in-state" }) }];
  return Buffer.from(JSON.stringify({ version: 4, serial, lineage: "one", resources, ...more }));
}

export async function write({ terraform }: Muster, content: Buffer, partBytes = 512 * 1024) {
  const name = randomUUID();
  for (let number = 0; number === 0 || number * partBytes < content.length; number++) {
    await terraform.writePart({ name, number, data: content.subarray(number * partBytes, (number + 1) * partBytes) });
  }
  return { name, digest: digestOf(content) };
}

export async function saveState(client: Muster, content: Buffer, more = {}) {
  return (await client.terraform.saveState({ workspace: "w", file: await write(client, content), ...more })).state;
}

export async function contentOf(stream: AsyncIterable<{ data: Uint8Array }>) {
  const parts: Uint8Array[] = [];
  for await (const { data } of stream) parts.push(data);
  return Buffer.concat(parts).toString();
}

/** A rig with a workspace `w`, and an agent that plans and applies by doing only what the test tells it to. */
export async function newTerraformRig(settings = {}) {
  const rig = await newRig();
  const { admin } = rig;
  await admin.terraform.createWorkspace({ name: "w", settings });
  const agent = await rig.agent({ concurrency: 4, labels: { os: "linux", arch: "x64" } });
  const folder = makeTree(rig.lab, { "main.tf": "" });
  const start = async () => {
    const { allocation, grant } = await agent.take();
    return {
      id: allocation.jobId,
      allocation,
      spec: grant.spec,
      token: grant.jobToken,
      job: rig.clientFor(grant.jobToken),
    };
  };
  const submitPlan = async (client = admin, terraform = {}, spec = {}) => {
    const [inputs] = await client.uploadInputs([{ paths: [folder] }]);
    return rig.submit(
      { kind: { case: "terraform", value: { workspace: "w", ...terraform } }, inputs, ...spec },
      client,
    );
  };
  const submitApply = (planId: string, client = admin, spec = {}) =>
    rig.submit({ kind: { case: "terraform", value: { planId } }, ...spec }, client);
  return {
    ...{ rig, admin, agent, start, submitPlan, submitApply },
    /** Returns the ID of a plan that is ready. */
    async plan(client = admin, terraform = {}, found = {}) {
      await submitPlan(client, terraform);
      const { id, allocation, job } = await start();
      const summary = { add: 1, hasChanges: true, engine: Engine.TOFU, engineVersion: "1.11.0", ...found };
      const [json, bundle] = [
        await write(job, Buffer.from("{hunter2-in-plan}")),
        await write(job, Buffer.from("bundle"), 4),
      ];
      await job.terraform.savePlan({ summary, json, bundle });
      await agent.finish(allocation, 0);
      return id;
    },
    workspace: async () => (await admin.terraform.getWorkspace({ name: "w" })).workspace,
    planOf: async (id: string) => (await admin.terraform.getPlan({ id })).plan,
    current: () => contentOf(admin.terraform.readState({ workspace: "w" })),
  };
}
