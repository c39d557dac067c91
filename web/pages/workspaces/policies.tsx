import { counted } from "../../../model/units.js";
import { Badge, Tags } from "../../components/badge.js";
import { Card } from "../../components/page.js";
import { NameCell, Table } from "../../components/table.js";
import { Time } from "../../components/time.js";
import { client } from "../../data/client.js";
import { SLOW_POLL_MS, useLive } from "../../data/live.js";

/** Shown only while there is a policy. */
export function Policies() {
  const policies = useLive((call) => client.policies.listPolicies({}, call), [], SLOW_POLL_MS).data?.policies;
  if (!policies?.length) return null;
  return (
    <Card title="Policies" flush>
      <Table
        rows={policies}
        getKey={({ name }) => name}
        columns={[
          {
            title: "Policy",
            kind: "main",
            cell: ({ name, files, updatedBy }) => (
              <NameCell name={name}>{`${counted(files.length, "file")}, set by ${updatedBy}`}</NameCell>
            ),
          },
          {
            title: "Level",
            cell: ({ advisory }) => (
              <Badge label={advisory ? "Advisory" : "Mandatory"} tone={advisory ? "quiet" : "busy"} />
            ),
          },
          { title: "Workspaces", kind: "text", cell: ({ workspaces }) => <Tags tags={workspaces} /> },
          { title: "Pool", cell: ({ pool }) => pool || "Every pool" },
          { title: "Set", kind: "number", cell: ({ updatedAt }) => <Time at={updatedAt} /> },
        ]}
      />
    </Card>
  );
}
