import { totalmem } from "node:os";
import { describe, expect, it } from "vitest";
import { OrderKind, StopCause } from "../../proto/gen/muster/v1/agent_service_pb.js";
import { note, noted, notes, openGate } from "../support/evidence.js";
import { FakeServer } from "../support/fake-server.js";
import { needsProgram, newLab } from "../support/fixtures.js";
import { newInProcessServer } from "../support/in-process-server.js";
import { gate, shellJob } from "../support/server.js";

const DEVICES = `[\${CUDA_VISIBLE_DEVICES-unset}]`;

describe("what an agent offers", () => {
  it("is detected within its cpuset, and flags and variables add to it and override it", async (context) => {
    const wrapper = [needsProgram(context, "taskset"), "--cpu-list", "0"];
    const { server } = await newInProcessServer();
    const flags = ["--label=Zone=eu", "--label=disks=a,b", "--label=arch=other"];
    const plain = await (await server.agent({ wrapper, flags })).info();
    expect(plain.labels).toEqual({ os: process.platform, arch: "other", name: plain.name, zone: "eu", disks: "a,b" });
    expect(plain.resources.cpu).toBeLessThanOrEqual(1);
    expect(plain.resources.memory).toBeGreaterThan(2 ** 26);
    expect(plain.resources.memory).toBeLessThanOrEqual(totalmem());

    const env = { MUSTER_LABEL: "a=1, b=2", MUSTER_RESOURCE: "cpu=0.5,memory=1Gi,licence=3" };
    const given = await (await server.agent({ spawn: { env } })).info();
    expect(given.labels).toMatchObject({ arch: process.arch, a: "1", b: "2" });
    expect(given.resources).toEqual({ cpu: 0.5, memory: 2 ** 30, licence: 3 });
  });

  it.for([
    ["--label=zone", /'zone' is invalid. Expected NAME=VALUE/],
    ["--resource=gpu=1.5", /must be a whole number/],
    ["--resource=gpu=3", /gpu=3 is more than the 2 devices in CUDA_VISIBLE_DEVICES/],
  ] as const)("cannot be %s", async ([flag, message]) => {
    const env = { MUSTER_AGENT_TOKEN: "unused", CUDA_VISIBLE_DEVICES: "4,5,-1,6" };
    const lab = newLab();
    const url = `--url=http://127.0.0.1:${await lab.port()}`;
    const { code, stderr } = await lab.muster(["agent", url, "--data-dir=agent", flag], { env }).finished;
    expect(code).toBeGreaterThan(0);
    expect(stderr.trim().split("\n")).toEqual([expect.stringMatching(message)]);
  });
});

it("gives attempts distinct gpus of those that the agent can see, across its restart", async () => {
  const { lab, server } = await newInProcessServer();
  const spawn = { env: { CUDA_VISIBLE_DEVICES: "GPU-a,GPU-b,GPU-c" } };
  const agent = await server.agent({ concurrency: 4, flags: ["--resource=gpu=3"], spawn });
  const take = async (gpu: number, until: string) => {
    const extras = { resources: { gpu }, env: { CUDA_VISIBLE_DEVICES: "7", CUDA_DEVICE_ORDER: "FASTEST_FIRST" } };
    const id = await server.submit(`echo "$CUDA_DEVICE_ORDER${DEVICES}"; ${gate(until)}`, extras);
    return { id, devices: (await server.printed(id, /PCI_BUS_ID\[(.*)\]/))[1] };
  };
  const [first, second, none] = [await take(1, "first"), await take(1, "end"), await take(0, "end")];
  expect([first.devices, second.devices, none.devices]).toEqual(["GPU-a", "GPU-b", ""]);

  await agent.proc.stop("SIGKILL");
  openGate(lab, "first");
  await agent.start();
  expect((await take(2, "end")).devices).toBe("GPU-a,GPU-c");

  openGate(lab, "end");
  const whole = await server.submit(`echo "${DEVICES}"`, { exclusive: true });
  expect((await server.printed(whole, /\[(.*)\]/))[1]).toBe("GPU-a,GPU-b,GPU-c");
});

it("holds a launch back while an attempt that the server has given up on has its resources", async () => {
  const lab = newLab();
  const server = await FakeServer.create(lab);
  const agent = await server.agent(5, ["--resource=licence=2"]);
  const resources = { licence: 2 };
  const life = `${note("trace", `old starts with ${DEVICES}`)}; ${gate("go")}; ${note("trace", "old ends")}`;
  server.allocate("job_old", `trap '' TERM; ${life}`, { resources });
  await noted(lab, "trace");
  server.order("job_old", OrderKind.STOP);
  server.allocate("job_new", note("trace", "new starts"), { resources });
  server.allocate("job_canceled", note("trace", "canceled starts"), { resources });
  server.allocate("job_huge", note("trace", "huge starts"), { resources: { licence: 3 } });
  server.allocate("job_plain", "true");
  await agent.proc.says(/waiting for licence=2/);
  expect((await server.outcome("job_plain"))?.result.case).toBe("exit");
  expect((await server.outcome("job_huge"))?.result.value).toMatchObject({
    code: 125,
    message: expect.stringMatching(/it needs licence=3, and the agent now has .*licence=2/),
  });

  server.order("job_canceled", OrderKind.STOP);
  expect(await server.outcome("job_canceled")).toMatchObject({
    result: { case: "neverLaunched" },
    stopCause: StopCause.CANCEL,
  });
  await server.repeatOrders();
  expect(server.held).toEqual(["job_old", "job_new"]);
  openGate(lab, "go");
  await server.outcome("job_new");
  expect(notes(lab, "trace")).toEqual(["old starts with [unset]", "old ends", "new starts"]);
});

it("gives a member its index, and its item as data", async () => {
  const { lab, server } = await newInProcessServer();
  await server.agent();
  const script = note("seen", `$MUSTER_JOB_INDEX/$MUSTER_JOB_COUNT|\${MUSTER_JOB_ITEM-unset}|$1|$2`);
  const kind = { case: "command" as const, value: { argv: ["sh", "-c", script, "sh", "{}", "x{}"] } };
  const item = `$(touch "$LAB/injected"); $& 'a b'`;
  const batches = [{ items: [item, ""], placeholder: "{}" }, undefined];
  const jobs = await server.client.submitAll(batches.map((batch) => ({ ...shellJob(lab, ""), kind, batch })));
  for (const { id } of jobs) expect((await server.ended(id)).is).toBe("succeeded");
  expect(notes(lab, "seen").sort()).toEqual(["0/1|unset|{}|x{}", `0/2|${item}|${item}|x${item}`, "1/2|||x"]);
});
