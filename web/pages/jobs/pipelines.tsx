import { SearchX, Workflow } from "lucide-preact";
import { Copyable } from "../../components/copyable.js";
import { Empty } from "../../components/empty.js";
import { SearchBox, SubmitterChoice } from "../../components/filters.js";
import { JobTable } from "../../components/job-table.js";
import { Card, Loaded, Page } from "../../components/page.js";
import { PoolFilter } from "../../components/pool-field.js";
import { Pager } from "../../components/table.js";
import { useAddress } from "../../data/address.js";
import { client } from "../../data/client.js";
import { choosePollInterval, useLive } from "../../data/live.js";
import { getFilterStates, StateChoice } from "./state-choice.js";

export function PipelinesPage() {
  const { state = "", pool = "", q = "", by = "", page = "" } = useAddress().query;
  const request = {
    pipelines: true,
    states: getFilterStates(state),
    pool,
    search: q.trim(),
    mine: by === "me",
    pageToken: page,
  };
  const live = useLive(
    (call) => client.jobs.listJobs(request, call),
    [state, pool, q, by, page],
    choosePollInterval(q),
  );
  const isFiltered = Boolean(state || pool || q || by || page);
  return (
    <Page title="Pipelines">
      <div class="row">
        <StateChoice />
        <SubmitterChoice />
        <SearchBox label="Search by name, ID, submitter or schedule" />
        <PoolFilter />
      </div>
      <Card flush>
        <Loaded live={live}>
          {({ jobs, nextPageToken }) => (
            <>
              <JobTable jobs={jobs} ofPipelines empty={isFiltered ? <NoMatch /> : <NoneYet />} />
              <Pager next={nextPageToken} />
            </>
          )}
        </Loaded>
      </Card>
    </Page>
  );
}

function NoMatch() {
  return (
    <Empty title="No pipeline matches" icon={SearchX}>
      Try other filters, or <a href="pipelines">see every pipeline</a>.
    </Empty>
  );
}

function NoneYet() {
  return (
    <Empty title="No pipelines yet" icon={Workflow} action={<Copyable what="command" text="muster submit jobs.yaml" />}>
      Each job file that is submitted appears here, and so does each tick of a schedule.
    </Empty>
  );
}
