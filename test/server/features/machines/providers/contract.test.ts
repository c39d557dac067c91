import { chmodSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { create } from "@bufbuild/protobuf";
import type { V1Pod } from "@kubernetes/client-node";
import { afterAll, beforeAll, beforeEach, describe, expect, it, type TestContext, vi } from "vitest";
import { parse, stringify } from "yaml";
import { GceProviderSchema } from "../../../../../proto/gen/muster/v1/machine_providers_pb.js";
import { CommandProviderSchema } from "../../../../../proto/gen/muster/v1/machine_service_pb.js";
import { openCommand } from "../../../../../server/features/machines/providers/command/command.js";
import {
  type MachineOwner,
  type Provider,
  ProviderRefusal,
} from "../../../../../server/features/machines/providers/common/provider.js";
import { openGce } from "../../../../../server/features/machines/providers/gce/gce.js";
import { openKubernetes } from "../../../../../server/features/machines/providers/kubernetes/kubernetes.js";
import { deployFile, pathWithMuster } from "../../../../deploy/support.js";
import { needsProgram, newDatabase } from "../../../../support/fixtures.js";
import { Lab, ROOT } from "../../../../support/lab.js";
import { isAlive, signalPid } from "../../../../support/proc.js";
import { gate, TestServer } from "../../../../support/server.js";
import { until } from "../../../../support/until.js";
import { FakeCompute, ZONES as GOOGLE_ZONES, PROJECT } from "./gce/fake-compute.js";
import { REAL_PROGRAMS, runGuests } from "./gce/guest.js";
import { exampleSection, ZONES as NODE_ZONES, sharedCluster } from "./kubernetes/test-cluster.js";
import { AWKWARD_TEXT, idsIn, newCall, newOrder, newOwner, sighted } from "./support.js";

interface Subject {
  zones: string[];
  open(owner: MachineOwner): Promise<Provider>;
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
  const pids = lab.pidsIn(lab.dir, /muster(\.c?js)? agent/);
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

describe("a pool, through the built server and a user's file,", () => {
  /** Takes a pool from no machines to two in different zones, and back. */
  async function growAndShrink(env: Record<string, string>, spec: { zones: string[] }, whileBusy: () => Promise<void>) {
    // The scaler counts its waits in heartbeats.
    const own = await TestServer.create(lab, {
      databaseUrl: await newDatabase(lab, "migrated"),
      env,
      heartbeatMs: 500,
    });
    const [file, ran, go] = ["pool", "ran", "go"].map((name) => lab.name(name));
    const rules = { max: 2, "idle-timeout": "1s", agent: { url: own.url, concurrency: 1 } };
    writeFileSync(lab.path(file), stringify({ ...spec, ...rules }));
    expect(await own.cli(["pool", "set", "default", "--machines", file]).finished).toMatchObject({ code: 0 });
    // The jobs may run as another user.
    writeFileSync(lab.path(ran), "");
    chmodSync(lab.path(ran), 0o666);

    const names = ["1", "2", "3", "4", "5", "6"];
    const jobs = await Promise.all(names.map((name) => own.submit(`echo ${name} >>"$LAB/${ran}"; ${gate(go)}`)));
    const machines = async () => (await own.client.machines.listMachines({})).machines;
    const started = () => readFileSync(lab.path(ran), "utf8").split("\n").filter(Boolean).sort();
    await until("two jobs run", () => started().length === 2);
    expect((await machines()).map(({ zone }) => zone).sort()).toEqual(spec.zones);
    await whileBusy();

    writeFileSync(lab.path(go), "");
    for (const job of jobs) await own.reaches(job, "succeeded");
    expect(started()).toEqual(names);
    await until("the pool has no machines", async () => (await machines()).length === 0);
    await own.proc.stop();
  }

  it("goes from no Pods to its jobs done, and back", async (context) => {
    const { api, kubeconfig } = await clusterFor(context);
    const listed = async (kind: string) => {
      const { items } = await api<{ items: V1Pod[] }>("GET", kind);
      return items.filter(({ metadata }) => metadata.name.startsWith("machine-"));
    };
    const spec = { ...parse(deployFile("kubernetes/pool.yaml")), zones: NODE_ZONES };
    await growAndShrink({ KUBECONFIG: kubeconfig }, spec, async () => {
      expect((await listed("pods")).map(({ spec }) => spec.nodeName).sort()).toEqual(NODE_ZONES);
      expect(await listed("secrets")).toHaveLength(2);
    });
    await until("nothing is left", async () => (await listed("pods")).length + (await listed("secrets")).length === 0);
  });

  it("goes from no instances to its jobs done, and back", async (context) => {
    for (const name of REAL_PROGRAMS) needsProgram(context, name);
    const compute = await FakeCompute.start(lab);
    runGuests(lab, compute);
    const [, example] = /```yaml\n(provider: gce\n.*?)```/s.exec(
      readFileSync(join(ROOT, "docs/reference/providers.md"), "utf8"),
    );
    const spec = parse(example);
    Object.assign(spec.gce, { cores: 2, "memory-gb": 4 });
    await growAndShrink(compute.env, spec, async () => {
      const types = [...compute.instances.values()].map(({ machineType }) => machineType);
      expect(types.sort()).toEqual(GOOGLE_ZONES.map((zone) => `zones/${zone}/machineTypes/custom-2-4096`));
    });
    expect(compute.instances.size).toBe(0);
  });
});
