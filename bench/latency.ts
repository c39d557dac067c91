import type { Bench, Result } from "./harness/bench.js";
import { startMuster } from "./harness/muster.js";
import { SLOTS } from "./harness/probes.js";
import { interleave, mapValues, median, percentile, ROUNDS } from "./harness/rounds.js";
import { figure, withRounds } from "./harness/wording.js";
import { graphile, nomad } from "./peers/start.js";

const [SAMPLES, NOMAD_SAMPLES] = [100, 15];
const TARGET = 1.5;

/** From just before the submit call until the job's process reads the clock, on an idle system. */
export async function latency(lab: Bench): Promise<Result> {
  const contenders: Record<string, { latency(): Promise<number> }> = {
    Muster: await startMuster(lab),
    ...(await graphile(lab, { processes: 1, concurrency: SLOTS, batched: true })),
    ...(await nomad(lab)),
  };
  const samples = await interleave(contenders, async (each, name) => {
    const round: number[] = [];
    while (round.length < lab.sized(name === "Nomad" ? NOMAD_SAMPLES : SAMPLES)) round.push(await each.latency());
    return round;
  });
  const medians = mapValues(samples, (rounds) => median(rounds.map(median)));
  const tails = mapValues(samples, (rounds) => percentile(rounds.flat(), 0.99));
  const ratios = [medians, tails].map((each) => each.Muster / each["graphile-worker"]);
  return {
    lines: [
      ...Object.entries(samples).map(
        ([name, rounds]) =>
          `${name}, ${ROUNDS} times ${rounds[0].length} jobs: median ${withRounds(rounds.map(median), "ms")}, p99 of all ${figure(tails[name])} ms`,
      ),
      `median ${figure(ratios[0])} and p99 ${figure(ratios[1])} times graphile-worker (target: at most ${TARGET})`,
    ],
    met: ratios.every((ratio) => ratio <= TARGET),
    panel: { title: "Submit to process start", unit: "ms", better: "less", bars: medians },
  };
}
