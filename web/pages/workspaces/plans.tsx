import { FileDiff } from "lucide-preact";
import { describePlanKind, describePlanOrigin, listBehindNotices } from "../../../model/plans.js";
import { Empty } from "../../components/empty.js";
import { Choice } from "../../components/filters.js";
import { Notice } from "../../components/notice.js";
import { Card, Loaded, Page } from "../../components/page.js";
import { RevisionCell } from "../../components/revision.js";
import { NameCell, Pager, Table } from "../../components/table.js";
import { Time } from "../../components/time.js";
import { useAddress } from "../../data/address.js";
import { client } from "../../data/client.js";
import { SLOW_POLL_MS, useLive } from "../../data/live.js";
import { ChangeCounts, PlanBadge } from "../plan/status.js";

export function PlansPage() {
  const { show, page: pageToken = "" } = useAddress().query;
  const pending = show !== "all";
  const live = useLive((call) => client.terraform.listPlans({ pending, pageToken }, call), [pending, pageToken]);
  const workspaces = useLive((call) => client.terraform.listWorkspaces({}, call), [], SLOW_POLL_MS).data?.workspaces;
  const empty = pending ? (
    <Empty title="No plan is pending" icon={FileDiff}>
      A plan with changes shows here until it is applied, discarded or stale.
    </Empty>
  ) : (
    <Empty title="No plans yet" icon={FileDiff} />
  );
  return (
    <Page title="Plans" about="The plans of all your workspaces, newest first.">
      {listBehindNotices(workspaces ?? []).map((notice) => (
        <Notice key={notice} tone="warn">
          {notice}
        </Notice>
      ))}
      <div class="row">
        <Choice
          label="Filter by status"
          name="show"
          options={[
            ["", "Pending"],
            ["all", "All"],
          ]}
        />
      </div>
      <Card flush>
        <Loaded live={live}>
          {({ plans, nextPageToken }) => (
            <>
              <Table
                rows={plans}
                getKey={({ id }) => id}
                empty={empty}
                columns={[
                  {
                    title: "Workspace",
                    kind: "main",
                    cell: (plan) => (
                      <NameCell name={plan.workspace} link={`plans/${plan.id}`}>
                        {`${describePlanKind(plan)} by ${describePlanOrigin(plan)}`}
                      </NameCell>
                    ),
                  },
                  { title: "Status", cell: (plan) => <PlanBadge plan={plan} /> },
                  plans.some(({ revision }) => revision) && {
                    title: "Commit",
                    cell: ({ revision }) => <RevisionCell revision={revision} />,
                  },
                  { title: "Changes", cell: ({ summary }) => summary && <ChangeCounts summary={summary} /> },
                  { title: "Planned", kind: "number", cell: ({ createdAt }) => <Time at={createdAt} /> },
                ]}
              />
              <Pager next={nextPageToken} />
            </>
          )}
        </Loaded>
      </Card>
    </Page>
  );
}
