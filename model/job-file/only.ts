import { UsageError } from "../errors.js";
import { splitSubfolder } from "../subfolders.js";
import type { FileJob } from "./read.js";
import { code, findClosest } from "./suggest.js";

/** Keeps the jobs with these keys or names, and all that they need, directly or not. */
export function keepWithNeeds(jobs: FileJob[], wanted: string[]): FileJob[] {
  const byName = new Map(jobs.map((job) => [job.spec.name, job]));
  const kept = new Set(wanted.flatMap((text) => findJobs(jobs, text)));
  // A set's iterator also visits what is added meanwhile.
  for (const { spec } of kept) {
    for (const need of spec.needs) {
      const needed = byName.get(splitSubfolder(need, (text) => byName.has(text)).source);
      if (needed) kept.add(needed);
    }
  }
  return jobs.filter((job) => kept.has(job));
}

function findJobs(jobs: FileJob[], text: string): FileJob[] {
  const byKey = jobs.filter(({ key }) => key === text);
  const found = byKey.length > 0 ? byKey : jobs.filter(({ spec }) => spec.name === text);
  if (found.length > 0) return found;
  const meant = findClosest(
    text,
    jobs.map(({ key }) => key),
  );
  const remedy = meant ? `did you mean ${code(meant)}?` : "give the key of one, and repeat the flag for several";
  throw new UsageError(`--only names ${code(text)}, which is no job of this file: ${remedy}`);
}
