import { create } from "@bufbuild/protobuf";
import { expect, it } from "vitest";
import { MachineSpecSchema } from "../../../../proto/gen/muster/v1/machine_service_pb.js";
import { buildAgentEnvironment, findAgentProblem } from "../../../../server/features/machines/agent-settings.js";
import { buildAgentProfile } from "../../../../server/features/machines/decision/agent-profile.js";

const withAgent = (agent) => create(MachineSpecSchema, { provider: { case: "command", value: {} }, agent });

it("offers a template's mounts, and expects them of a machine that does not exist yet", () => {
  const spec = withAgent({ containerEngine: "podman", mount: ["data=/srv/data:ro", "out=/out"] });
  expect(findAgentProblem(spec.agent)).toBeUndefined();
  expect(buildAgentEnvironment(spec, { id: "m", zone: "" }).MUSTER_MOUNT).toBe("data=/srv/data:ro,out=/out");
  expect(buildAgentProfile("p", spec, null).features).toEqual(expect.arrayContaining(["mount-data", "mount-out"]));
});

it.each([
  [{ mount: ["data=/a"] }, "needs a `container-engine`"],
  [{ containerEngine: "podman", mount: ["/a"] }, "expected NAME=PATH"],
  [{ containerEngine: "podman", mount: ["a=/a,b=/b"] }, "no commas"],
  [{ containerEngine: "podman", mount: ["a=/a", "A=/b"] }, "already a mount named a"],
])("refuses the mounts of %j", (agent, cause) => {
  expect(findAgentProblem(withAgent(agent).agent)).toEqual({
    field: ["agent", "mount"],
    message: expect.stringContaining(cause),
  });
});
