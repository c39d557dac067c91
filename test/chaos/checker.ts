import type { Evidence } from "./evidence.js";
import { ACCESS_RULES } from "./rules/access.js";
import { APPLY_CLIENT_RULE, STATE_RULE } from "./rules/applies.js";
import { ATTEMPT_RULES } from "./rules/attempts.js";
import { ENDING_RULES } from "./rules/endings.js";
import { LOG_RULES } from "./rules/logs.js";
import { PIPELINE_RULES } from "./rules/pipelines.js";
import { FAIR_SHARE_RULE } from "./rules/sharing.js";
import { STOP_RULES } from "./rules/stops.js";
import { SUBMISSION_RULES } from "./rules/submissions.js";
import { USAGE_RULES } from "./rules/usage.js";
import { WORKLOAD_RULES } from "./rules/workloads.js";

export interface Violation {
  promise: number;
  rule: string;
  job?: string;
  detail: string;
}

const JOB_RULES = [
  SUBMISSION_RULES,
  ATTEMPT_RULES,
  ENDING_RULES,
  STOP_RULES,
  LOG_RULES,
  ACCESS_RULES,
  USAGE_RULES,
  WORKLOAD_RULES,
].flat();
const RUN_RULES = [
  {
    promise: 1,
    name: "stored once",
    breaches: ({ strangers }: Evidence) => strangers.map((id) => `nobody submitted ${id}`),
  },
  { promise: 3, name: "no crash", breaches: ({ crashes }: Evidence) => crashes },
  STATE_RULE,
  APPLY_CLIENT_RULE,
  FAIR_SHARE_RULE,
  ...PIPELINE_RULES,
];

export const RULE_NAMES = [...RUN_RULES, ...JOB_RULES].map(({ name }) => name);

/** Checks a run against the rules. It reads nothing but its argument. */
export function check(evidence: Evidence): Violation[] {
  const ofRun = RUN_RULES.flatMap(({ promise, name, breaches }) =>
    breaches(evidence).map((detail) => ({ promise, rule: name, detail })),
  );
  const ofJobs = JOB_RULES.flatMap(({ promise, name, breaches }) =>
    evidence.jobs.flatMap((job) =>
      [...breaches(job, evidence)].map((detail) => ({ promise, rule: name, job: job.name, detail })),
    ),
  );
  return [...ofRun, ...ofJobs];
}
