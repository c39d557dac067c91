import { describeCycle, findCycle } from "../cycles.js";
import { findFolderProblem, joinSubfolder, splitSubfolder } from "../subfolders.js";
import type { LocatedText } from "./fields.js";
import { code, findClosest } from "./suggest.js";
import { LineError } from "./tree.js";

export interface JobWithNeeds {
  /** The job's key in the file. */
  key: string;
  /** The name that the job is submitted under. */
  name: string;
  needs: LocatedText[];
}

// The start of an ID will do, but only with the word for its kind, so that a mistyped name is still caught here.
const ID = /^(job|batch)_\d[0-9a-z]{3,17}(i\d+)?$/;

/** Returns each job's needs as the server takes them. The server makes the same checks, but cannot name the line. */
export function resolveNeeds(jobs: JobWithNeeds[]): string[][] {
  const byKey = new Map(jobs.map((job) => [job.key, job]));
  const byName = new Map<string, JobWithNeeds | undefined>();
  for (const job of jobs) byName.set(job.name, byName.has(job.name) ? undefined : job);

  const edges = new Map(jobs.map((job) => [job, new Map<JobWithNeeds, number>()]));
  const resolve = (job: JobWithNeeds, text: string, line: number) => {
    const needed = byKey.get(text) ?? byName.get(text);
    if (!needed && ID.test(text)) return text;
    if (!needed) {
      const meant = findClosest(text, byKey.keys());
      const remedy = meant ? `did you mean ${code(meant)}?` : "give the name of one, or the ID of a job or batch";
      throw new LineError(line, `${code(job.key)} needs ${code(text)}, which is no job of this file: ${remedy}`);
    }
    if (!byName.get(needed.name))
      throw new LineError(line, `${code(text)} is needed, but shares the name ${code(needed.name)}; give it its own`);
    edges.get(job)?.set(needed, line);
    return needed.name;
  };
  const resolveWithFolder = (job: JobWithNeeds, text: string, line: number) => {
    const { source, folder } = splitSubfolder(text, (whole) => byKey.has(whole) || byName.has(whole));
    const need = joinSubfolder({ source: resolve(job, source.trim(), line), folder: folder?.trim() });
    const problem = findFolderProblem(folder?.trim());
    if (problem) throw new LineError(line, problem);
    if (folder !== undefined && byName.has(need))
      throw new LineError(line, `${code(text)} would be taken for the job named ${code(need)}; choose another folder`);
    return need;
  };
  const resolved = jobs.map((job) =>
    job.needs.flatMap(({ text, line }) =>
      (byKey.has(text) ? [text] : text.split(",").map((part) => part.trim())).map((part) =>
        resolveWithFolder(job, part, line),
      ),
    ),
  );
  refuseCycles(edges);
  return resolved;
}

/** `edges` maps each job to the jobs that it needs, each with the line that says so. */
function refuseCycles(edges: Map<JobWithNeeds, Map<JobWithNeeds, number>>): void {
  const cycle = findCycle([...edges.keys()], (job) => edges.get(job)?.keys() ?? []);
  const [first, last] = [cycle?.[0], cycle?.at(-1)];
  if (!cycle || !first || !last) return;
  const names = describeCycle(cycle.map(({ key }) => code(key)));
  throw new LineError(edges.get(last)?.get(first) ?? 0, `the needs form a cycle: ${names}; remove one`);
}
