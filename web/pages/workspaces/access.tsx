import { Users } from "lucide-preact";
import { toRoleName } from "../../../model/roles.js";
import { toGrantedRight } from "../../../model/teams.js";
import type { GetWorkspaceAccessResponse } from "../../../proto/gen/muster/v1/people_service_pb.js";
import { Empty } from "../../components/empty.js";
import { Card, Loaded } from "../../components/page.js";
import { describeRight } from "../../components/rights.js";
import { NameCell, Table } from "../../components/table.js";
import { buildLink } from "../../data/address.js";
import { client } from "../../data/client.js";
import { SLOW_POLL_MS, useLive } from "../../data/live.js";
import { ownsServer } from "../../data/rights.js";

export function WorkspaceAccess({ workspace }: { workspace: string }) {
  const live = useLive((call) => client.people.getWorkspaceAccess({ workspace }, call), [workspace], SLOW_POLL_MS);
  return (
    <Card title="Who can reach it" flush>
      <Loaded live={live}>
        {(access) => (
          <Table
            rows={listHolders(access).map((holder, key) => ({ ...holder, key }))}
            getKey={({ key }) => key}
            empty={<Empty title="Nobody has a role on it" icon={Users} />}
            columns={[
              {
                title: "Who",
                kind: "main",
                cell: ({ name, kind, link }) => (
                  <NameCell name={name} link={ownsServer() ? link : undefined}>
                    {kind}
                  </NameCell>
                ),
              },
              { title: "Role", cell: ({ role }) => toRoleName(role) },
              { title: "Why", kind: "text", cell: ({ reasons }) => reasons.map((why) => <div key={why}>{why}</div>) },
            ]}
          />
        )}
      </Loaded>
    </Card>
  );
}

/** Teams are listed beside their people, since whoever joins one later gets its role too. */
function listHolders({ grants, people, tokens, trustRules }: GetWorkspaceAccessResponse) {
  return [
    ...people.map(({ name, role, teams }) => ({
      name,
      role,
      kind: "Person",
      link: `people/${encodeURIComponent(name)}`,
      reasons: grants
        .filter(({ team }) => teams.includes(team))
        .map((grant) => `Team ${grant.team} is ${describeRight(toGrantedRight(grant))}`),
    })),
    ...grants.map((grant) => ({
      name: grant.team,
      role: grant.role,
      kind: "Team",
      link: buildLink("teams", { q: grant.team }),
      reasons: [`Granted ${describeRight(toGrantedRight(grant))} by ${grant.createdBy}`],
    })),
    ...trustRules.map(({ name, role }) => ({
      name,
      role,
      kind: "Trust rule",
      link: "trust-rules",
      reasons: ["The role that it gives covers this workspace"],
    })),
    ...tokens.map(({ name, role }) => ({
      name,
      role,
      kind: "Token",
      link: "tokens",
      reasons: ["Its own role covers this workspace"],
    })),
  ];
}
