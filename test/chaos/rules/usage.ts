import { attemptsOf, notesOf } from "../evidence.js";
import type { Rule } from "./rule.js";

export const USAGE_RULES: Rule[] = [
  {
    promise: 4,
    name: "usage is recorded, and adds up",
    *breaches(job) {
      const usage = job.record?.usage;
      if (!usage) return;
      for (const { number, state } of attemptsOf(job)) {
        const endedByItself = (state === "succeeded" || state === "failed") && notesOf(job, number, "end").length > 0;
        if (endedByItself && !usage.byAttempt[number]) yield `attempt ${number} ${state}, and has no processor time`;
      }
      const sum = Object.values(usage.byAttempt).reduce((total, seconds) => total + seconds, 0);
      if (Math.abs(usage.total - sum) > 1e-6) yield `it used ${usage.total} s, and its attempts ${sum} s`;
    },
  },
];
