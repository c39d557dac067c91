import { formatResourceCount } from "../../../model/resource-count.js";
import { Action } from "../../components/action.js";
import { Card } from "../../components/page.js";
import { NameCell, Table } from "../../components/table.js";
import { Time } from "../../components/time.js";
import { client } from "../../data/client.js";
import { useLive } from "../../data/live.js";
import { hasRole } from "../../data/rights.js";

/** Shown only while there is a workspace to undelete. */
export function DeletedWorkspaces() {
  const workspaces = useLive((call) => client.terraform.listDeletedWorkspaces({}, call), []).data?.workspaces;
  if (!workspaces?.length) return null;
  return (
    <Card title="Recently deleted" flush>
      <Table
        rows={workspaces}
        getKey={({ id }) => id}
        empty={null}
        columns={[
          {
            title: "Workspace",
            kind: "main",
            cell: ({ name, pool, deletedBy }) => (
              <NameCell name={name}>{`${pool || "No pool"}, deleted by ${deletedBy}`}</NameCell>
            ),
          },
          {
            title: "Resources",
            kind: "number",
            cell: ({ state }) => (state ? formatResourceCount(state) : "–"),
          },
          { title: "Deleted", kind: "number", cell: ({ deletedAt }) => <Time at={deletedAt} /> },
          { title: "Goes for good", kind: "number", cell: ({ expiresAt }) => <Time at={expiresAt} /> },
          {
            title: "Actions",
            kind: "actions",
            cell: ({ name, id, pool }) =>
              hasRole("admin", { pool }) && (
                <Action label="Undelete" subject={name} run={() => client.terraform.undeleteWorkspace({ name, id })} />
              ),
          },
        ]}
      />
    </Card>
  );
}
