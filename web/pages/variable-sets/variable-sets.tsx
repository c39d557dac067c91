import { Braces, Plus } from "lucide-preact";
import { truncate } from "../../../model/text.js";
import { counted } from "../../../model/units.js";
import { listVariables } from "../../../model/variable-sets.js";
import { Empty } from "../../components/empty.js";
import { Card, Loaded, Page } from "../../components/page.js";
import { NameCell, Table } from "../../components/table.js";
import { Time } from "../../components/time.js";
import { client } from "../../data/client.js";
import { useLive } from "../../data/live.js";
import { hasRoleInPool } from "../../data/rights.js";

const MAX_PATTERNS_LENGTH = 40;

export function VariableSetsPage() {
  const live = useLive((call) => client.variableSets.listVariableSets({}, call), []);
  const mayCreate = hasRoleInPool("operator");
  return (
    <Page
      title="Variable sets"
      about="Each gives variables to the workspaces of its pool whose names match."
      actions={
        mayCreate && (
          <a class="button primary" href="variable-sets/_new">
            <Plus /> New variable set
          </a>
        )
      }
    >
      <Card flush>
        <Loaded live={live}>
          {({ variableSets }) => (
            <Table
              rows={variableSets}
              getKey={({ name }) => name}
              empty={
                <Empty title="No variable sets yet" icon={Braces}>
                  {mayCreate ? "Choose “New variable set”" : "Ask an operator for one"}, to set a variable once for many
                  workspaces.
                </Empty>
              }
              columns={[
                {
                  title: "Variable set",
                  kind: "main",
                  cell: ({ name, pool }) => (
                    <NameCell name={name} link={`variable-sets/${name}`}>
                      {pool}
                    </NameCell>
                  ),
                },
                {
                  title: "Workspaces",
                  cell: (set) => <code>{truncate(set.workspacePatterns.join(", "), MAX_PATTERNS_LENGTH)}</code>,
                },
                { title: "Used by", cell: ({ usedBy }) => counted(usedBy.length, "workspace") },
                { title: "Variables", kind: "number", cell: ({ values }) => listVariables(values).length },
                { title: "Changed", kind: "number", cell: ({ updatedAt }) => <Time at={updatedAt} /> },
              ]}
            />
          )}
        </Loaded>
      </Card>
    </Page>
  );
}
