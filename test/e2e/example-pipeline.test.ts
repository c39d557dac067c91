import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { timestampMs } from "@bufbuild/protobuf/wkt";
import { expect, it } from "vitest";
import { toMemberId } from "../../model/ids.js";
import { toRole } from "../../model/roles.js";
import { needsProgram } from "../support/fixtures.js";
import { newInProcessServer } from "../support/in-process-server.js";
import { ROOT } from "../support/lab.js";
import { until } from "../support/until.js";

const EXAMPLE = join(ROOT, "examples/pipeline");
const BACKLOG = 100_000;
// A member takes a moment. While the file `hold` exists, it notes its index and keeps its slot until that note is removed.
const BACKLOG_SCRIPT = `cd "$LAB"
if [ -e hold ]; then
  touch "held-$MUSTER_JOB_INDEX"; echo "$MUSTER_JOB_INDEX" >> holders
  while [ -e hold ] && [ -e "held-$MUSTER_JOB_INDEX" ]; do sleep 0.1; done
else sleep 1; fi`;

it("takes a project from git to an approved release with one retry, in a pool with a backlog of 100,000", async (context) => {
  needsProgram(context, "git");
  const { lab, server } = await newInProcessServer();
  const { client } = server;
  const logIn = async (name: string) => {
    const { secret } = await client.tokens.createToken({
      name,
      scope: { case: "user", value: { role: toRole("admin") } },
    });
    return (...args: string[]) => server.cli(args, { env: { MUSTER_TOKEN: secret } }).finished;
  };
  const [developer, guest] = await Promise.all([logIn("developer"), logIn("guest")]);
  const host = lab.spawn([process.execPath, join(EXAMPLE, "serve.js")], { env: { PORT: "0", TMPDIR: lab.dir } });
  await host.says(/serving http/, "stdout");
  const url = host.stdout.replace("serving", "").trim();
  const file = readFileSync(join(EXAMPLE, "muster.yaml"), "utf8");
  writeFileSync(lab.path("muster.yaml"), file.replace("http://127.0.0.1:7480/primes.git", url));
  const backlog = await server.submit(BACKLOG_SCRIPT, { batch: { count: BACKLOG } });
  await server.agent({ concurrency: 2 });

  // One shard fails, the report runs regardless, and nothing is released.
  const first = await developer("submit", "muster.yaml");
  expect([first.code, first.stderr]).toEqual([
    1,
    expect.stringMatching(/7 jobs in .*: 5 succeeded, 1 failed, 1 canceled/),
  ]);
  for (const format of ["mjs", "cjs"])
    expect(first.stdout).toContain(`FORMAT=${format}] built dist/primes.${format} from a new table\n`);
  const toReport = (line: string) => ["passed: knows primes", line, "passed: knows other numbers"];
  const readReport = (stdout: string) => [...stdout.matchAll(/^\[report\] (.*)/gm)].map(([, line]) => line);
  expect(readReport(first.stdout)).toEqual(toReport("FAILED: agrees with the service: the service answered 503"));
  const [, failedId] = /muster job retry (pipeline_\w+)/.exec(first.stderr) ?? [];

  // One retry runs that shard and the report again, and the release then waits for its approval.
  const id = (await developer("job", "retry", failedId)).stdout.trim();
  const [build, test, report, release] = await client.listPipelineJobs(id);
  expect([build.pipelineId, test.members?.total, test.inheritedMembers]).toEqual([failedId, 1, 2]);
  await server.ended(report.id);
  await until("the release waits for approval", async () => (await server.job(release.id)).awaitsApproval);

  // Meanwhile the backlog has both slots, and a newcomer gets the first that comes free.
  writeFileSync(lab.path("hold"), "");
  const holders = await until("the backlog holds both slots", () => {
    const indexes = existsSync(lab.path("holders")) && readFileSync(lab.path("holders"), "utf8").match(/\d+/g);
    return indexes && indexes.length === 2 ? indexes.map(Number) : undefined;
  });
  const guestId = (await guest("run", "--detach", "--", "true")).stdout.trim();
  expect((await server.job(guestId)).is).toBe("queued");
  expect((await server.job(backlog)).members?.queued).toBeGreaterThan(0.99 * BACKLOG);
  rmSync(lab.path(`held-${holders[0]}`));
  const guestJob = await server.ended(guestId);
  const nextInBacklog = await server.reaches(toMemberId(backlog, Math.max(...holders) + 1), "running");
  expect(guestJob.is).toBe("succeeded");
  expect(timestampMs(guestJob.startedAt)).toBeLessThan(timestampMs(nextInBacklog.startedAt));
  rmSync(lab.path("hold"));

  expect((await server.job(release.id)).is).toBe("blocked");
  await developer("job", "approve", id);
  const last = await developer("job", "logs", "--follow", id);
  const commit = (await server.job(build.id)).spec?.git?.commit ?? "";
  expect(last.stdout).toContain(`[release] releasing dist/primes.cjs dist/primes.mjs from ${commit.slice(0, 7)}\n`);
  expect(readReport(last.stdout)).toEqual(toReport("passed: agrees with the service"));
  expect(await server.ended(id)).toMatchObject({ is: "succeeded", reason: "7 succeeded", retryOf: failedId });

  const again = await developer("submit", "muster.yaml", "--only=build");
  expect(again.stdout.match(/from a cached table/g)).toHaveLength(2);
});
