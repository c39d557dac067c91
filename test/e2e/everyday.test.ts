import { writeFileSync } from "node:fs";
import { expect, it } from "vitest";
import { toMemberId } from "../../model/ids.js";
import { toRole } from "../../model/roles.js";
import { newInProcessServer } from "../support/in-process-server.js";
import { gate, shellJob } from "../support/server.js";
import { until } from "../support/until.js";

async function setUp() {
  const { lab, server } = await newInProcessServer();
  const cli = (args: string[], env = {}) => server.cli(args, { env }).finished;
  const createToken = async (name: string, pools: string[] = []) => {
    const scope = { case: "user" as const, value: { role: toRole("operator"), pools } };
    return { MUSTER_TOKEN: (await server.client.tokens.createToken({ name, scope })).secret };
  };
  return { lab, server, cli, createToken };
}

it("shows the end of a log with the times of its lines, and follows a pipeline from the end of each", async () => {
  const { lab, server, cli } = await setUp();
  await server.agent();
  const before = Date.now();
  // The first lines are in a segment, and the last in rows.
  const id = await server.submit("seq 100000; sleep 0.3; echo last");
  await server.ended(id);
  const { stdout } = await cli(["job", "logs", id.slice(4, 12), "--tail=50001", "--timestamps"]);
  const lines = stdout.split("\n").slice(0, -1);
  expect([lines.length, lines[0].slice(25), lines[50_000].slice(25)]).toEqual([50_001, "50001", "last"]);
  const times = [before, ...[lines[0], lines[50_000]].map((line) => Date.parse(line.slice(0, 24))), Date.now()];
  expect(times).toEqual(times.toSorted((a, b) => a - b));
  expect(times.every(Number.isFinite)).toBe(true);

  const [ended, batch] = await server.client.submitAll(
    [
      shellJob(lab, "seq 3", { name: "ended" }),
      shellJob(lab, `seq 3; ${gate("go")}; seq 4 5`, { name: "live", batch: { count: 1 } }),
      shellJob(lab, "seq 3", { name: "later", needs: ["live"] }),
    ],
    { pipeline: {} },
  );
  await Promise.all([server.ended(ended.id), server.printed(toMemberId(batch.id, 0), /3/)]);
  const follower = server.cli(["job", "logs", "-f", "--tail=1", "--timestamps", ended.pipelineId]);
  await until("it follows", () => follower.stdout.includes("[live"));
  writeFileSync(lab.path("go"), "");
  const shown = [...(await follower.finished).stdout.matchAll(/^\[([a-z]+).*\] [\d-]+T[\d:.]+Z (\d)$/gm)];
  expect(
    shown
      .map(([, name, line]) => name + line)
      .sort()
      .join(" "),
  ).toBe("ended3 later1 later2 later3 live3 live4 live5");
});

it("lists submitters and batches, and refuses the start of an ID that several have", async () => {
  const { lab, server, cli, createToken } = await setUp();
  const ann = await createToken("ann");
  const other = (await server.client.submit(shellJob(lab, "true", { name: "theirs" }))).id;
  const batch = (await cli(["run", "-d", "--count=3", "--name=sweep", "--", "true"], ann)).stdout.trim();
  const [all, mine, member, ambiguous, notPlan, ofMember] = await Promise.all([
    cli(["job", "list"]),
    cli(["job", "list", "--mine"], ann),
    cli(["job", "show", `${batch.slice(6, 20)}i2`, "--json"]),
    cli(["job", "cancel", other.slice(4, 8)]),
    cli(["tf", "show", other.slice(4, 20)]),
    cli(["job", "cancel", `job_${batch.slice(6, 10)}`]),
  ]);
  expect(all.stdout).toMatch(new RegExp(`^ID .* BY .*\\n${batch} +sweep .* ann .*\\n${other} .*\\n$`));
  expect(mine.stdout).toMatch(new RegExp(`^ID .*\\n${batch} .*\\n$`));
  expect(JSON.parse(member.stdout).member).toMatchObject({ batchId: batch, index: 2 });
  expect(ambiguous).toMatchObject({ code: 2, stderr: expect.stringContaining(`${batch}, ${other}; give more`) });
  expect(ofMember).toMatchObject({ code: 2, stderr: expect.stringContaining(`${batch}, ${other}; give more`) });
  expect((await server.job(other)).is).toBe("queued");
  expect(notPlan.stderr).toContain(other);
  const { id: later } = await server.client.submit(shellJob(lab, "true"));
  const { ids } = await server.client.jobs.findJobIds({ prefix: later.slice(0, 8) });
  expect(ids).toEqual([other, later].sort());
  const dependent = await cli(["run", "-d", `--needs=${other.slice(0, 20)}:in,${batch.slice(6, 20)}`, "--", "true"]);
  expect((await server.job(dependent.stdout.trim())).spec.needs).toEqual([`${other}:in`, batch]);
  const { id } = await server.poolToken();
  expect(JSON.parse((await cli(["token", "revoke", id.slice(6, 20), "--json"])).stdout).id).toBe(id);
});

it("takes the pool from the flag, then MUSTER_POOL, then a token that has only one", async () => {
  const { server, cli, createToken } = await setUp();
  for (const name of ["gpu", "web"]) await server.client.pools.createPool({ name });
  const gpu = await createToken("ann", ["gpu"]);
  const run = async (env, ...flags: string[]) =>
    (await server.job((await cli(["run", "-d", ...flags, "--", "true"], env)).stdout.trim())).pool;
  const web = { MUSTER_POOL: "web" };
  expect(await Promise.all([run(web, "--pool=gpu"), run(web), run(gpu)])).toEqual(["gpu", "web", "gpu"]);
  await Promise.all([
    server.cli(["secret", "set", "KEY"], { env: web, input: "value" }).finished,
    cli(["tf", "workspace", "create", "w"], web),
  ]);
  expect((await server.client.secrets.listSecrets({})).secrets).toMatchObject([{ pool: "web" }]);
  expect((await server.client.terraform.getWorkspace({ name: "w" })).workspace.settings.pool).toBe("web");
  const [theirs] = (await server.client.jobs.listJobs({ pool: "web" })).jobs;
  expect((await cli(["job", "show", theirs.id.slice(0, -1)], gpu)).stderr).toContain("there is no job");
});

it("changes a schedule and runs it in its pool, and takes no lone job flag or stray word for new jobs", async () => {
  const { lab, server, cli } = await setUp();
  await server.client.pools.createPool({ name: "gpu" });
  const jobs = [shellJob(lab, "true", { pool: "gpu" })];
  await server.client.schedules.createSchedule({ name: "s", cron: "@yearly", jobs });
  const refused = [[], ["--timeout=1h"], ["--allow-overlap", "true"]];
  for (const { code } of await Promise.all(refused.map((args) => cli(["schedule", "set", "s", ...args]))))
    expect(code).toBe(2);
  expect((await cli(["schedule", "set", "s", "--cron=0 3 1 1 *", "--", "echo", "new"])).code).toBe(0);
  const pipelineId = (await cli(["schedule", "run", "s"])).stdout.trim();
  const [{ id }] = await server.client.listPipelineJobs(pipelineId);
  expect((await server.job(id)).spec).toMatchObject({ pool: "gpu", kind: { value: { argv: ["echo", "new"] } } });
});
