import { UserRound } from "lucide-preact";
import { printable } from "../../../model/text.js";
import type { Person } from "../../../proto/gen/muster/v1/people_service_pb.js";
import { Badge, Tags } from "../../components/badge.js";
import { Empty } from "../../components/empty.js";
import { SearchBox } from "../../components/filters.js";
import { Card, Loaded, Page } from "../../components/page.js";
import { RightList } from "../../components/rights.js";
import { NameCell, Table } from "../../components/table.js";
import { Time } from "../../components/time.js";
import { useAddress } from "../../data/address.js";
import { isActive, listRights, matchesSearch, useDirectory } from "../../data/directory.js";
import { DisableOrEnable } from "./disable.js";

export function PeoplePage() {
  const { q = "" } = useAddress().query;
  const live = useDirectory();
  const empty = q ? (
    <Empty title="Nobody matches" icon={UserRound}>
      Try part of a name, an e-mail address, a team or a group.
    </Empty>
  ) : (
    <Empty title="Nobody has signed in yet" icon={UserRound}>
      People appear here after their first single sign-on, which the server offers once it has an{" "}
      <code>--oidc-issuer</code>.
    </Empty>
  );
  return (
    <Page title="People" about="Everyone who has signed in through the identity provider.">
      <div class="row">
        <SearchBox label="Search by name, team or group" />
      </div>
      <Card flush>
        <Loaded live={live}>
          {(directory) => (
            <Table
              rows={directory.people.filter(({ name, email, teams, groups }) =>
                matchesSearch(q, [name, email, ...teams, ...groups]),
              )}
              getKey={({ id }) => id}
              empty={empty}
              columns={[
                {
                  title: "Person",
                  kind: "main",
                  cell: ({ name, email }) => (
                    <NameCell name={name} link={`people/${encodeURIComponent(name)}`}>
                      {printable(email)}
                    </NameCell>
                  ),
                },
                { title: "Status", cell: (person) => <PersonBadge person={person} /> },
                {
                  title: "Teams",
                  cell: ({ teams }) => (teams.length > 0 ? <Tags tags={teams} /> : <span class="muted">None</span>),
                },
                {
                  title: "Access",
                  kind: "text",
                  cell: (person) => <RightList rights={person.disabledAt ? [] : listRights(directory, person)} />,
                },
                { title: "Signed in", cell: ({ signedInAt }) => <Time at={signedInAt} /> },
                { title: "Actions", kind: "actions", cell: (person) => <DisableOrEnable person={person} inRow /> },
              ]}
            />
          )}
        </Loaded>
      </Card>
    </Page>
  );
}

export function PersonBadge({ person }: { person: Person }) {
  if (person.disabledAt) return <Badge label="Disabled" tone="quiet" />;
  return isActive(person) ? <Badge label="Active" tone="good" /> : <Badge label="Must sign in" tone="warn" />;
}
