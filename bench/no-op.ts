import { NO_OP_WORKERS, startFleet } from "./fleet/start.js";
import type { Bench, Result } from "./harness/bench.js";
import { startServer, throughput } from "./harness/muster.js";
import { interleave } from "./harness/rounds.js";
import { summarize } from "./harness/throughput.js";
import { cpuMsOf } from "./harness/usage.js";
import { figure } from "./harness/wording.js";
import { graphile } from "./peers/start.js";

const JOBS = 20_000;
const UNBATCHED = "graphile-worker unbatched";

/** The rate of jobs that spawn nothing, from the first submit call until the last result is stored. */
export async function noOp(lab: Bench): Promise<Result> {
  const jobs = lab.sized(JOBS);
  const { processes, concurrency } = NO_OP_WORKERS;
  const server = await startServer(lab);
  const fleet = await startFleet(server);
  await fleet.join(processes, concurrency);
  const contenders = {
    Muster: { noOp: (count: number) => throughput(server, count, () => ({ agents: cpuMsOf(fleet.proc.pid).own })) },
    ...(await graphile(lab, { ...NO_OP_WORKERS, batched: false }, UNBATCHED)),
    ...(await graphile(lab, { ...NO_OP_WORKERS, batched: true }, "graphile-worker batched")),
  };
  const { rates, lines } = summarize(await interleave(contenders, (each) => each.noOp(jobs)));
  const ratio = rates.Muster / rates[UNBATCHED];
  return {
    lines: [
      `${jobs} jobs on ${processes} synthetic agents or worker processes, with ${concurrency} slots each`,
      ...lines,
      `${figure(ratio)} times ${UNBATCHED} (target: at least 1)`,
    ],
    met: ratio >= 1,
    panel: { title: "Jobs that spawn nothing", unit: "jobs/s", better: "more", bars: rates },
  };
}
