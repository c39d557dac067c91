import { toBinary } from "@bufbuild/protobuf";
import { type JobSpec, JobSpecSchema } from "../../proto/gen/muster/v1/job_pb.js";
import { buildJob } from "../options/build.js";
import type { JobFiles } from "../options/files.js";
import type { JobDraft } from "../options/option.js";
import { NAME } from "../options/value-types.js";
import { buildScriptCommand } from "../readers/script.js";
import { createFileError } from "../readers/text.js";
import { describeAmbiguity, findAmbiguousArgument } from "../spec/placeholders.js";
import { type RunValue, readFields, withDefaults } from "./fields.js";
import { isJobKey, readFileKeys } from "./keys.js";
import { type JobWithNeeds, resolveNeeds } from "./needs.js";
import { code } from "./suggest.js";
import {
  createTooLargeError,
  indexByKey,
  isNull,
  LineError,
  type MapEntry,
  type Mapping,
  type Node,
  parseTree,
} from "./tree.js";

/** A job with its key in the file, and the line of that. */
export type FileJob = JobDraft & { key: string; line: number };

const EXAMPLE = "as in `jobs: {build: {run: make}}`";

/** Reads the jobs of a YAML or JSON file, in order. It throws at the first mistake, and names its line. */
export async function parseJobFile(file: string, document: string, files: JobFiles): Promise<FileJob[]> {
  try {
    return await readJobs(parseTree(document, files.limits.expandedBytes), files);
  } catch (error) {
    throw error instanceof LineError ? createFileError(file, error.line, error.message) : error;
  }
}

async function readJobs(root: Node, files: JobFiles): Promise<FileJob[]> {
  const { limits } = files;
  const sections = readFileKeys(requireMap(root, root.line, `expected a map with \`jobs\`, ${EXAMPLE}`).entries);
  const [defaultsEntry, jobsEntry] = [sections.get("defaults"), sections.get("jobs")];
  const shared = requireMap(
    defaultsEntry?.value,
    defaultsEntry?.line ?? 1,
    "`defaults` takes a map, as in {timeout: 30m}",
  );
  const defaults = readFields(shared);
  if (defaults.name) throw new LineError(defaults.name.line, "each job has a name of its own; remove `name` from here");
  const entries = jobsEntry ? listNamedJobs(jobsEntry) : [];
  if (entries.length === 0) throw new LineError(jobsEntry?.line ?? 1, `there are no jobs; add one, ${EXAMPLE}`);

  const jobs: (FileJob & JobWithNeeds)[] = [];
  let bytes = 0;
  for (const { key, line, value } of entries) {
    if (jobs.length === limits.jobs)
      throw new LineError(line, `a file has ${limits.jobs} jobs at most; use \`count\`, or split it`);
    const remedy = isJobKey(key) ? "indent it under a job's name" : "put its command under `run`";
    const own = readFields(
      requireMap(value, line, `${code(key)} stands where a job does, and is not a map; ${remedy}`),
    );
    const { run, shell, options, needs = [] } = withDefaults(own, defaults);
    if (!run) throw new LineError(line, `job ${code(key)} has no command; add \`run\`, indented under it`);
    const argv = "script" in run ? buildScriptCommand(run.script, shell) : run.argv;
    const job = await buildJob(argv, options, { files, formatName: code, shell });
    checkPlaceholder(job.spec, run);
    job.spec.name ||= parseJobName(key, line);
    bytes += Math.max(value.size + shared.size, toBinary(JobSpecSchema, job.spec).length);
    if (bytes > limits.expandedBytes) throw createTooLargeError(line, limits.expandedBytes);
    jobs.push({ ...job, key, line, name: job.spec.name, needs });
  }
  const needs = resolveNeeds(jobs);
  return jobs.map(({ key, line, spec, inputs }, index) => ({
    key,
    line,
    spec: { ...spec, needs: needs[index] ?? [] },
    inputs,
  }));
}

/** An item must never become part of a script's text, where a quote in it would start a command. */
function checkPlaceholder(spec: JobSpec, run: RunValue): void {
  const ambiguous = findAmbiguousArgument(spec);
  if ("argv" in run) {
    if (ambiguous !== undefined) throw new LineError(run.line, describeAmbiguity(ambiguous, "placeholder:"));
    return;
  }
  const remedy = 'a script gets its item from "$MUSTER_JOB_ITEM"';
  if (ambiguous !== undefined)
    throw new LineError(
      run.line,
      `the {} here is ambiguous; ${remedy}, or name another \`placeholder\` to leave {} alone`,
    );
  if (!spec.batch?.placeholder) return;
  if (run.script.includes(spec.batch.placeholder))
    throw new LineError(
      run.line,
      `${code(spec.batch.placeholder)} is replaced only where \`run\` is a list; ${remedy}`,
    );
  // The placeholder only turns {} off here, and must not match the words that start the script's interpreter.
  spec.batch.placeholder = "{no-item-in-scripts}";
}

/** `jobs` is a map by name, or a list in which each has a `name`. */
function listNamedJobs({ value, line }: MapEntry): MapEntry[] {
  if (value.kind !== "list") {
    const { entries } = requireMap(value, line, `\`jobs\` takes a map of jobs by name, ${EXAMPLE}`);
    return entries.filter(({ key }) => !key.startsWith("."));
  }
  const entries = value.items.map((item) => {
    const name = item.kind === "map" ? item.entries.find(({ key }) => key.toLowerCase() === "name")?.value : undefined;
    if (name?.kind !== "text")
      throw new LineError(item.line, 'a job in a list needs a `name`; add one, or drop the "- "');
    return { key: name.text, line: item.line, value: item };
  });
  return [...indexByKey(entries).values()];
}

function requireMap(node: Node | undefined, line: number, problem: string): Pick<Mapping, "entries" | "size"> {
  if (!node || isNull(node)) return { entries: [], size: 0 };
  if (node.kind !== "map") throw new LineError(line, problem);
  return node;
}

function parseJobName(key: string, line: number): string {
  try {
    return NAME.parse(key);
  } catch {
    throw new LineError(line, `${code(key)} cannot name a job; use 1 to 200 printable characters`);
  }
}
