import { create } from "@bufbuild/protobuf";
import { expect, it } from "vitest";
import type { PrepareRequest } from "../../../agent/executors/common/executor.js";
import type { IsolationOptions } from "../../../agent/executors/host/setup.js";
import { chooseExecutorName, ExecutorRegistry, readExecutorName } from "../../../agent/executors/registry.js";
import { Confinement } from "../../../proto/gen/muster/v1/agent_service_pb.js";
import { JobSpecSchema } from "../../../proto/gen/muster/v1/job_pb.js";

const ATTEMPT = { jobId: "job_a", number: 1, agentId: "agent_a" };
const SPEC = create(JobSpecSchema, { image: "tools:1" });

function createRegistry() {
  return new ExecutorRegistry({ isolation: { noIsolation: true } as IsolationOptions, executorSettings: {} }, {});
}

it.for([
  { what: "that is turned off", name: chooseExecutorName(SPEC), refusal: /start it with --container-engine/ },
  { what: "that only a later version has", name: "future", refusal: /has no executor named future/ },
])("runs, reaches and declares dead nothing under an executor $what", async ({ name, refusal }) => {
  const registry = createRegistry();
  const executor = registry.get(name);
  // Whether it has limits depends on the machine.
  expect(registry.features.filter((feature) => feature !== "limits")).toEqual(["host-access", "no-isolation"]);
  expect(executor.findRefusal(SPEC, Confinement.NONE)).toMatch(refusal);
  await expect(executor.prepare({ spec: SPEC } as PrepareRequest)).rejects.toThrow(refusal);
  await expect(executor.createPortLocator(ATTEMPT).locate(80)).rejects.toThrow(refusal);
  expect(await registry.remove(name, ATTEMPT)).toBe(false);
});

it("refuses a job that must be isolated on an agent that does not isolate", async () => {
  const spec = create(JobSpecSchema);
  const host = createRegistry().get(chooseExecutorName(spec));
  expect(host.findRefusal(spec, Confinement.NONE)).toBeUndefined();
  expect(host.findRefusal(spec, Confinement.ISOLATED)).toMatch(/^cannot isolate it as it must be/);
  await expect(host.prepare({ spec, confinement: Confinement.STRICT } as PrepareRequest)).rejects.toThrow(/isolate/);
});

it("reads the executor from the journals of this version and of 0.1.0", () => {
  const reach = { ports: [80], probe: "" };
  expect(readExecutorName({ executor: "container" })).toBe("container");
  expect(readExecutorName({ reach: { ...reach, inContainer: true } })).toBe(chooseExecutorName(SPEC));
  expect(readExecutorName({ reach: { ...reach, inContainer: false } })).toBeUndefined();
});
