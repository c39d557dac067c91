import type { Command } from "commander";
import { present } from "../../client/job-client.js";
import { hasEnded } from "../../model/states.js";
import { counted } from "../../model/units.js";
import type { Job } from "../../proto/gen/muster/v1/job_pb.js";
import { connectFor } from "../connect.js";
import { note } from "../failure.js";
import { showingTransfer } from "../output/transfer-line.js";
import { addConnectionOptions } from "../remote.js";
import { integer, path } from "../values.js";

interface Options {
  output?: string;
  attempt?: number;
}

export function addDownloadCommand(program: Command): void {
  const job = present(program.commands.find((command) => command.name() === "job"));
  addConnectionOptions(job.command("download <id>"))
    .description("Download a job's artifacts, or a batch's into a folder for each member.")
    .option("-o, --output <dir>", "where to put them (default: the current folder)", path)
    .option("--attempt <n>", "those of this attempt (default: the latest)", integer(1, 1_000_000))
    .action(download);
}

async function download(id: string, { output = ".", attempt }: Options, command: Command): Promise<void> {
  const muster = connectFor(command);
  const job = present((await muster.jobs.getJob({ id })).job);
  const { jobs, files } = await showingTransfer((onProgress) =>
    muster.downloadArtifacts(id, output, { attempt, onProgress }),
  );
  if (jobs === 0) throw new Error(`${id} has no artifacts${whyNone(job, attempt)}`);
  const members = job.members ? ` of ${counted(jobs, "member")}` : "";
  const caveat = job.members && !hasEnded(job) ? "; the batch has not ended, so more may come" : "";
  note(`downloaded ${counted(files, "file")}${members} to ${output}${caveat}`);
}

function whyNone(job: Job, attempt: number | undefined): string {
  if (!job.spec?.artifacts.length) return "; name the files to save with: muster run --artifact GLOB";
  if (attempt !== undefined) return ` from attempt ${attempt}; see: muster job show ${job.id}`;
  if (!hasEnded(job)) return ` yet; wait for it with: muster job wait ${job.id}`;
  return `; to see why: muster job ${job.attempt > 0 ? "logs" : "show"} ${job.id}`;
}
