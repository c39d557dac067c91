import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { afterAll, beforeAll, expect, it } from "vitest";
import { connect } from "../../client/index.js";
import { MiB } from "../../model/units.js";
import { Interactive } from "../../proto/gen/muster/v1/job_pb.js";
import { Role } from "../../proto/gen/muster/v1/token_service_pb.js";
import { BARE, CONTAINER, DEFAULT, isolatedAgent, needsIsolation } from "../agent/executors/isolation.js";
import { openGate } from "../support/evidence.js";
import { needs, newDatabase } from "../support/fixtures.js";
import { Lab, MUSTER } from "../support/lab.js";
import { ADMIN_TOKEN, gate, TestServer } from "../support/server.js";
import { writeUntilStalled } from "../support/tunnels.js";
import { until } from "../support/until.js";

let lab: Lab;
let server: TestServer;

beforeAll(async () => {
  lab = new Lab();
  server = await TestServer.create(lab, { databaseUrl: await newDatabase(lab, "migrated") });
  await server.agent({ concurrency: 4 });
});
afterAll(() => lab.close());

const buildEnv = () => ({ PATH: process.env.PATH, MUSTER_URL: server.url, MUSTER_TOKEN: ADMIN_TOKEN });
const shell = (line: string) => lab.spawn(["sh", "-c", line.replace("muster", MUSTER.join(" "))], { env: buildEnv() });

async function startInteractive(script: string, extras = {}) {
  const id = await server.submit(script, { interactive: Interactive.PIPE, ...extras });
  await server.reaches(id, "running");
  return id;
}

it("streams stdin to the command byte for byte, after its before hook, and exits with its code", async () => {
  const input = randomBytes(3 * MiB);
  const run = server.cli(["run", "-i", "--before=cat", "--", "sh", "-c", "sha256sum; exit 3"], { input });
  expect(await run.finished).toMatchObject({
    code: 3,
    stdout: `${createHash("sha256").update(input).digest("hex")}  -\n`,
    stderr: "",
  });
  expect(await shell("yes | muster run -i -- head -n 1").finished).toMatchObject({ code: 0, stdout: "y\n" });
});

it("holds the sender back while the command does not read, and takes one client, of the submitter's token", async () => {
  const id = await startInteractive(`${gate("read")}; wc -c`);
  const { secret } = await server.client.tokens.createToken({
    name: "other",
    scope: { case: "user", value: { role: Role.ADMIN } },
  });
  const other = connect({ url: server.url, token: secret });
  lab.onClose(() => other.close());
  await expect(other.attach(id)).rejects.toThrow("only the token that submitted");

  const remote = await server.client.attach(id);
  await expect(server.client.attach(id)).rejects.toThrow("is not running");
  const written = await writeUntilStalled(remote.stdin, 512 * MiB);
  expect(written).toBeLessThan(128 * MiB);
  remote.stdin.end();
  openGate(lab, "read");
  expect(await server.finished(id)).toMatchObject({ is: "succeeded", stdout: `${written}\n` });

  await expect(server.client.jobs.retryJob({ id })).rejects.toThrow("run it anew with -i");
  const jobs = [(await server.job(id)).spec];
  await expect(server.client.schedules.createSchedule({ name: "a", cron: "@daily", jobs })).rejects.toThrow(
    "interactive",
  );
});

it.for(["the client", "the agent"])(
  "never lets a job take part of its input for the whole, when %s goes",
  async (who) => {
    const { pool, agent } = await isolatedAgent(server, BARE);
    const id = await startInteractive('cat && touch "$LAB/whole"', { pool });
    const remote = await server.client.attach(id);
    remote.stdin.write("part\n");
    await server.printed(id, /part/);
    if (who === "the client") remote.kill();
    else await agent.proc.stop("SIGKILL").then(() => agent.start());
    expect(await server.ended(id)).toMatchObject({ is: "canceled", reason: expect.stringContaining("its stdin") });
    expect(existsSync(lab.path("whole"))).toBe(false);
  },
);

