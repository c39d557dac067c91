import type { Command } from "commander";
import { remoteCommand } from "../remote.js";
import { type Manner, submitAndFollow, type WantedJob } from "../submitting.js";
import { nonEmpty } from "../values.js";
import { addMannerFlags } from "./run.js";

export function addSubmitCommand(program: Command): void {
  const description = "Submit the jobs of a YAML or JSON file, all or none, and follow them like run.";
  addMannerFlags(remoteCommand(program, "submit", description))
    .argument("<file>", "the job file, or - for stdin", nonEmpty)
    .action(async (file: string, manner: Manner, command: Command) => {
      await submitAndFollow(command, manner, await jobsFromFile(file));
    });
}

/** Only this loads the YAML parser, so that other commands start without it. */
export async function jobsFromFile(file: string): Promise<WantedJob[]> {
  const { readJobFile } = await import("../specs/job-file/read.js");
  return readJobFile(file);
}
