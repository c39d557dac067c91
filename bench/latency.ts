import { setTimeout } from "node:timers/promises";
import type { Lab } from "../test/support/lab.js";
import { command, percentile, startMuster } from "./setup.js";

const WARM_UP = 30;
const SAMPLES = 200;
const IDLE_MS = 150;
const TARGET_MS = 25;

/** From just before the submit call until the job's process reads the clock. Needs GNU date. */
export async function latency(lab: Lab) {
  const { server } = await startMuster(lab);
  const samples: number[] = [];
  for (let round = 0; round < WARM_UP + SAMPLES; round++) {
    await setTimeout(IDLE_MS);
    const before = performance.timeOrigin + performance.now();
    const { id } = await server.client.submit(command("date", "+%s%N"));
    // Asking sooner would load the system that is being measured.
    await setTimeout(2 * TARGET_MS);
    await server.ended(id);
    samples.push(Number((await server.output(id)).stdout) / 1e6 - before);
  }
  const [median, p99] = [0.5, 0.99].map((share) => percentile(samples.slice(WARM_UP), share));
  const line = `submit to process start, ${SAMPLES} jobs: median ${median.toFixed(1)} ms (target ${TARGET_MS}), p99 ${p99.toFixed(1)} ms`;
  return { lines: [line], met: median <= TARGET_MS };
}
