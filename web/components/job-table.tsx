import type { ComponentChildren } from "preact";
import { countEnded, describeCounts } from "../../model/batches.js";
import { printable } from "../../model/text.js";
import { type Job, JobState } from "../../proto/gen/muster/v1/job_pb.js";
import { JobBadge } from "./badge.js";
import { AgentLink } from "./place-links.js";
import { RevisionCell } from "./revision.js";
import { NameCell, Table } from "./table.js";
import { formatElapsed, Time } from "./time.js";

interface JobTableProps {
  jobs: Job[];
  empty: ComponentChildren;
  inBatch?: boolean;
  inPipeline?: boolean;
  ofPipelines?: boolean;
}

export function JobTable({ jobs, empty, inBatch, inPipeline, ofPipelines }: JobTableProps) {
  const showsSubmission = !inBatch && !inPipeline;
  return (
    <Table
      rows={jobs}
      getKey={(job) => job.id}
      empty={empty}
      columns={[
        {
          title: ofPipelines ? "Pipeline" : "Job",
          kind: "main",
          cell: (job) => (
            <NameCell name={formatJobTitle(job)} link={`${ofPipelines ? "pipelines" : "jobs"}/${job.id}`}>
              {summarizeJob(job)}
            </NameCell>
          ),
        },
        { title: "State", cell: (job) => <JobBadge job={job} /> },
        jobs.some(({ revision }) => revision) && {
          title: "Commit",
          cell: ({ revision }) => <RevisionCell revision={revision} />,
        },
        !inBatch && { title: "Pool", cell: (job) => job.pool || job.pools.join(", ") },
        !ofPipelines && { title: "Agent", cell: renderAgentCell },
        showsSubmission && {
          title: "By",
          cell: (job) =>
            job.schedule ? <a href={`schedules/${job.schedule}`}>schedule {job.schedule}</a> : job.submittedBy,
        },
        { title: "Duration", kind: "number", cell: formatElapsed },
        showsSubmission && { title: "Submitted", kind: "number", cell: (job) => <Time at={job.createdAt} /> },
      ]}
    />
  );
}

export function formatJobTitle({ name, member }: Job): string {
  return printable(member ? `${name} #${member.index}` : name);
}

/** Whether the reason says more than the job's state and agent, which already show that it has started or succeeded. */
export function hasNotableReason({ state, reason, cancelRequested, waitsForDisk, agentOffline }: Job): boolean {
  if (state === JobState.RUNNING) return cancelRequested || waitsForDisk || agentOffline;
  return reason !== "" && state !== JobState.SUCCEEDED;
}

function summarizeJob(job: Job): string {
  const { id, members, member, reason } = job;
  if (members) return describeCounts(members) + (job.retriedAs ? " · retried" : "");
  const why = hasNotableReason(job) ? reason : "";
  return printable([member?.item, why, job.retriedAs && "retried"].filter(Boolean).join(" · ")) || id;
}

function renderAgentCell({ members, pool, agentId, agentName }: Job) {
  if (members)
    return (
      <span class="muted">
        batch, {countEnded(members)} of {members.total} done
      </span>
    );
  return agentId ? <AgentLink pool={pool} agentId={agentId} agentName={agentName} /> : <span class="muted">–</span>;
}
