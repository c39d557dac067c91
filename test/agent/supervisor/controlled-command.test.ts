import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { expect, it } from "vitest";
import { locateJournal } from "../../../agent/supervisor/common/journal.js";
import type { CommandControl, Step } from "../../../agent/supervisor/common/protocol.js";
import { needs, newLab } from "../../support/fixtures.js";
import { TestSupervisor } from "../../support/supervisor.js";
import { until } from "../../support/until.js";

const KEY = "job_a.1";
const sh = (script: string) => ["/bin/sh", "-c", script];
const waitForFile = (file: string) => `until [ -e ${file} ]; do sleep 0.02; done`;

/** A real supervisor, whose container engine is played by lines of shell. */
async function setUp() {
  const lab = newLab();
  const supervisor = await TestSupervisor.create(lab, lab.dir);
  const marker = `MUSTER_JOB_ID=${lab.dir}`;
  const buildStep = (client: string, commands: Partial<CommandControl> = {}): Step => {
    const [stop, kill, remove, state] = [sh(":"), sh(":"), sh(":"), sh(`echo '{"hasStarted": true}'`)];
    const names = { instance: "container", manager: "the engine" };
    const outOfMemoryFile = lab.path("oom");
    const control = { names, stop, kill, remove, state, outOfMemoryFile, startsCommandDirectly: false, ...commands };
    return { argv: sh(client), cwd: lab.dir, env: { PATH: "/usr/bin:/bin" }, control };
  };
  function launch(step: Step, after?: Step) {
    const recorded = { jobId: "job_a", number: 1, agentId: "agent_a", place: "here" };
    writeFileSync(lab.path(locateJournal(KEY)), JSON.stringify({ recorded }));
    const hooks = after && [{ after: { ...after, name: "its after hook", limitMs: 600_000, forcedLimitMs: 0 } }];
    const rest = { scratch: [], preamble: "", stopSignal: "SIGTERM", graceMs: 600_000, logLimit: 1024 };
    supervisor.send({ type: "launch", key: KEY, steps: [step], hooks, marker: [marker], ...rest });
  }
  const appears = (file: string) => until(`${file} appears`, () => existsSync(lab.path(file)));
  return { lab, supervisor, marker, buildStep, launch, appears };
}

it("kills a container at the end of its lease, though its client has died and its engine hangs", async (context) => {
  needs(context, process.platform === "linux", "Linux");
  const { lab, supervisor, marker, buildStep, launch, appears } = await setUp();
  const client = `${marker} setsid sh -c 'touch started; exec sleep 600' & ${waitForFile("started")}; exit 125`;
  launch(buildStep(client, { state: sh(`touch asked; ${waitForFile("answer")}`) }));
  await appears("asked");
  const pids = () => lab.pidsIn(lab.dir, /sleep.600/);
  expect(pids()).toHaveLength(1);
  supervisor.send({ type: "stop", key: KEY, reason: "lease", force: true });
  await until("the container is dead", () => pids().length === 0, 30_000);
  writeFileSync(lab.path("answer"), "");
  await supervisor.released(KEY);
});

it("starts no container while a signal for the one before is on its way", async () => {
  const { lab, supervisor, buildStep, launch, appears } = await setUp();
  const stop = sh(`touch asked; ${waitForFile("removed")}; sleep 0.3; echo signal >> order`);
  const step = buildStep(`touch started; ${waitForFile("asked")}`, { stop, remove: sh("touch removed") });
  launch(step, buildStep("echo next >> order"));
  await appears("started");
  supervisor.send({ type: "stop", key: KEY, reason: "cancel", force: false });
  await supervisor.released(KEY);
  expect(readFileSync(lab.path("order"), "utf8")).toBe("signal\nnext\n");
});

it("blames a lack of memory only on the container that had it", async () => {
  const { supervisor, buildStep } = await setUp();
  expect((await supervisor.run(buildStep("touch oom; exit 137"))).result).toMatchObject({ outOfMemory: true });
  const state = sh(`echo '{"hasStarted": true, "hasExited": true, "exitCode": 0}'`);
  expect((await supervisor.run(buildStep("touch oom", { state }))).result).toMatchObject({
    code: 137,
    outOfMemory: true,
  });
  expect((await supervisor.run(buildStep("exit 1"))).result).toEqual({ kind: "exit", code: 1 });
});

it.for([
  { client: 0, state: { hasStarted: true, hasExited: true, exitCode: 143 }, result: { kind: "exit", code: 143 } },
  { client: 125, state: { hasStarted: true, hasExited: true, exitCode: 0 }, result: { kind: "exit", code: 0 } },
  { client: 1, state: { hasStarted: true, isRunning: true, exitCode: 0 }, result: { kind: "lost" } },
  { client: 127, state: { hasStarted: false }, result: { kind: "launch failure", code: 125 } },
  { client: 0, state: null, result: { kind: "lost" } },
])("goes by the container's state $state, when its client exits $client", async ({ client, state, result }) => {
  const { supervisor, buildStep } = await setUp();
  const step = buildStep(`exit ${client}`, { state: sh(`echo '${JSON.stringify(state)}'`) });
  expect((await supervisor.run(step)).result).toMatchObject(result);
});
