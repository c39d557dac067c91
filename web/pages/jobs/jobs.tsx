import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { SearchX } from "lucide-preact";
import { isBatchId, isPipelineId } from "../../../model/ids.js";
import { isFinal, toJobStateName } from "../../../model/states.js";
import { Copyable } from "../../components/copyable.js";
import { Empty } from "../../components/empty.js";
import { EndedChoice, SearchBox, SubmitterChoice, useTimeWindow } from "../../components/filters.js";
import { JobTable } from "../../components/job-table.js";
import { Card, Loaded, Page } from "../../components/page.js";
import { PoolFilter } from "../../components/pool-field.js";
import { Pager } from "../../components/table.js";
import { useAddress } from "../../data/address.js";
import { client } from "../../data/client.js";
import { choosePollInterval, useLive } from "../../data/live.js";
import { hasRoleInPool } from "../../data/rights.js";
import { RunButton } from "./run.js";
import { getFilterStates, StateChoice } from "./state-choice.js";

export function JobsPage() {
  const { state = "", pool = "", q = "", by = "", page = "" } = useAddress().query;
  const search = q.trim();
  const span = useTimeWindow();
  const states = getFilterStates(state);
  const showsEnded = states.some((one) => isFinal(toJobStateName(one)));
  const endedWithinMs = showsEnded && span.isChosen ? span.ms : undefined;
  const request = {
    states,
    pool,
    search,
    mine: by === "me",
    endedWithin: endedWithinMs === undefined ? undefined : durationFromMs(endedWithinMs),
    pageToken: page,
    // A filter looks for jobs, and would miss a failed member of a batch that is still running.
    foldBatches: !state && (!search || isBatchId(search) || isPipelineId(search)),
  };
  const live = useLive(
    (call) => client.jobs.listJobs(request, call),
    [state, pool, search, by, endedWithinMs, page],
    choosePollInterval(search),
  );
  const empty =
    state || pool || search || by || page ? (
      <Empty title="No job matches" icon={SearchX}>
        Try other filters, or <a href="jobs">see every job</a>.
      </Empty>
    ) : (
      <Empty
        title="No jobs yet"
        action={hasRoleInPool("operator") && <Copyable what="command" text="muster run -- echo hello" />}
      >
        A job appears here as soon as it is submitted.
      </Empty>
    );
  return (
    <Page title="Jobs" actions={<RunButton />}>
      <div class="row">
        <StateChoice />
        <SubmitterChoice />
        <SearchBox label="Search by name, ID, item, agent or submitter" />
        <PoolFilter />
        {showsEnded && <EndedChoice />}
      </div>
      <Card flush>
        <Loaded live={live}>
          {({ jobs, nextPageToken }) => (
            <>
              <JobTable jobs={jobs} empty={empty} />
              <Pager next={nextPageToken} />
            </>
          )}
        </Loaded>
      </Card>
    </Page>
  );
}
