// Made-up evidence that breaks each rule about jobs that constrain each other.
import type { Evidence, JobEvidence } from "./evidence.js";
import { attempt, end, job, run, start } from "./made-up.js";

/** A job that ran once, from one second to another. */
function ran(name: string, asked, [from, to]: number[], { code = 0, details = [] as string[] } = {}) {
  const first = start(1);
  const trace = [
    { ...first, at: 1000 * from, details: [...first.details, ...details] },
    { ...end(1, code), at: 1000 * to },
  ];
  const attempts = [attempt(1, code === 0 ? "succeeded" : "failed", code)];
  return job({ name, asked: { retries: 0, fenced: false, ...asked }, trace }, attempts);
}

const together = (...jobs: JobEvidence[]) => run(jobs[0], { jobs });
const IN_GROUP = { group: { name: "g", limit: 1 } };
const ROLLING = { batchName: "b", batch: { count: 3, maxParallel: 1, maxFailures: 2 } };
const GANG = { retries: 0, fenced: false, timeoutMs: 1, batchName: "b", batch: { count: 2, allOrNothing: true } };

const ALL_GPUS = { details: ["0,1"] };

/** The guest's job is accepted at 100, and these allocations are made. */
export function withGuest(...allocations: [string, number, boolean?][]) {
  const made = allocations.map(([jobId, at, mayReserve = false]) => ({ jobId, at, mayReserve }));
  return run(job(), { guest: { jobs: [{ id: "guest", acceptedAt: 100 }], allocations: made } });
}

export const GUILTY_WORKLOADS: Record<string, Record<string, Evidence>> = {
  "groups keep their limit and order": {
    "two jobs overlap": together(ran("a", IN_GROUP, [11, 13]), ran("b", IN_GROUP, [12, 14])),
    "a job jumps the line": together(ran("a", IN_GROUP, [13, 14]), ran("b", IN_GROUP, [11, 12])),
    "a batch rolls too fast": together(ran("a", ROLLING, [11, 13]), ran("b", ROLLING, [12, 14])),
  },
  "jobs get what they asked for, and share no GPU": {
    "a job runs on the wrong agent": together(ran("a", { agent: "agent-b" }, [11, 12])),
    "a job gets too few units": together(ran("a", { gpus: 2 }, [11, 12], { details: ["0"] })),
    "an exclusive job gets no GPU": together(ran("a", { exclusive: true }, [11, 12])),
    "two jobs have one unit": together(
      ran("a", { gpus: 2 }, [11, 13], { details: ["0,1"] }),
      ran("b", { gpus: 1 }, [12, 14], { details: ["1"] }),
    ),
  },
  "a user keeps to the pool's limit": {
    "one job too many runs": { ...together(ran("a", {}, [11, 13]), ran("b", {}, [12, 14])), maxPerUser: 1 },
  },
  "an exclusive job has its agent alone": {
    "it joins another job": together(ran("a", {}, [11, 13]), ran("b", { exclusive: true }, [12, 14], ALL_GPUS)),
    "another job joins it": together(ran("a", { exclusive: true }, [11, 14], ALL_GPUS), ran("b", {}, [12, 13])),
  },
  "a user who holds nothing gets the next slot": {
    "the backlog goes first": withGuest(["other", 110], ["guest", 120]),
    "the job never gets one": withGuest(["other", 90]),
  },
  "needs come first, with their artifacts": {
    "a job starts early": together(ran("a", {}, [11, 13]), ran("b", { needs: ["a"] }, [12, 14])),
    "a job follows a failure": together(ran("a", {}, [11, 12], { code: 1 }), ran("b", { needs: ["a"] }, [13, 14])),
    "an artifact is missing": together(ran("a", { saves: true }, [11, 12]), ran("b", { needs: ["a"] }, [13, 14])),
  },
  "batches stop where they should": {
    "a batch goes on failing": together(...[11, 13, 15].map((at) => ran(`${at}`, ROLLING, [at, at + 1], { code: 1 }))),
    "a member starts alone": together(
      job({ asked: GANG, trace: [start(1)] }, [attempt(1, "timed_out", 143)]),
      ran("late", GANG, [20, 21]),
    ),
  },
};
