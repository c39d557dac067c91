import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { expect, it } from "vitest";
import { refusalOf } from "../../client/index.js";
import { newLab, newServer } from "../support/fixtures.js";
import { isAlive, signalPid } from "../support/proc.js";
import { gate, TestServer } from "../support/server.js";
import { until } from "../support/until.js";

const STAGES = `echo ran >> "$LAB/runs"; echo one; ${gate("two")}; echo two; touch "$LAB/said"; ${gate("end")}; echo three; exit 7`;

it("keeps a job, its whole log and its follower through kill -9 of the server and of the agent", async () => {
  const lab = newLab();
  const server = await TestServer.create(lab);
  const agent = await server.agent();
  const run = server.cli(["run", "-e", `LAB=${lab.dir}`, "--", "sh", "-c", STAGES]);
  await run.says(/one/);
  await Promise.all([server.proc.stop("SIGKILL"), agent.proc.stop("SIGKILL")]);
  writeFileSync(lab.path("two"), "");
  await until("it has printed with nobody listening", () => readdirSync(lab.dir).includes("said"));
  await Promise.all([server.start(), agent.start()]);
  await run.says(/two/);
  writeFileSync(lab.path("end"), "");
  expect(await run.finished).toMatchObject({ code: 7, stdout: "one\ntwo\nthree\n" });
  expect(readFileSync(lab.path("runs"), "utf8")).toBe("ran\n");
});

it.each(["SIGTERM", "SIGKILL"] as const)("keeps the built-in agent's job through %s of the server", async (signal) => {
  const lab = newLab();
  const server = await TestServer.create(lab, { flags: ["--concurrency=1"] });
  const id = await server.submit(STAGES);
  await server.printed(id, /one/);
  expect(await server.proc.stop(signal)).toBe(signal === "SIGTERM" ? 0 : null);
  await until("the built-in agent has gone", () => lab.pidsIn(server.dataDir, / agent /).length === 0);
  expect(lab.pidsIn(`${server.dataDir}/postgres`).length > 0).toBe(signal === "SIGKILL");
  for (const name of ["two", "end"]) writeFileSync(lab.path(name), "");
  await server.start();
  expect([(await server.ended(id)).exitCode, (await server.output(id)).stdout]).toEqual([7, "one\ntwo\nthree\n"]);
  expect(await server.proc.stop()).toBe(0);
  await until("nothing is left", () => lab.pidsIn().length === 0);
});

it("starts the embedded PostgreSQL again when it is killed", async () => {
  const lab = newLab();
  const server = await TestServer.create(lab);
  const id = await server.submit("true");
  const pid = Number.parseInt(readFileSync(`${server.dataDir}/postgres/postmaster.pid`, "utf8"), 10);
  signalPid(pid, "SIGKILL");
  await until("it is dead", () => !isAlive(pid));
  await server.proc.says(/starting it again/);
  await server.reaches(id, "queued");
  await server.agent();
  expect((await server.ended(id)).is).toBe("succeeded");
});

it("does not run a job again that retention has removed, after everything restarts", async () => {
  const { lab, server } = await newServer({ flags: ["--retention=1s"] });
  const agent = await server.agent();
  const id = await server.submit(`echo ran >> "$LAB/runs"; echo up; ${gate("go")}`, { retries: 3, fence: false });
  await server.printed(id, /up/);
  // The agent keeps its record of the job, as it would had the acknowledgement been lost.
  await agent.proc.stop("SIGKILL");
  writeFileSync(lab.path("go"), "");
  await until("the supervisor has gone", () => agent.supervisorPid() === undefined);
  const records = readdirSync(`${agent.dataDir}/attempts`)
    .map((name) => [`${agent.dataDir}/attempts/${name}`])
    .map(([path]) => [path, readFileSync(path)] as const);
  await agent.start();
  await until("the job is gone", () =>
    server.job(id).then(
      () => false,
      (error) => refusalOf(error) === "not_found",
    ),
  );
  await Promise.all([server.proc.stop("SIGKILL"), agent.proc.stop("SIGKILL")]);
  for (const [path, content] of records) writeFileSync(path, content);

  await Promise.all([server.start(), agent.start()]);
  await server.submit('echo next >> "$LAB/runs"');
  await until("the next job has run", () => readFileSync(lab.path("runs"), "utf8").includes("next"));
  await until("the old record is gone", () => readdirSync(`${agent.dataDir}/attempts`).length === 0);
  expect(readFileSync(lab.path("runs"), "utf8")).toBe("ran\nnext\n");
});
