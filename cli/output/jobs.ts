import { requireField } from "../../client/connection/replies.js";
import { isPipelineId } from "../../model/ids.js";
import { listDisplayedFields } from "../../model/spec/display.js";
import { getArgv } from "../../model/spec/kinds.js";
import { toJobStateName } from "../../model/states.js";
import { formatCommandLine, printable } from "../../model/text.js";
import { counted } from "../../model/units.js";
import { formatPeakMemory, formatProcessorTime } from "../../model/usage.js";
import { type Job, JobSchema, JobState } from "../../proto/gen/muster/v1/job_pb.js";
import type { OutputOptions } from "../flags/remote.js";
import { formatAgo, formatElapsed, formatTimestamp, stateCell } from "./cells.js";
import { type Cell, type Columns, formatTable, printList, printOne, type ResourceView } from "./print.js";

const MAX_LABEL_PART_LENGTH = 40;

/** The job has cells of its own for the fields that are left out here. */
const SPEC_CELLS: Columns<Job> = Object.fromEntries(
  listDisplayedFields(["pool", "ready", "batch.count"]).map(({ label, format }) => [
    label,
    ({ spec }: Job) => spec && [format(spec) ?? []].flat().join(", "),
  ]),
);

export const JOB: ResourceView<typeof JobSchema> = {
  schema: JobSchema,
  none: "no jobs match; run one with: muster run -- COMMAND",
  columns: {
    ID: (job) => job.id,
    NAME: (job) => (job.member ? `${job.name} [${formatJobLabel(job, false)}]` : job.name),
    POOL: formatPools,
    STATE: jobStateCell,
    AGENT: (job) => job.agentName,
    SUBMITTED: (job) => formatAgo(job.createdAt),
    BY: (job) => job.submittedBy,
    TOOK: formatElapsed,
    REASON: (job) => (job.ready && !job.cancelRequested ? "ready" : job.reason),
  },
  fields: {
    ID: (job) => job.id,
    Name: (job) => job.name,
    Command: ({ spec }) => spec && formatCommandLine(getArgv(spec)),
    Batch: ({ member }) => member && `${member.batchId}, index ${member.index} of ${member.count}`,
    Item: ({ member }) => member?.item,
    Members: ({ id, members }) => (isPipelineId(id) ? undefined : members?.total),
    Inherited: ({ inheritedMembers }) =>
      inheritedMembers > 0
        ? `the artifacts of ${counted(inheritedMembers, "member")} that it did not run again`
        : undefined,
    Pipeline: (job) => job.pipelineId,
    "Retry of": (job) => job.retryOf,
    "Retried as": (job) => job.retriedAs,
    Pool: formatPools,
    ...SPEC_CELLS,
    State: jobStateCell,
    "Approved by": (job) => job.approvedBy,
    Ready: formatReadiness,
    Reason: (job) => job.reason,
    "Exit code": (job) => job.exitCode,
    Agent: (job) => job.agentName,
    Submitted: (job) => `${formatTimestamp(job.createdAt)} by ${job.submittedBy}`,
    Schedule: (job) => job.schedule,
    Took: formatElapsed,
    "CPU time": (job) => formatProcessorTime(job.usage),
    "Peak memory": (job) => formatPeakMemory(job.usage),
  },
  sections: ({ attempts, events }) => ({
    Attempts: formatTable(
      {
        NUMBER: (attempt) => attempt.number,
        AGENT: (attempt) => attempt.agentName,
        STATE: (attempt) => stateCell(attempt.state),
        TOOK: formatElapsed,
        CPU: (attempt) => formatProcessorTime(attempt.usage),
        MEMORY: (attempt) => formatPeakMemory(attempt.usage),
        REASON: (attempt) => attempt.reason,
      },
      attempts,
    ),
    Events: formatTable(
      {
        TIME: ({ time }) => formatTimestamp(time),
        STATE: ({ state }) => stateCell(state),
        CAUSE: ({ cause }) => cause,
      },
      events,
    ),
  }),
};

/** Shows a pipeline with a table of its jobs. */
export function printPipeline(pipeline: Job, jobs: Job[]): void {
  printOne({ ...JOB, sections: () => ({ Jobs: formatTable(JOB.columns, jobs) }) }, pipeline, {});
}

function formatPools({ pool, pools }: Job): string {
  return pool || pools.join(",");
}

function jobStateCell({ state, skipped, failureAllowed }: Job): Cell {
  if (skipped) return { text: "skipped", colour: "dim" };
  return failureAllowed ? { text: `${toJobStateName(state)} (allowed)`, colour: "yellow" } : stateCell(state);
}

/** The agent writes what keeps a probe from passing, such as a port that another job holds, to the job's log. */
function formatReadiness({ id, spec, state, ready }: Job): string | undefined {
  if (!spec?.ready) return undefined;
  if (ready) return `yes, by ${spec.ready}`;
  return `no, by ${spec.ready}${state === JobState.RUNNING ? `; to see why: muster job logs ${id}` : ""}`;
}

/** With `--json`, a command that was about one job prints an object, and not an array. */
export function printJobs(jobs: Job[], isOne: boolean, output: OutputOptions, view = JOB): void {
  if (output.json && isOne) printOne(view, requireField(jobs[0]), output);
  else printList(view, jobs, output);
}

/** Labels a job among others that are followed with it. If they are all members of one batch, its name is left out. */
export function formatJobLabel({ name, member }: Job, withName: boolean): string {
  const parts = member ? [withName && name, String(member.index), member.item ?? member.targetAgentName] : [name];
  return parts.flatMap((part) => (part ? printable(shorten(part)) : [])).join(" ");
}

/** Members' items tend to differ at their ends, as paths and a matrix's last variable do, so the middle is cut. */
function shorten(part: string): string {
  const chars = [...part];
  if (chars.length <= MAX_LABEL_PART_LENGTH) return part;
  const half = MAX_LABEL_PART_LENGTH / 2;
  return `${chars.slice(0, half - 1).join("")}…${chars.slice(-half).join("")}`;
}
