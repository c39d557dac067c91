import type { Word } from "./fields.js";
import { closest, code } from "./suggest.js";
import { Mistake } from "./tree.js";

export interface Needy {
  /** What the file calls it. */
  key: string;
  /** What the server will. */
  name: string;
  needs: Word[];
}

const ID = /^(job|batch)_[0-9a-z]{18}(i\d+)?$/;
const NAMES_SHOWN = 10;

/** Each job's needs as the server takes them. It makes these checks too, but cannot say on which line. */
export function resolveNeeds(jobs: Needy[]): string[][] {
  const byKey = new Map(jobs.map((job) => [job.key, job]));
  const byName = new Map<string, Needy | undefined>();
  for (const job of jobs) byName.set(job.name, byName.has(job.name) ? undefined : job);

  const edges = new Map(jobs.map((job) => [job, new Map<Needy, number>()]));
  const resolve = (job: Needy, text: string, line: number) => {
    const needed = byKey.get(text) ?? byName.get(text);
    if (!needed && ID.test(text)) return text;
    if (!needed) {
      const meant = closest(text, byKey.keys());
      const remedy = meant ? `did you mean ${code(meant)}?` : "give the name of one, or the ID of a job or batch";
      throw new Mistake(line, `${code(job.key)} needs ${code(text)}, which is no job of this file: ${remedy}`);
    }
    if (!byName.get(needed.name))
      throw new Mistake(line, `${code(text)} is needed, but shares the name ${code(needed.name)}; give it its own`);
    edges.get(job)?.set(needed, line);
    return needed.name;
  };
  const resolved = jobs.map((job) =>
    job.needs.flatMap(({ text, line }) =>
      (byKey.has(text) ? [text] : text.split(",").map((part) => part.trim())).map((part) => resolve(job, part, line)),
    ),
  );
  refuseCycles(edges);
  return resolved;
}

/** `edges` has the line of each need. It walks without recursion, since a chain may be 10,000 long. */
function refuseCycles(edges: Map<Needy, Map<Needy, number>>): void {
  const unfinished = new Map([...edges].map(([job, needs]) => [job, needs.entries()]));
  for (const start of unfinished.keys()) {
    const path = [start];
    const onPath = new Set(path);
    for (let job = path.at(-1); job; job = path.at(-1)) {
      const [needed, line = 0] = unfinished.get(job)?.next().value ?? [];
      if (!needed) {
        for (const set of [unfinished, onPath]) set.delete(job);
        path.pop();
      } else if (onPath.has(needed)) {
        const cycle = path.slice(path.indexOf(needed)).map(({ key }) => code(key));
        const shown = cycle.length > NAMES_SHOWN ? [...cycle.slice(0, NAMES_SHOWN), "..."] : cycle;
        throw new Mistake(line, `the needs form a cycle: ${[...shown, cycle[0]].join(" needs ")}; remove one`);
      } else if (unfinished.has(needed)) {
        path.push(needed);
        onPath.add(needed);
      }
    }
  }
}
