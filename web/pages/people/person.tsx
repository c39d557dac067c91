import { CalendarClock, Users } from "lucide-preact";
import { printable, quoted } from "../../../model/text.js";
import { Tags } from "../../components/badge.js";
import { Empty } from "../../components/empty.js";
import { Facts } from "../../components/facts.js";
import { Notice } from "../../components/notice.js";
import { Card, Loaded, Page, Pending } from "../../components/page.js";
import { NameCell, Table } from "../../components/table.js";
import { Time } from "../../components/time.js";
import { buildLink } from "../../data/address.js";
import { client } from "../../data/client.js";
import { isActive, listGrants, useDirectory } from "../../data/directory.js";
import { useLive } from "../../data/live.js";
import { HandOver } from "../schedules/hand-over.js";
import { ScheduleBadge } from "../schedules/status.js";
import { DisableOrEnable, ShowLeftovers } from "./disable.js";
import { GrantTable } from "./grants.js";
import { PersonBadge } from "./people.js";

const TRAIL: [string, string][] = [["People", "people"]];

export function PersonPage({ name }: { name: string }) {
  const { data: directory, error } = useDirectory();
  const person = directory?.people.find((each) => each.name === name);
  if (!directory || !person)
    return (
      <Page title="Person" trail={TRAIL}>
        <Pending error={directory ? `nobody named ${quoted(name)} has signed in yet` : error} />
      </Page>
    );
  const { email, teams, groups, disabledAt } = person;
  return (
    <Page
      title={name}
      trail={TRAIL}
      badge={<PersonBadge person={person} />}
      about={printable(email)}
      actions={
        <>
          {disabledAt && <ShowLeftovers name={name} />}
          <DisableOrEnable person={person} />
        </>
      }
    >
      {disabledAt && (
        <Notice tone="quiet">
          They were disabled <Time at={disabledAt} />, so they cannot sign in, and their grants do not count.
        </Notice>
      )}
      {!disabledAt && !isActive(person) && (
        <Notice tone="warn">
          The identity provider has not vouched for them lately. Their tokens and schedules work again once they sign
          in.
        </Notice>
      )}
      <Card>
        <Facts
          across
          facts={{
            Teams: teams.length > 0 ? <Tags tags={teams} /> : "None",
            Groups: groups.length > 0 ? <Tags tags={groups.map(printable)} /> : "None",
            "Signed in": <Time at={person.signedInAt} />,
            Issuer: printable(person.issuer),
            Subject: <code>{printable(person.subject)}</code>,
            Changes: <a href={buildLink("audit", { person: name })}>See the audit trail</a>,
          }}
        />
      </Card>
      <Card title="Grants" flush>
        <GrantTable
          grants={listGrants(directory, person)}
          empty={
            <Empty title="They have no access" icon={Users}>
              Add them, or one of their groups, to a <a href="teams">team</a> that has a grant.
            </Empty>
          }
        />
      </Card>
      <Schedules person={name} />
    </Page>
  );
}

function Schedules({ person }: { person: string }) {
  const live = useLive((call) => client.schedules.listSchedules({}, call), []);
  return (
    <Card title="Schedules" flush>
      <Loaded live={live}>
        {({ schedules }) => (
          <Table
            rows={schedules.filter((schedule) => schedule.person === person)}
            getKey={({ id }) => id}
            empty={<Empty title="No schedule submits as them" icon={CalendarClock} />}
            columns={[
              {
                title: "Schedule",
                kind: "main",
                cell: ({ name, cron }) => (
                  <NameCell name={name} link={`schedules/${name}`}>
                    {printable(cron)}
                  </NameCell>
                ),
              },
              { title: "Status", cell: (schedule) => <ScheduleBadge schedule={schedule} /> },
              { title: "Pools", cell: ({ pools }) => pools.join(", ") },
              { title: "Actions", kind: "actions", cell: (schedule) => <HandOver schedule={schedule} inRow /> },
            ]}
          />
        )}
      </Loaded>
    </Card>
  );
}
