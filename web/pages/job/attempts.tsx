import { printable } from "../../../model/text.js";
import { formatSize } from "../../../model/units.js";
import { formatPeakMemory, formatProcessorTime } from "../../../model/usage.js";
import type { Attempt, Job } from "../../../proto/gen/muster/v1/job_pb.js";
import { StateBadge } from "../../components/badge.js";
import { DownloadButton } from "../../components/download-button.js";
import { Card } from "../../components/page.js";
import { AgentLink } from "../../components/place-links.js";
import { NameCell, Table } from "../../components/table.js";
import { formatElapsed } from "../../components/time.js";
import { buildLink } from "../../data/address.js";
import { client } from "../../data/client.js";
import { useLive } from "../../data/live.js";

// An attempt's artifacts are stored before it ends, and only those of a lost attempt can come later, so this polls
// rarely.
const ARTIFACTS_POLL_MS = 60_000;

export function Attempts({ job }: { job: Job }) {
  const savesFiles = Boolean(job.spec?.artifacts.length);
  // The summary already has the figures of an only attempt.
  const comparesUsage = job.attempts.length > 1 && job.usage !== undefined;
  const renderName = ({ number, reason }: Attempt) => (
    <NameCell name={`Attempt ${number}`} link={buildLink(`jobs/${job.id}`, { attempt: String(number) })}>
      {printable(reason)}
    </NameCell>
  );
  return (
    <Card title="Attempts" flush>
      <Table
        rows={job.attempts.toReversed()}
        getKey={({ number }) => number}
        columns={[
          { title: "Attempt", kind: "main", cell: renderName },
          { title: "State", cell: ({ state }) => <StateBadge state={state} /> },
          {
            title: "Agent",
            cell: ({ agentId, agentName }) => <AgentLink pool={job.pool} agentId={agentId} agentName={agentName} />,
          },
          { title: "Duration", kind: "number", cell: formatElapsed },
          comparesUsage && { title: "CPU time", kind: "number", cell: ({ usage }) => formatProcessorTime(usage) },
          comparesUsage && { title: "Peak memory", kind: "number", cell: ({ usage }) => formatPeakMemory(usage) },
          savesFiles && {
            title: "Artifacts",
            cell: ({ number, endedAt }) => endedAt && <Artifacts id={job.id} attempt={number} />,
          },
        ]}
      />
    </Card>
  );
}

function Artifacts({ id, attempt }: { id: string; attempt: number }) {
  const { data } = useLive(
    (call) => client.files.listArtifacts({ id, attempt }, call),
    [id, attempt],
    ARTIFACTS_POLL_MS,
  );
  const [saved] = data?.artifacts ?? [];
  if (!saved) return <span class="muted">{data && "None"}</span>;
  return (
    <DownloadButton url={client.downloadUrl(id, "artifacts", attempt)} small>
      <span class="visually-hidden">Download the artifacts of attempt {attempt}, </span>
      {formatSize(Number(saved.size))}
    </DownloadButton>
  );
}
