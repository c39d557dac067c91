import { readFileSync } from "node:fs";
import { join } from "node:path";
import { create } from "@bufbuild/protobuf";
import { afterAll, beforeAll, beforeEach, describe, expect, it, type TestContext, vi } from "vitest";
import { GceProviderSchema } from "../../../../proto/gen/muster/v1/machine_providers_pb.js";
import { CommandProviderSchema } from "../../../../proto/gen/muster/v1/machine_service_pb.js";
import { openCommand } from "../../../../server/machines/providers/command/command.js";
import { openGce } from "../../../../server/machines/providers/gce/gce.js";
import { openKubernetes } from "../../../../server/machines/providers/kubernetes/kubernetes.js";
import { type Owner, type Provider, ProviderRefusal } from "../../../../server/machines/providers/provider.js";
import { pathWithMuster } from "../../../deploy/support.js";
import { needsProgram, newDatabase } from "../../../support/fixtures.js";
import { Lab, ROOT } from "../../../support/lab.js";
import { isAlive, signalPid } from "../../../support/proc.js";
import { TestServer } from "../../../support/server.js";
import { until } from "../../../support/until.js";
import { FakeCompute, ZONES as GOOGLE_ZONES, PROJECT } from "./gce/fake-compute.js";
import { REAL_PROGRAMS, runGuests } from "./gce/guest.js";
import { exampleSection, ZONES as NODE_ZONES, sharedCluster } from "./kubernetes/test-cluster.js";
import { AWKWARD_TEXT, idsIn, newCall, newOrder, newOwner, sighted } from "./support.js";

interface Subject {
  zones: string[];
  open(owner: Owner): Promise<Provider>;
  /** Stops a machine from outside. Without it, the end of its agent does that. */
  preempt?(id: string): Promise<void>;
}

const lab = new Lab();
const clusterFor = sharedCluster(lab);
let server: TestServer;

const SUBJECTS: Record<string, (context: TestContext) => Promise<Subject>> = {
  async command() {
    vi.stubEnv("PATH", pathWithMuster(lab));
    const section = create(CommandProviderSchema, { program: "local", settings: { dir: lab.path("machines") } });
    return { zones: ["a", "b"], open: (owner) => openCommand(section, owner, join(ROOT, "examples/providers")) };
  },
  async kubernetes(context) {
    vi.stubEnv("KUBECONFIG", (await clusterFor(context)).kubeconfig);
    return { zones: NODE_ZONES, open: (owner) => openKubernetes(exampleSection(), owner) };
  },
  async gce(context) {
    for (const name of REAL_PROGRAMS) needsProgram(context, name);
    const compute = await FakeCompute.start(lab);
    runGuests(lab, compute);
    for (const [name, value] of Object.entries(compute.env)) vi.stubEnv(name, value);
    const section = create(GceProviderSchema, { project: PROJECT, image: "muster", cores: 2 });
    return { zones: GOOGLE_ZONES, open: (owner) => openGce(section, owner), preempt: (id) => compute.stop(id) };
  },
};

beforeAll(async () => {
  server = await TestServer.create(lab, { databaseUrl: await newDatabase(lab, "migrated") });
});
afterAll(() => lab.close());

async function agentOrder(zone: string) {
  const order = newOrder(zone, { token: (await server.poolToken()).secret });
  const env = { MUSTER_URL: server.url, MUSTER_NAME: order.id, MUSTER_LABEL: `text=${AWKWARD_TEXT}` };
  return { ...order, env };
}

/** Runs a job on the machine, and tells which agent ran it. */
async function visit({ id }: { id: string }) {
  const job = await server.submit("true", { require: { name: id } });
  await server.reaches(job, "succeeded");
  const { agents } = await server.client.fleet.listAgents({});
  const pids = lab.pidsIn(lab.dir, /muster(\.js)? agent/);
  const isIts = (pid: number) => readFileSync(`/proc/${pid}/environ`, "utf8").includes(`MUSTER_NAME=${id}\0`);
  return { agents: agents.filter(({ name }) => name === id), pids: pids.filter(isIts) };
}

