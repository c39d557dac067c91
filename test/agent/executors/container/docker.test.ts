// Docker's real client, talking to a stand-in for its daemon that records what it is asked to make.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname } from "node:path";
import { json } from "node:stream/consumers";
import { expect, it } from "vitest";
import { buildControl } from "../../../../agent/executors/container/control.js";
import { buildDetachFlag } from "../../../../agent/executors/container/flags.js";
import { needsProgram, newLab, newServer } from "../../../support/fixtures.js";
import type { Lab } from "../../../support/lab.js";

const IMAGE_ID = `sha256:${"a".repeat(64)}`;
const STATES = {
  "state-new": { Status: "created", StartedAt: "0001-01-01T00:00:00Z", Running: false, ExitCode: 0, OOMKilled: false },
  "state-up": { Status: "running", StartedAt: "2026-01-01T00:00:00Z", Running: true, ExitCode: 0, OOMKilled: false },
  "state-oom": { Status: "exited", StartedAt: "2026-01-01T00:00:00Z", Running: false, ExitCode: 137, OOMKilled: true },
};

async function newDaemon(lab: Lab) {
  const made = [];
  const daemon = createServer(async (request, response) => {
    const answer = (status: number, body: object) =>
      response
        .writeHead(status, { "content-type": "application/json", "api-version": "1.45" })
        .end(JSON.stringify(body));
    const path = request.url.replace(/^\/v[\d.]+|\?.*/g, "");
    if (path === "/_ping" || path === "/info") return answer(200, { NCPU: 2, OSType: "linux" });
    if (path.startsWith("/containers/state-")) return answer(200, { Id: "a", State: STATES[path.split("/")[2]] });
    if (path === "/containers/json") return answer(200, []);
    if (path.startsWith("/images/") || path === "/containers/running/json") return answer(200, { Id: IMAGE_ID });
    if (!/\/(create|exec)$/.test(path)) return answer(404, { message: "No such container" });
    made.push(await json(request));
    return answer(400, { message: "executable file not found" });
  });
  await once(daemon.listen(lab.path("daemon.sock")), "listening");
  lab.onClose(() => daemon.close().closeAllConnections());

  const context = lab.path("docker/contexts/meta", createHash("sha256").update("stand-in").digest("hex"));
  mkdirSync(context, { recursive: true });
  const Endpoints = { docker: { Host: `unix://${lab.path("daemon.sock")}` } };
  writeFileSync(`${context}/meta.json`, JSON.stringify({ Name: "stand-in", Metadata: {}, Endpoints }));
  const proxy = "http://agent:hunter2@proxy.example:3128";
  const proxies = { default: { httpProxy: proxy, httpsProxy: proxy, allProxy: proxy } };
  writeFileSync(lab.path("docker/config.json"), JSON.stringify({ proxies }));
  return { made, env: { DOCKER_CONFIG: lab.path("docker"), DOCKER_CONTEXT: "stand-in" } };
}

it("asks Docker for no more processors than it has, and with the job's proxy and not the agent's", async (context) => {
  const docker = needsProgram(context, "docker");
  const { lab, server } = await newServer();
  const { made, env } = await newDaemon(lab);
  await lab.spawn([docker, "create", "--pull=never", IMAGE_ID], { env }).finished;
  expect(JSON.stringify(made.splice(0))).toContain("hunter2");

  const spawn = { env: { ...env, PATH: `${dirname(docker)}:${process.env.PATH}` } };
  await server.agent({ flags: ["--container-engine=docker", "--resource=cpu=8"], spawn });
  const extras = { image: "tools:1", resources: { cpu: 6 }, env: { HTTP_PROXY: "http://own.example" } };
  const { id } = await server.client.submit({ kind: { case: "command", value: { argv: ["true"] } }, ...extras });
  await server.finished(id);
  const [_trial, job] = made;
  expect(job.HostConfig.NanoCpus).toBe(2e9);
  expect(job.Env.filter((entry) => /_proxy/i.test(entry))).toEqual(["HTTP_PROXY=http://own.example"]);
  expect(JSON.stringify(made)).not.toContain("hunter2");
});

it("gives Docker other keys to detach with than Ctrl-P Ctrl-Q", async (context) => {
  const docker = needsProgram(context, "docker");
  const lab = newLab();
  const { made, env } = await newDaemon(lab);
  await lab.spawn([docker, "exec", buildDetachFlag({ isPodman: false }), "running", "true"], { env }).finished;
  expect(made).toMatchObject([{ DetachKeys: expect.stringMatching(/^(ctrl-[@^_\]],?){12}$/) }]);
});

it("has Docker print a container's state as the supervisor reads it", async (context) => {
  const program = needsProgram(context, "docker");
  const lab = newLab();
  const { env } = await newDaemon(lab);
  const readState = async (name: string) => {
    const { state } = buildControl({ engine: { program }, name, privateFolder: lab.dir }, "SIGTERM");
    return JSON.parse((await lab.spawn(state, { env }).finished).stdout);
  };
  const created = { hasStarted: false, isRunning: false, hasExited: false, exitCode: 0, outOfMemory: false };
  expect(await Promise.all(Object.keys(STATES).map(readState))).toEqual([
    created,
    { ...created, hasStarted: true, isRunning: true },
    { ...created, hasStarted: true, hasExited: true, exitCode: 137, outOfMemory: true },
  ]);
  const { identify } = buildControl({ engine: { program }, name: "state-up", privateFolder: lab.dir }, "SIGTERM");
  expect((await lab.spawn(identify, { env }).finished).stdout).toBe("0 a\n");
});
