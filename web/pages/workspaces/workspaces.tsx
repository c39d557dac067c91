import { Layers, Plus } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { formatWorkspaceEngine } from "../../../model/plans.js";
import { formatResourceCount } from "../../../model/resource-count.js";
import type { Workspace } from "../../../proto/gen/muster/v1/terraform_service_pb.js";
import { Badge } from "../../components/badge.js";
import { Empty } from "../../components/empty.js";
import { SearchBox } from "../../components/filters.js";
import { Card, Loaded, Page } from "../../components/page.js";
import { NameCell, Table } from "../../components/table.js";
import { Time } from "../../components/time.js";
import { useAddress } from "../../data/address.js";
import { client } from "../../data/client.js";
import { useLive } from "../../data/live.js";
import { hasRoleInPool } from "../../data/rights.js";
import { PlanBadge } from "../plan/status.js";
import { DeletedWorkspaces } from "./deleted.js";
import { Policies } from "./policies.js";

export function WorkspacesPage() {
  const { q = "" } = useAddress().query;
  const live = useLive((call) => client.terraform.listWorkspaces({}, call), []);
  const workspaces =
    live.data?.workspaces.filter(({ name }) => name.toLowerCase().includes(q.trim().toLowerCase())) ?? [];
  const mayCreate = hasRoleInPool("operator");
  const empty = q ? (
    <Empty title="No workspace matches" icon={Layers}>
      Try part of a name.
    </Empty>
  ) : (
    <Empty title="No workspaces yet" icon={Layers}>
      {mayCreate
        ? "Choose “New workspace”, and then plan it from your configuration's folder."
        : "An operator of a pool can create one."}
    </Empty>
  );
  return (
    <Page
      title="Workspaces"
      about="Each holds the state and the plans of one Terraform or OpenTofu configuration."
      actions={
        mayCreate && (
          <a class="button primary" href="workspaces/_new">
            <Plus /> New workspace
          </a>
        )
      }
    >
      <div class="row">
        <SearchBox label="Search by name" />
      </div>
      <Card flush>
        <Loaded live={live}>{() => <WorkspaceTable workspaces={workspaces} empty={empty} />}</Loaded>
      </Card>
      <Policies />
      <DeletedWorkspaces />
    </Page>
  );
}

export function WorkspaceTable({ workspaces, empty }: { workspaces: Workspace[]; empty: ComponentChildren }) {
  return (
    <Table
      rows={workspaces}
      getKey={({ name }) => name}
      empty={empty}
      columns={[
        {
          title: "Workspace",
          kind: "main",
          cell: ({ name, settings }) => (
            <NameCell name={name} link={`workspaces/${name}`}>
              {settings?.pool}
            </NameCell>
          ),
        },
        { title: "Latest plan", cell: renderLatestPlan },
        {
          title: "Lock",
          cell: (workspace) => (workspace.lock ? <LockBadge workspace={workspace} /> : <span class="muted">Free</span>),
        },
        { title: "Engine", cell: formatWorkspaceEngine },
        {
          title: "Resources",
          kind: "number",
          cell: ({ state }) => (state ? formatResourceCount(state) : "–"),
        },
        {
          title: "State changed",
          kind: "number",
          cell: ({ state }) => <Time at={state?.createdAt} />,
        },
      ]}
    />
  );
}

function renderLatestPlan({ latestPlan }: Workspace) {
  if (!latestPlan) return <span class="muted">–</span>;
  return (
    <a href={`plans/${latestPlan.id}`}>
      <PlanBadge plan={latestPlan} />
    </a>
  );
}

export function LockBadge({ workspace: { lock } }: { workspace: Workspace }) {
  if (!lock) return null;
  return lock.held ? <Badge label="Held" tone="bad" /> : <Badge label="Locked" tone="warn" />;
}
