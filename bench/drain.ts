import { JobState } from "../client/index.js";
import type { Lab } from "../test/support/lab.js";
import type { TestServer } from "../test/support/server.js";
import { until } from "../test/support/until.js";
import { command, percentile, startMuster } from "./setup.js";

const JOBS = 2000;
const ROUNDS = 3;
const TARGET = 0.12;

/** The rate of `true` jobs on 8 slots, submission included, against xargs. The rounds alternate, after one to warm up. */
export async function drain(lab: Lab) {
  const { server } = await startMuster(lab);
  const rounds: { xargs: number; muster: number }[] = [];
  for (let round = 0; round <= ROUNDS; round++)
    rounds.push({ xargs: await xargsRate(lab), muster: await musterRate(server) });
  const measured = rounds.slice(1);
  const ratio = percentile(
    measured.map(({ xargs, muster }) => muster / xargs),
    0.5,
  );
  const lines = measured.map(
    ({ xargs, muster }) => `${JOBS} jobs: xargs ${xargs.toFixed(0)}/s, Muster ${muster.toFixed(0)}/s`,
  );
  return { lines: [...lines, `median ratio ${ratio.toFixed(3)} (target ${TARGET})`], met: ratio >= TARGET };
}

async function xargsRate(lab: Lab) {
  const started = performance.now();
  const { code } = await lab.spawn(["xargs", "-P8", "-n1", "true"], { input: "x\n".repeat(JOBS) }).finished;
  if (code !== 0) throw new Error("xargs failed");
  return JOBS / ((performance.now() - started) / 1000);
}

async function musterRate({ client }: TestServer) {
  const started = performance.now();
  const jobs = await client.submitAll(Array.from({ length: JOBS }, () => command("true")));
  await client.wait(jobs[JOBS - 1].id);
  await until("the pool is empty", async () => {
    const { pool } = await client.pools.getPool({ name: "default" });
    return pool?.jobsQueued === 0 && pool.jobsActive === 0;
  });
  const rate = JOBS / ((performance.now() - started) / 1000);
  const bad = await client.jobs.listJobs({
    states: [JobState.FAILED, JobState.LOST, JobState.TIMED_OUT, JobState.CANCELED],
  });
  if (bad.jobs.length > 0) throw new Error(`a job did not succeed: ${bad.jobs[0].reason}`);
  return rate;
}
