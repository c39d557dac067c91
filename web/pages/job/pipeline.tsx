import { SearchX } from "lucide-preact";
import { describeCounts } from "../../../model/batches.js";
import { printable } from "../../../model/text.js";
import type { Job } from "../../../proto/gen/muster/v1/job_pb.js";
import { JobBadge } from "../../components/badge.js";
import { Empty } from "../../components/empty.js";
import { formatJobTitle, JobTable } from "../../components/job-table.js";
import { Card, Loaded, Page, Pending } from "../../components/page.js";
import { RevisionFacts } from "../../components/revision.js";
import { Pager } from "../../components/table.js";
import { useAddress } from "../../data/address.js";
import { client } from "../../data/client.js";
import { useLive } from "../../data/live.js";
import { getFilterStates, StateChoice } from "../jobs/state-choice.js";
import { ApprovalActions, JobActions } from "./actions.js";
import { GraphCard } from "./graph.js";
import { Summary } from "./job.js";
import { RetryNotice } from "./retry.js";

const TRAIL: [string, string][] = [["Pipelines", "pipelines"]];

export function PipelinePage({ id }: { id: string }) {
  const { data, error } = useLive((call) => client.jobs.getJob({ id }, call), [id]);
  const graph = useLive((call) => client.jobs.getJobGraph({ id }, call), [id]).data;
  const pipeline = data?.job;
  if (!pipeline?.members)
    return (
      <Page title="Pipeline" trail={TRAIL}>
        <Pending error={error} />
      </Page>
    );
  const unapproved = graph?.jobs.filter(({ awaitsApproval }) => awaitsApproval) ?? [];
  return (
    <Page
      title={formatJobTitle(pipeline)}
      trail={TRAIL}
      badge={<JobBadge job={pipeline} />}
      about={
        <>
          <code>{id}</code>
          <br />
          {describeCounts(pipeline.members)}
        </>
      }
      actions={<JobActions job={pipeline} />}
    >
      <RetryNotice job={pipeline} />
      {unapproved.length > 0 && <Approvals jobs={unapproved} />}
      <Summary job={pipeline} />
      {pipeline.revision && (
        <Card>
          <RevisionFacts revision={pipeline.revision} pool={pipeline.pool} />
        </Card>
      )}
      {graph && <GraphCard title="Graph" graph={graph} whenTruncated="The first" />}
      <Jobs pipelineId={id} />
    </Page>
  );
}

function Approvals({ jobs }: { jobs: Job[] }) {
  return (
    <Card title="Waiting for approval">
      {jobs.map((job) => (
        <div key={job.id} class="row apart">
          <a href={`jobs/${job.id}`}>{printable(job.name)}</a>
          <div class="row">
            <ApprovalActions job={job} inRow />
          </div>
        </div>
      ))}
    </Card>
  );
}

function Jobs({ pipelineId }: { pipelineId: string }) {
  const { state = "", page = "" } = useAddress().query;
  const request = { pipelineId, states: getFilterStates(state), pageToken: page };
  const live = useLive((call) => client.jobs.listJobs(request, call), [pipelineId, state, page]);
  return (
    <Card title="Jobs" actions={<StateChoice />} flush>
      <Loaded live={live}>
        {({ jobs, nextPageToken }) => (
          <>
            <JobTable
              jobs={nextPageToken || page ? jobs : jobs.toReversed()}
              inPipeline
              empty={<Empty title="No job is in this state" icon={SearchX} />}
            />
            <Pager next={nextPageToken} />
          </>
        )}
      </Loaded>
    </Card>
  );
}
