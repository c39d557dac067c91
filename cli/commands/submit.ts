import { basename } from "node:path";
import type { Command } from "commander";
import { VARIABLE } from "../../model/options/value-types.js";
import { parseName } from "../../model/readers/job-values.js";
import { printable, truncate } from "../../model/text.js";
import { addRemoteCommand } from "../flags/remote.js";
import { nonEmpty, onlyOnce, parser } from "../flags/values.js";
import { type RequestedJob, type SubmitFlags, submitAndFollow } from "../submitting/submit.js";
import { addSubmitFlags } from "./run.js";

interface FileFlags extends SubmitFlags {
  env?: Record<string, string>;
  pool?: string;
  name?: string;
  only?: string[];
}

const MAX_DEFAULT_NAME_LENGTH = 100;

export function addSubmitCommand(program: Command): void {
  const description = "Submit the jobs of a YAML or JSON file as one pipeline, all or none, and follow them like run.";
  const addVariable = (text: string, before?: Record<string, string>) => ({
    ...before,
    ...parser(VARIABLE.parse)(text),
  });
  const addJob = (text: string, before: string[] = []) => [...before, nonEmpty(text)];
  addSubmitFlags(addRemoteCommand(program, "submit", description))
    .argument("<file>", "the job file, or - for stdin", nonEmpty)
    .option("-e, --env <name=value>", "set a variable in every job, over the file's; may be repeated", addVariable)
    .option("--pool <pool>", "run every job in this pool, whatever the file says", onlyOnce(nonEmpty))
    .option("--name <name>", "the pipeline's name (default: the file's)", parser(parseName))
    .option("--only <job>", "only this job, with all that it needs; may be repeated", addJob)
    .action(submit);
}

async function submit(file: string, flags: FileFlags, command: Command): Promise<void> {
  const jobs = (await loadJobFile(file, flags.only)).map(({ spec, inputs }) => ({
    spec: { ...spec, env: { ...spec.env, ...flags.env }, pool: flags.pool ?? spec.pool ?? "" },
    inputs,
  }));
  const name = flags.name ?? (file === "-" ? "" : truncate(printable(basename(file)), MAX_DEFAULT_NAME_LENGTH));
  await submitAndFollow(command, flags, jobs, { name });
}

/** Imports the YAML parser on demand, so that other commands start without it. */
export async function loadJobFile(file: string, only?: string[]): Promise<RequestedJob[]> {
  const { readJobFile } = await import("../specs/job-file.js");
  return readJobFile(file, only);
}
