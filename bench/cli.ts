import type { Bench, Result } from "./harness/bench.js";
import { startMuster } from "./harness/muster.js";
import { interleave, mapValues, median, ROUNDS, wholeProcessMs } from "./harness/rounds.js";
import { figure, listed } from "./harness/wording.js";

const [WARM_UP, SAMPLES] = [5, 21];
const TARGET = 6;
const [RUN, NODE] = ["muster run -- true", "node -e 0"];

/** The whole process of the shortest command, against that of Node alone. */
export async function cli(lab: Bench): Promise<Result> {
  const { server } = await startMuster(lab);
  const contenders = {
    [RUN]: () => server.cli(["run", "--", "true"]),
    [NODE]: () => lab.spawn([process.execPath, "-e", "0"]),
  };
  const turns = { rounds: lab.sized(SAMPLES, ROUNDS), warmUp: lab.sized(WARM_UP) };
  const medians = mapValues(await interleave(contenders, wholeProcessMs, turns), median);
  const ratio = medians[RUN] / medians[NODE];
  return {
    lines: [
      `median ms of ${turns.rounds} runs: ${listed(medians)}`,
      `${figure(ratio)} times Node alone (target: at most ${TARGET})`,
    ],
    met: ratio <= TARGET,
  };
}