it("does not start the command for a client that has gone during the before hook", async () => {
  const id = await startInteractive("cat", { before: `echo hook; ${gate("hook")}` });
  await server.printed(id, /hook/);
  const leaving = new AbortController();
  const clients = [0, 1].map(() => server.client.attach(id, { signal: leaving.signal }));
  // The supervisor turns one client away only when it has the other.
  await expect(Promise.race(clients)).rejects.toThrow("is not running");
  leaving.abort();
  await Promise.allSettled(clients);
  // This takes the same way to the agent, so that has learnt of the leaving by its end.
  await (await server.client.exec(id, ["true"])).exited;
  openGate(lab, "hook");
  await until("the hook has ended", async () => (await server.cli(["job", "exec", id, "--", "true"]).finished).code);
  (await server.client.attach(id)).stdin.end("second");
  expect(await server.finished(id)).toMatchObject({ is: "succeeded", stdout: "hook\nsecond" });
});

it("hangs up a shell whose terminal is cut, with no wait for its grace", async () => {
  const extras = { interactive: Interactive.TERMINAL, graceMs: 600_000 };
  const id = await startInteractive("trap '' TERM; echo up; read -r line", extras);
  const remote = await server.client.attach(id, { terminal: { rows: 24, columns: 80 } });
  await once(remote.stdout, "data");
  remote.kill();
  expect(await server.ended(id)).toMatchObject({ is: "canceled", reason: expect.stringContaining("SIGHUP") });
});

it("says that it leaves piped input unread, and refuses -i where there can be no input", async () => {
  expect((await shell("echo a | muster run -- cat").finished).stderr).toContain("stdin is not passed on");
  expect((await server.cli(["run", "--", "cat"], { input: "a" }).finished).stderr).toContain("stdin is not passed on");
  expect(await shell("echo a | muster run --each-line - -d -- true").finished).toMatchObject({ code: 0, stderr: "" });
  for (const [flags, message] of [
    ["-i -d", "--detach"],
    ["-i --retries 1", "--retries"],
    ["-i --count 2", "a batch"],
    ["-it", "needs a terminal"],
  ])
    expect((await shell(`muster run ${flags} -- cat`).finished).stderr).toContain(message);
});

it.for([BARE, DEFAULT, CONTAINER])(
  "gives a shell under $name, with Ctrl-C and the user's size",
  async (isolation, context) => {
    const pty = await import("@lydell/node-pty").catch(() => undefined);
    needs(context, pty, "the package @lydell/node-pty");
    needsIsolation(context, isolation);
    const { pool } = await isolatedAgent(server, isolation);
    const run = `${MUSTER.join(" ")} run -it --pool ${pool} ${isolation.image ? `--image ${isolation.image}` : ""} -- sh`;
    const script = `before=$(stty -g); ${run}; echo "code=$? same=$([ "$(stty -g)" = "$before" ] && echo yes)"`;
    const terminal = pty.spawn("sh", ["-c", script], {
      name: "vt220",
      rows: 30,
      cols: 100,
      cwd: lab.dir,
      env: buildEnv(),
    });
    let screen = "";
    terminal.onData((text) => (screen += text));
    const type = async (keys: string, answer: RegExp) => {
      screen = keys ? "" : screen;
      terminal.write(keys);
      await until(`the screen shows ${answer}`, () => answer.test(screen)).catch(() => expect(screen).toMatch(answer));
    };
    await type("", /[$#] $/);
    // A container's terminal gets its size a moment after its start.
    await type('until [ "$(stty size)" = "30 100" ]; do sleep 0.05; done; echo "is $TERM"\r', /is vt220/);
    await type("sh -c \"echo as''leep; exec sleep 600\"\r", /asleep/);
    await type("\x03", /[$#] $/);
    await type("exit 9\r", /code=9 same=yes/);
  },
);
