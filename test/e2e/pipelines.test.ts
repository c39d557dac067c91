import { writeFileSync } from "node:fs";
import { expect, it } from "vitest";
import { readTree } from "../support/files.js";
import { newInProcessServer } from "../support/in-process-server.js";
import { until } from "../support/until.js";

// The shard that fails leaves a checkpoint, and passes only if it starts with that.
const FILE = `defaults: {pool: nowhere, env: {WHO: file}}
jobs:
  build: {run: 'echo "built by $WHO" | tee app', artifact: app}
  test:
    needs: build
    count: 2
    run: |
      [ -e report ] && echo resumed > report && exit
      echo first > report
      echo "shard $MUSTER_JOB_INDEX ran" >&2
      exit $((3 * MUSTER_JOB_INDEX))
    artifact: report
  report: {needs: "test:reports", when: always, run: cat reports/*/report}
  rollback: {needs: build, when: failure, run: "false"}
  release: {needs: "test:reports", approve: true, run: cat reports/*/report}
  unwanted: {run: "false"}
`;

it("submits, shows, resumes, approves, follows and downloads a pipeline by its ID", async () => {
  const { lab, server } = await newInProcessServer();
  await server.agent();
  const cli = (...args: string[]) => server.cli(args).finished;
  writeFileSync(lab.path("ci.yaml"), FILE);
  const only = ["report", "rollback", "release"].map((name) => `--only=${name}`);
  const first = await cli("submit", "ci.yaml", "-e", "WHO=flag", "--pool=default", ...only);
  expect([first.code, first.stdout]).toEqual([3, "[build] built by flag\n[report] first\n[report] first\n"]);
  expect(first.stderr).toMatch(/6 jobs in .*: 3 succeeded, 1 failed, 1 canceled, 1 skipped\n/);
  const [, old] = /to run the rest again: muster job retry (pipeline_\w+)/.exec(first.stderr) ?? [];
  expect(first.stderr).toContain(`muster: submitted ${old}\n`);

  const retry = await cli("job", "retry", old, "--resume", "--timeout=1m");
  expect(retry.stderr).toBe(
    'muster: running again: "test", "release"\nmuster: running again for the new results, by `when: always`: "report"\n',
  );
  const id = retry.stdout.trim();
  const waiting = server.cli(["job", "wait", id]);
  await waiting.says(/\[release\] waiting for approval; to give it: muster job approve job_/);
  expect((await cli("job", "approve", id)).stderr).toMatch(/approved "release"/);
  expect(await waiting.finished).toMatchObject({ code: 0, stderr: expect.stringContaining("5 succeeded, 1 skipped") });

  const [shown, logs, listed] = await Promise.all([
    cli("job", "show", id),
    cli("job", "logs", id),
    cli("job", "list", "--pipelines", "--json"),
    cli("job", "download", id, "-o", "out"),
  ]);
  expect(shown.stdout).toMatch(
    new RegExp(`Name +ci.yaml\nRetry of +${old}\n.*State +succeeded.* rollback +default +skipped`, "s"),
  );
  expect(logs.stderr.match(/shard \d ran/g)).toEqual(["shard 0 ran"]);
  expect(shown.stdout).toContain("1 succeeded, 1 not run again");
  expect(logs.stdout).toContain("[report] resumed\n");
  expect(logs.stdout).toContain("[release] first\n[release] resumed\n");
  expect(logs.stderr).toMatch(/\[test 1\] muster: resuming with the artifacts of attempt 1 of job_/);
  expect(JSON.parse(listed.stdout)).toMatchObject([{ id }, { id: old, retriedAs: id, state: "JOB_STATE_FAILED" }]);
  expect(readTree(lab.path("out"))).toEqual({
    "build/app": "built by flag\n",
    "test/0/report": "first\n",
    "test/1/report": "resumed\n",
  });
  const [build] = await server.client.listPipelineJobs(id);
  expect((await cli("job", "retry", build.id, "--resource=mem=1")).stderr).toMatch(/"build" is queued: .*needs mem=1/);
});

it("follows a retry that joins the pipeline, resumes an attempt, and prints the jobs' IDs when it detaches", async () => {
  const { server } = await newInProcessServer();
  await server.agent();
  const { client } = server;
  const flaky = { run: "cat saved || { echo kept > saved; exit 1; }", artifact: "saved" };
  const jobs = { flaky, gate: { run: "true", approve: true }, again: { ...flaky, retries: 1, resume: true } };
  const input = JSON.stringify({ jobs });
  const submit = server.cli(["submit", "-", "--name=live"], { input });
  await submit.says(/\[flaky\] failed/);
  const [{ id }] = (await client.jobs.listJobs({ pipelines: true, name: "live" })).jobs;
  const [failed, gate] = await client.listPipelineJobs(id);
  await client.jobs.retryJob({ id: failed.id, resume: true });
  await submit.says(/\[flaky\] kept/, "stdout");
  await client.jobs.approveJob({ id: gate.id });
  const { code, stdout, stderr } = await submit.finished;
  expect([code, stdout]).toEqual([0, expect.stringContaining("[again] kept\n")]);
  expect(stderr).toMatch(/3 jobs in .*: 3 succeeded\n(?! +JOB)/);

  const detached = await server.cli(["submit", "-", "-d"], { input }).finished;
  expect(detached.stdout).toMatch(/^(job_\w+\n){3}$/);
  const [pipelineId] = /pipeline_\w+/.exec(detached.stderr) ?? [];
  expect((await server.cli(["job", "cancel", `${pipelineId}`]).finished).code).toBe(0);
  await until("it has ended", async () => (await server.job(`${pipelineId}`)).endedAt);
});
