import { attemptsOf, type JobEvidence, type Log, notesOf, STREAMS } from "../evidence.js";
import type { Rule } from "./rule.js";

export const LOG_RULES: Rule[] = [
  { promise: 6, name: "stored logs are exact", breaches: (job) => flawsIn(job.stored, job) },
  { promise: 6, name: "followed logs are exact", breaches: (job) => (job.followed ? flawsIn(job.followed, job) : []) },
];

const NOTHING = Buffer.alloc(0);

function* flawsIn(log: Log, job: JobEvidence) {
  for (const number of new Set([...Object.keys(log), ...Object.keys(job.printed)].map(Number))) {
    const reading = log[number];
    const isLost = attemptsOf(job).some((attempt) => attempt.number === number && attempt.state === "lost");
    if (reading?.misplaced) yield `attempt ${number} has ${reading.misplaced} records out of place`;
    if (reading?.incomplete && !isLost) yield `attempt ${number} was not lost, and its log is marked incomplete`;
    for (const stream of STREAMS) {
      const [read, copy] = [reading?.[stream] ?? NOTHING, job.printed[number]?.[stream] ?? NOTHING];
      const certain = notesOf(job, number).reduce((most, { bytes }) => Math.max(most, bytes[stream]), 0);
      if (!read.equals(copy.subarray(0, read.length))) {
        yield `${stream} of attempt ${number} differs at byte ${read.findIndex((byte, at) => byte !== copy[at])}`;
      } else if (read.length < certain && !reading?.incomplete) {
        yield `${stream} of attempt ${number} stops at byte ${read.length} of ${certain}, with no warning`;
      }
    }
  }
}
