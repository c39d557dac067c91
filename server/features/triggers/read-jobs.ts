import { create, type DescMessage, type Message } from "@bufbuild/protobuf";
import { getErrorMessage, UsageError } from "../../../model/errors.js";
import { keepWithNeeds } from "../../../model/job-file/only.js";
import { parseJobFile } from "../../../model/job-file/read.js";
import { code } from "../../../model/job-file/suggest.js";
import { createFileError, normalizeLines } from "../../../model/readers/text.js";
import { refusalOf } from "../../../model/refusal.js";
import { type JobSpec, JobSpecSchema } from "../../../proto/gen/muster/v1/job_pb.js";
import { RevisionSchema } from "../../../proto/gen/muster/v1/revision_pb.js";
import { checkSpec } from "../../core/submit/check-spec.js";
import { checkPlaceholders } from "../../core/submit/placeholders.js";
import type { Source } from "../repos/common/revision.js";
import { CommitFiles } from "./commit-files.js";
import { confine, findForbidden, type Occasion } from "./rules.js";

/** Applies the rules in `proto/`, as the API does to a request. */
export type ValidateMessage = (schema: DescMessage, message: Message) => Promise<void>;

type Reading = { specs: JobSpec[]; problem?: undefined } | { specs?: undefined; problem: string };

/** Reads a trigger's file at a commit. The specs still lack the commit's files as their input. */
export async function readJobs(occasion: Occasion, source: Source, validate: ValidateMessage): Promise<Reading> {
  const files = new CommitFiles(source.files, await source.files.listFiles(), occasion.trigger.file);
  try {
    const revision = create(RevisionSchema, source.revision);
    return { specs: (await readSpecs(occasion, files, validate)).map((spec) => ({ ...spec, revision })) };
  } catch (error) {
    if (files.failure || !(error instanceof UsageError)) throw files.failure ?? error;
    return { problem: error.message };
  }
}

async function readSpecs(occasion: Occasion, files: CommitFiles, validate: ValidateMessage): Promise<JobSpec[]> {
  const { file, onlyJobs } = occasion.trigger;
  const { limits } = files;
  const all = await parseJobFile(file, normalizeLines(await files.readExactText(file, limits.fileBytes)), files);
  const jobs = onlyJobs.length > 0 ? keepWithNeeds(all, onlyJobs) : all;
  const names = new Set(jobs.map(({ spec }) => spec.name));
  const specs: JobSpec[] = [];
  let members = 0;
  for (const { key, line, spec } of jobs) {
    const forbidden = findForbidden(spec, occasion, names);
    if (forbidden) throw createFileError(file, line, `job ${code(key)} ${forbidden}`);
    members += Math.max(1, spec.batch?.count ?? 0, spec.batch?.items.length ?? 0);
    if (members > limits.members)
      throw createFileError(file, line, `a trigger runs at most ${limits.members} jobs at once`);
    const confined = confine(spec, occasion);
    try {
      await validate(JobSpecSchema, confined);
      checkPlaceholders([confined]);
      checkSpec(confined);
    } catch (error) {
      throw refusalOf(error) ? createFileError(file, line, `job ${code(key)}: ${getErrorMessage(error)}`) : error;
    }
    specs.push(confined);
  }
  return specs;
}
