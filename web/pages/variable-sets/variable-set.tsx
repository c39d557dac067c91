import { Settings } from "lucide-preact";
import { printable } from "../../../model/text.js";
import { counted } from "../../../model/units.js";
import { listVariables } from "../../../model/variable-sets.js";
import type { VariableSet } from "../../../proto/gen/muster/v1/variable_set_service_pb.js";
import { Action } from "../../components/action.js";
import { Empty } from "../../components/empty.js";
import { Facts } from "../../components/facts.js";
import { Card, Page, Pending } from "../../components/page.js";
import { PoolLink, WorkspaceLinks } from "../../components/place-links.js";
import { Time } from "../../components/time.js";
import { VariableTable } from "../../components/variable-table.js";
import { useAddress } from "../../data/address.js";
import { client } from "../../data/client.js";
import { useLive } from "../../data/live.js";
import { hasRole } from "../../data/rights.js";

export const TRAIL: [string, string][] = [["Variable sets", "variable-sets"]];

export function VariableSetPage({ name }: { name: string }) {
  const { data, error } = useLive((call) => client.variableSets.getVariableSet({ name }, call), [name]);
  const set = data?.variableSet;
  if (!set)
    return (
      <Page title="Variable set" trail={TRAIL}>
        <Pending error={error} />
      </Page>
    );
  const isOperator = hasRole("operator", { pool: set.pool });
  const actions = (
    <>
      <a class="button" href={`variable-sets/${name}/settings`}>
        <Settings /> Settings
      </a>
      <DeleteSet set={set} />
    </>
  );
  return (
    <Page title={name} trail={TRAIL} about={printable(set.description)} actions={isOperator && actions}>
      <Card>
        <Facts
          across
          facts={{
            Pool: <PoolLink pool={set.pool} />,
            Patterns: set.workspacePatterns.length > 0 ? <code>{set.workspacePatterns.join(", ")}</code> : "None",
            Changed: <Time at={set.updatedAt} />,
            By: set.updatedBy,
          }}
        />
      </Card>
      <Card title="Variables" flush>
        <VariableTable
          variables={listVariables(set.values)}
          hasValues={isOperator}
          empty={<Empty title="This set has no variables" />}
        />
      </Card>
      <Card title="Used by">
        {set.usedBy.length > 0 ? (
          <WorkspaceLinks names={set.usedBy} />
        ) : (
          <p class="muted">No workspace of its pool matches.</p>
        )}
      </Card>
    </Page>
  );
}

function DeleteSet({ set: { name, usedBy } }: { set: VariableSet }) {
  const { go } = useAddress();
  const isUsed = usedBy.length > 0;
  const effect = `${counted(usedBy.length, "workspace")} will plan without its variables.`;
  return (
    <Action
      label="Delete"
      confirmation={{
        title: `Delete variable set ${name}?`,
        body: <p>{isUsed ? effect : "No workspace uses it."} Its values cannot be recovered.</p>,
        verb: "Delete the variable set",
        isDangerous: true,
        async run() {
          await client.variableSets.deleteVariableSet({ name, force: isUsed });
          go("variable-sets");
        },
      }}
    />
  );
}
