import { scheduleOnce } from "../server/core/scheduler/pass.js";
import { Postgres } from "../test/support/postgres.js";
import type { BenchLab } from "./harness/bench.js";
import { buildUnplaceableJob } from "./harness/muster.js";
import { prepareBacklog } from "./harness/passes.js";
import { splitIntoCalls } from "./harness/probes.js";
import { percentile } from "./harness/rounds.js";

const [SMALL, LARGE] = [10_000, 100_000];
const [WARM_UP, SAMPLES] = [200, 500];
const TARGET = 1.2;

/** Times one scheduling pass over waiting jobs that fit nowhere, with an idle agent. The two backlog sizes take turns. */
export async function backlog(lab: BenchLab) {
  const postgres = await Postgres.create(lab);
  const results = [
    await compare(lab, postgres, 100, "100 different demands"),
    await compare(lab, postgres, LARGE, "no two alike"),
  ];
  return { lines: results.map(({ line }) => line), met: results.every(({ met }) => met) };
}

async function compare(lab: BenchLab, postgres: Postgres, sorts: number, label: string) {
  const [few, many] = [lab.scaled(SMALL), lab.scaled(LARGE)];
  const contexts = [await withBacklog(lab, postgres, few, sorts), await withBacklog(lab, postgres, many, sorts)];
  for (const context of contexts) while (await scheduleOnce(context));
  const samples = contexts.map((): number[] => []);
  for (let round = 0; round < WARM_UP + SAMPLES; round++) {
    for (const [index, context] of contexts.entries()) {
      const started = performance.now();
      if (await scheduleOnce(context)) throw new Error("a job was placed");
      samples[index].push(performance.now() - started);
    }
  }
  await Promise.all(contexts.map(({ db }) => db.close()));
  const [small, large] = samples.map((times) => percentile(times.slice(WARM_UP), 0.5));
  const line = `${label}: median pass ${small.toFixed(2)} ms over ${few} jobs, ${large.toFixed(2)} ms over ${many}`;
  return { line: `${line}, ratio ${(large / small).toFixed(2)} (target ${TARGET})`, met: large / small <= TARGET };
}

function withBacklog(lab: BenchLab, postgres: Postgres, jobs: number, sorts: number) {
  return prepareBacklog(lab, postgres, async ({ client }) => {
    let stored = 0;
    for (const length of splitIntoCalls(jobs))
      await client.submitAll(Array.from({ length }, () => buildUnplaceableJob(stored++ % sorts)));
  });
}
