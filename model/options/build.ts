import { create } from "@bufbuild/protobuf";
import { JobSpecSchema } from "../../proto/gen/muster/v1/job_pb.js";
import { getErrorMessage } from "../errors.js";
import { isPerAgentStrategy, toStrategyName } from "../strategies.js";
import type { JobFiles } from "./files.js";
import type { JobDraft, JobEdit, JobOption } from "./option.js";
import { JOB_OPTIONS } from "./options.js";

/** An option as a flag or a job file gave it. */
export interface GivenOption {
  edits: JobEdit[];
  /** The option comes from `defaults`, so it is skipped for a job that it cannot apply to. */
  isDefault?: boolean;
  /** Creates an error that says where the option was given. */
  createError(message: string): Error;
}

export interface OptionSource {
  files: JobFiles;
  shell?: string[];
  /** Returns an option's name as it is written in this source: as a flag or as a key. */
  formatName(name: string): string;
}

/** Builds a job from its options. Flags and job files both come through here, so they behave alike. */
export async function buildJob(
  argv: string[],
  givenOptions: Map<JobOption, GivenOption>,
  source: OptionSource,
): Promise<JobDraft> {
  const { files, formatName, shell } = source;
  const spec = create(JobSpecSchema, { kind: { case: "command", value: { argv } } });
  const job: JobDraft = { spec, shell, inputs: [] };
  for (const option of JOB_OPTIONS) {
    const given = givenOptions.get(option);
    if (!given?.edits.length) continue;
    if (option.needsBatch && !spec.batch && !isPerAgentStrategy(toStrategyName(spec.strategy))) {
      if (given.isDefault) continue;
      const ways = `${formatName("count")}, ${formatName("each-line")}, or ${formatName("strategy")} each or fill`;
      throw given.createError(`${formatName(option.name)} is only for a batch; add ${ways}`);
    }
    if (option.needsItems && (!spec.batch?.items.length || spec.batch.variables.length > 0)) {
      if (given.isDefault) continue;
      throw given.createError(
        `${formatName(option.name)} needs items to put in its place; add ${formatName("each-line")}`,
      );
    }
    const { needsOption } = option;
    if (needsOption && ![...givenOptions].some(([{ name }, { edits }]) => name === needsOption && edits.length > 0)) {
      if (given.isDefault) continue;
      throw given.createError(`${formatName(option.name)} needs ${formatName(needsOption)}; add it, or leave both out`);
    }
    const conflict = option.findConflict?.(job);
    if (conflict)
      throw given.createError(`${formatName(option.name)} does not go with ${formatName(conflict)}; leave one out`);
    try {
      for (const edit of given.edits) await edit(job, files);
    } catch (error) {
      throw given.createError(getErrorMessage(error));
    }
  }
  return job;
}