describe.for(Object.keys(SUBJECTS))("the provider %s", (name) => {
  let subject: Subject;
  beforeEach(async (context) => {
    context.skip(process.platform !== "linux", "needs /proc");
    subject = await SUBJECTS[name](context);
  });

  it("makes each machine once, runs an agent on it as ordered, and deletes it", async () => {
    const provider = await subject.open(newOwner());
    expect(await idsIn(provider)).toEqual([]);
    const orders = await Promise.all(subject.zones.map(agentOrder));
    for (const order of orders) {
      const call = newCall();
      await provider.create(order, call);
      await provider.create(order, call);
      await provider.create({ ...order, token: "another" }, newCall());
    }
    expect(await idsIn(provider)).toEqual(orders.map(({ id }) => id).sort());

    for (const [index, order] of orders.entries()) {
      await sighted(provider, order, { zone: order.zone, state: "running" });
      const { agents, pids } = await visit(order);
      expect(agents).toMatchObject([{ labels: { text: AWKWARD_TEXT } }]);
      expect(pids).toHaveLength(1);
      const call = newCall();
      await provider.delete(order, call);
      await until("it is not listed", async () => !(await idsIn(provider)).includes(order.id));
      expect(isAlive(pids[0])).toBe(false);
      await provider.delete(order, call);
      await provider.delete(order, newCall());
      expect(await idsIn(provider)).toHaveLength(orders.length - index - 1);
    }
  });

  it("neither lists nor touches the machines of another pool or installation", async () => {
    const owner = newOwner(`a.${"b".repeat(60)}_`);
    const provider = await subject.open(owner);
    const order = await agentOrder(subject.zones[0]);
    await provider.create(order, newCall());
    const { pids } = await visit(order);

    const alike = [`a-${"b".repeat(60)}_`, `a.${"b".repeat(60)}-`].map((pool) => ({ ...owner, pool }));
    for (const other of [...alike, newOwner(owner.pool)]) {
      const stranger = await subject.open(other);
      expect(await idsIn(stranger)).toEqual([]);
      await stranger.delete(order, newCall());
      if (stranger.reboot) await expect(stranger.reboot(order, newCall())).rejects.toThrow();
    }
    expect(await provider.list(newCall())).toMatchObject([{ id: order.id }]);
    expect((await visit(order)).pids).toEqual(pids);
    await provider.delete(order, newCall());
  });

  it("lists a machine that has stopped as such, and starts and reboots it if it offers to", async () => {
    const provider = await subject.open(newOwner());
    const order = await agentOrder(subject.zones[0]);
    await provider.create(order, newCall());
    let before = await visit(order);
    await (subject.preempt?.(order.id) ?? signalPid(before.pids[0], "SIGTERM"));
    await sighted(provider, order, { state: "stopped" });

    for (const action of (["start", "reboot"] as const).filter((offered) => provider[offered])) {
      await provider[action](order, newCall());
      await sighted(provider, order, { state: "running" });
      const after = await visit(order);
      expect(after.agents.map(({ id }) => id)).toEqual([before.agents[0].id]);
      expect([after.pids.length, isAlive(before.pids[0])]).toEqual([1, false]);
      before = after;
    }
    await provider.delete(order, newCall());
    await until("it is not listed", async () => (await idsIn(provider)).length === 0);
  });

  it("gives up when its call is aborted, and does not call that a refusal", async () => {
    const provider = await subject.open(newOwner());
    const call = { ...newCall(), signal: AbortSignal.abort() };
    const order = await agentOrder(subject.zones[0]);
    for (const work of [
      () => provider.list(call),
      () => provider.create(order, call),
      () => provider.delete(order, call),
    ])
      await expect(work()).rejects.toSatisfy((error) => !(error instanceof ProviderRefusal));
  });
});
