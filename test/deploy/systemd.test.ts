import { statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { create } from "@bufbuild/protobuf";
import { expect, it } from "vitest";
import { readKernelFile } from "../../agent/system/cgroup-trees.js";
import { connect } from "../../client/index.js";
import { parseDuration } from "../../model/units.js";
import { GceProviderSchema } from "../../proto/gen/muster/v1/machine_providers_pb.js";
import { buildStartupScript } from "../../server/features/machines/providers/gce/startup-script.js";
import { makeTree } from "../support/files.js";
import { readFirstAdminToken } from "../support/first-admin-token.js";
import { needsProgram, newLab, newServer } from "../support/fixtures.js";
import type { Lab } from "../support/lab.js";
import { signalPid } from "../support/proc.js";
import { gate } from "../support/server.js";
import { DEPLOY, deployFile, mapValues, parseAssignments, pathWithMuster } from "./support.js";

/** Does what systemd would with a unit, under the lab's folder. `edits` are the operator's, to the environment file. */
function startUnit(lab: Lab, part: "server" | "agent", edits: Record<string, string>) {
  const lines = parseAssignments(deployFile(`systemd/muster-${part}.service`));
  const unit = Object.fromEntries(lines);
  const own = parseAssignments(lines.flatMap(([key, value]) => (key === "Environment" ? value : [])).join("\n"));
  const file = parseAssignments(deployFile(unit.EnvironmentFile.replace("/etc/muster", "systemd")));
  const given = mapValues(Object.fromEntries([...own, ...file]), (value) => value.replace(/^\//, `${lab.dir}/`));
  // The cgroup that the tests run in is not the agent's to divide.
  const env = { ...given, ...edits, MUSTER_DELEGATED_CGROUP: undefined, PATH: pathWithMuster(lab) };
  const { KillMode = "control-group", KillSignal = "SIGTERM", RestartKillSignal = KillSignal } = unit;
  const start = () => lab.spawn(unit.ExecStart.split(" "), { env });
  const signalGroup = (name: string) => {
    for (const pid of lab.pidsIn(given.MUSTER_DATA_DIR)) signalPid(pid, name as NodeJS.Signals);
  };
  const service = {
    unit,
    given,
    main: start(),
    async stop(signal = KillSignal) {
      if (KillMode === "control-group") signalGroup(signal);
      else service.main.signal(signal as NodeJS.Signals);
      const { code } = await service.main.finished;
      if (KillMode !== "process") signalGroup("SIGKILL");
      return code;
    },
    async restart() {
      const code = await service.stop(RestartKillSignal);
      service.main = start();
      return code;
    },
  };
  return service;
}

it.for(["server", "agent"])("has a unit for the %s in which systemd-analyze finds nothing", async (part, context) => {
  const unit = join(DEPLOY, `systemd/muster-${part}.service`);
  const verify = newLab().spawn([needsProgram(context, "systemd-analyze"), "verify", "--recursive-errors=no", unit]);
  expect(await verify.finished).toMatchObject({ code: 0, stdout: "", stderr: "" });
});

it("keeps a job through a restart of the agent's unit, and lets it finish at a stop", async () => {
  const { lab, server } = await newServer();
  const { secret } = await server.poolToken();
  const agent = startUnit(lab, "agent", { MUSTER_URL: server.url, MUSTER_AGENT_TOKEN: secret });
  const id = await server.submit(`echo before; ${gate("go")}; echo after`);
  await server.printed(id, /before/);

  expect(await agent.restart()).toBe(0);
  await agent.main.says(/registered in pool/);
  const stopped = agent.stop();
  await agent.main.says(/draining 1 job/);
  writeFileSync(lab.path("go"), "");
  expect(await stopped).toBe(0);
  expect(await server.job(id)).toMatchObject({ is: "succeeded", attempt: 1 });
  expect((await server.output(id)).stdout).toBe("before\nafter\n");

  const stopTimeout = parseDuration(agent.unit.TimeoutStopSec.replace("min", "m"));
  expect(stopTimeout).toBeGreaterThan(parseDuration(agent.given.MUSTER_DRAIN_TIMEOUT));
});

it("turns off the limits when the agent's unit stops, and only in a cgroup that the agent has divided", async () => {
  const lab = newLab();
  const { ExecStopPost } = Object.fromEntries(parseAssignments(deployFile("systemd/muster-agent.service")));
  expect(buildStartupScript(create(GceProviderSchema), { env: {}, token: "" })).toContain(ExecStopPost.split("'")[1]);
  const stopIn = async (subgroup: string) => {
    const root = makeTree(lab, { own: "0::/unit/.control\n", "unit/.control/": "", [`unit/${subgroup}/`]: "" });
    const script = ExecStopPost.split("'")[1].replace("$$", "$").replace("/sys/fs/cgroup", root);
    await lab.spawn(["sh", "-c", script.replace("/proc/self/cgroup", `${root}/own`)]).finished;
    return readKernelFile(root, "unit/cgroup.subtree_control");
  };
  expect([await stopIn("agent"), await stopIn("other")]).toEqual(["-cpu -memory", ""]);
});

it("leaves an agent down whose environment file has not been filled in", async () => {
  const agent = startUnit(newLab(), "agent", { MUSTER_URL: "http://127.0.0.1:1" });
  expect(await agent.main.finished).toMatchObject({
    code: Number(agent.unit.RestartPreventExitStatus),
    stderr: expect.stringContaining("needs --token"),
  });
});

it("serves TLS from the server's unit, keeps the admin token out of the journal, and keeps its data through a restart", async () => {
  const lab = newLab();
  const address = `127.0.0.1:${await lab.port()}`;
  const server = startUnit(lab, "server", { MUSTER_LISTEN: address });
  const token = await readFirstAdminToken(server.main);
  await server.main.says(/listening on/);
  expect(server.main.stdout + server.main.stderr).not.toContain("mst_user_");
  expect(statSync(join(server.given.MUSTER_DATA_DIR, "first-admin.token")).mode & 0o777).toBe(0o600);
  expect(await server.restart()).toBe(0);
  await server.main.says(/listening on/);
  const client = connect({ url: `https://${address}`, token });
  lab.onClose(() => client.close());
  expect((await client.tokens.whoAmI({})).caller.case).toBe("user");
});
