import { attemptsOf, notesOf } from "../evidence.js";
import { mayBeLost, metLongOutage, metSupervisorFault } from "../outages.js";
import type { Rule } from "./rule.js";

export const ATTEMPT_RULES: Rule[] = [
  {
    promise: 2,
    name: "starts once",
    *breaches(job) {
      for (const attempt of new Set(job.trace.map((note) => note.attempt))) {
        const { length } = notesOf(job, attempt, "start");
        if (length > 1) yield `attempt ${attempt} started ${length} times`;
      }
    },
  },
  {
    promise: 2,
    name: "retries only as asked",
    *breaches(job) {
      const attempts = attemptsOf(job);
      const last = job.trace.reduce((most, { attempt }) => Math.max(most, attempt), attempts.length);
      if (last > job.asked.retries + 1) yield `it had attempt ${last}, with ${job.asked.retries} retries`;
      for (const { number, state } of attempts.slice(0, -1)) {
        if (state === "succeeded" || state === "canceled") yield `attempt ${number} ${state}, and another followed`;
      }
    },
  },
  {
    promise: 2,
    name: "fenced attempts never overlap",
    *breaches(job, run) {
      for (const attempt of attemptsOf(job)) {
        const successor = job.trace.findIndex((note) => note.attempt > attempt.number);
        const late = successor < 0 ? [] : job.trace.slice(successor).filter((note) => note.attempt === attempt.number);
        // With its supervisor gone, only the agent can kill it, and that may be away too.
        const unguarded = () => metSupervisorFault(run, attempt) && metLongOutage(run, attempt, true);
        if (job.asked.fenced && late.length > 0 && !unguarded()) {
          yield `attempt ${attempt.number} wrote ${late.length} notes after a later one had started`;
        }
      }
    },
  },
  {
    promise: 3,
    name: "lost only with cause",
    breaches: (job, run) =>
      attemptsOf(job)
        .filter((attempt) => attempt.state === "lost" && !mayBeLost(run, attempt, job.asked.fenced))
        .map(({ number, agent, reason }) => `no fault excuses attempt ${number} on ${agent}: ${reason}`),
  },
];
