import type { Bench, Result } from "./harness/bench.js";
import { startMuster } from "./harness/muster.js";
import { SLOTS, type Throughput } from "./harness/probes.js";
import { elapsedMs, interleave } from "./harness/rounds.js";
import { summarize } from "./harness/throughput.js";
import { figure } from "./harness/wording.js";
import { graphile, nomad } from "./peers/start.js";

const [JOBS, NOMAD_JOBS] = [5000, 100];
const TARGET = 1.25;

/** The rate of `true` jobs on 8 slots, from the first submit call until the last result is stored. */
export async function drain(lab: Bench): Promise<Result> {
  const [jobs, nomadJobs] = [lab.sized(JOBS), lab.sized(NOMAD_JOBS, SLOTS)];
  const contenders: Record<string, { drain(jobs: number): Promise<Throughput> }> = {
    Muster: await startMuster(lab),
    ...(await graphile(lab, { processes: 1, concurrency: SLOTS, batched: true })),
    ...(await nomad(lab)),
    xargs: { drain: (count) => xargs(lab, count) },
  };
  const { rates, lines } = summarize(
    await interleave(contenders, (each, name) => each.drain(name === "Nomad" ? nomadJobs : jobs)),
  );
  const ratio = rates.Muster / rates["graphile-worker"];
  return {
    lines: [
      `${jobs} jobs on ${SLOTS} slots; Nomad gets only ${nomadJobs}; graphile-worker is batched and keeps no logs`,
      ...lines,
      `${figure(ratio)} times graphile-worker (target: at least ${TARGET}), ${figure(rates.Muster / rates.xargs)} of xargs`,
    ],
    met: ratio >= TARGET,
    panel: { title: `Short commands on ${SLOTS} slots`, unit: "jobs/s", better: "more", bars: rates },
  };
}

async function xargs(lab: Bench, jobs: number) {
  const ms = await elapsedMs(async () => {
    const { code } = await lab.spawn(["xargs", `-P${SLOTS}`, "-n1", "true"], { input: "x\n".repeat(jobs) }).finished;
    if (code !== 0) throw new Error("xargs failed");
  });
  return { perSecond: (1000 * jobs) / ms };
}
