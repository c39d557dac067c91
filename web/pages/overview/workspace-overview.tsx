import { Layers } from "lucide-preact";
import { Empty } from "../../components/empty.js";
import { Card, Loaded, Page } from "../../components/page.js";
import { RightList } from "../../components/rights.js";
import { client } from "../../data/client.js";
import { useLive } from "../../data/live.js";
import { getCurrentUser } from "../../data/session.js";
import { WorkspaceTable } from "../workspaces/workspaces.js";
import { Concerns } from "./concerns.js";

const POLL_MS = 5000;

/** The home of someone whose rights are all on workspaces, for whom the figures of pools would be empty. */
export function WorkspaceOverviewPage() {
  const concerns = useLive((call) => client.activity.listConcerns({}, call), [], POLL_MS);
  const workspaces = useLive((call) => client.terraform.listWorkspaces({}, call), [], POLL_MS);
  const { rights = [], membership } = getCurrentUser() ?? {};
  const empty = (
    <Empty title="None of your workspaces exists yet" icon={Layers}>
      An operator of a pool can create one whose name your access covers.
    </Empty>
  );
  return (
    <Page title="Overview">
      <div class="split">
        <Card title="Needs attention" flush>
          <Loaded live={concerns}>
            {(data) => (
              <Concerns
                concerns={data.concerns}
                kinds="Plans to approve, held workspaces, and stuck jobs and schedules"
              />
            )}
          </Loaded>
        </Card>
        <Card title="Your access">
          <RightList rights={rights} />
          {membership && <small>Your teams: {membership.teams.join(", ")}</small>}
        </Card>
      </div>
      <Card title="Your workspaces" flush>
        <Loaded live={workspaces}>{(data) => <WorkspaceTable workspaces={data.workspaces} empty={empty} />}</Loaded>
      </Card>
    </Page>
  );
}
