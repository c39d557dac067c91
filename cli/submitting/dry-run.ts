import { requireField } from "../../client/connection/replies.js";
import type { JobClient, JobInit } from "../../client/job-client.js";
import { listDisplayedFields } from "../../model/spec/display.js";
import { getArgv } from "../../model/spec/kinds.js";
import { formatCommandLine, printable } from "../../model/text.js";
import { counted } from "../../model/units.js";
import { type Preview, PreviewSchema } from "../../proto/gen/muster/v1/job_service_pb.js";
import type { OutputOptions } from "../flags/remote.js";
import { printJson, printLines, toProtoJson } from "../output/print.js";
import { note } from "../terminal/failure.js";
import { listJobInputs } from "./inputs.js";
import { sendWithCommits } from "./own-git.js";

const SHOWN_ITEMS = 50;

/** Has the server check the jobs, and says what each would make, where it would go and which files would travel. */
export async function dryRun(
  muster: JobClient,
  requested: { spec: JobInit; inputs: string[] }[],
  { json }: OutputOptions,
): Promise<void> {
  const specs = requested.map(({ spec }) => spec);
  const { previews } = await sendWithCommits(specs, (jobs) => muster.jobs.previewJobs({ jobs }));
  const described: object[] = [];
  for (const [index, preview] of previews.entries()) {
    const files = await listJobInputs(requested[index]?.inputs ?? []);
    const items = specs[index]?.batch?.items ?? [];
    if (json) described.push(Object.assign({}, toProtoJson({ schema: PreviewSchema }, preview), { files, items }));
    else printLines(formatPreview(preview, items, files).map(printable));
  }
  if (json) printJson(described);
  const refused = previews.find((preview) => preview.refused);
  if (refused) throw new Error(`it would be refused: ${refused.obstacle}`);
  note("that was a dry run; nothing was submitted");
}

function formatPreview(preview: Preview, items: string[], files: string[]): string[] {
  const { jobs, targets, obstacle, refused } = preview;
  const spec = requireField(preview.spec);
  const details = [
    ["run", formatCommandLine(getArgv(spec))],
    // The first line has the pool and the number of jobs.
    ...listDisplayedFields(["pool", "batch.count", "env"]).flatMap(({ label, format }) =>
      [format(spec) ?? []].flat().map((text) => [label.toLowerCase(), text]),
    ),
    // Elsewhere only their names are shown, but here the user checks what they have just given.
    ...Object.entries(spec.env).map(([name, value]) => ["variable", `${name}=${formatCommandLine([value])}`]),
    ...items.slice(0, SHOWN_ITEMS).map((item) => ["item", item]),
    ...(items.length > SHOWN_ITEMS ? [["item", `and ${items.length - SHOWN_ITEMS} more, which --json lists`]] : []),
    ...targets.map(({ agentName, count, offline }) => [
      "target",
      `${agentName}: ${offline ? "offline" : counted(count, "job")}`,
    ]),
    ...files.map((file) => ["input", file]),
    ...(obstacle && !refused ? [["warning", obstacle]] : []),
  ];
  const width = details.reduce((widest, [label = ""]) => Math.max(widest, label.length), "warning".length);
  return [
    `${spec.name}: ${counted(jobs, "job")} in pool ${spec.pool}`,
    ...details.map(([label = "", text]) => `  ${label.padEnd(width)}  ${text}`),
  ];
}
