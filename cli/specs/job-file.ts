import { dirname } from "node:path";
import { keepWithNeeds } from "../../model/job-file/only.js";
import { parseJobFile } from "../../model/job-file/read.js";
import type { JobDraft } from "../../model/options/option.js";
import { LocalFiles } from "./local-files.js";
import { readDocument } from "./text-files.js";

/** Reads the jobs of a file on this machine: all, or those in `only` with what they need. */
export async function readJobFile(file: string, only: string[] = []): Promise<JobDraft[]> {
  const files = new LocalFiles(dirname(file));
  const jobs = await parseJobFile(file, await readDocument(file, files.limits.fileBytes), files);
  return (only.length > 0 ? keepWithNeeds(jobs, only) : jobs).map(({ spec, inputs }) => ({ spec, inputs }));
}
