import { KeyRound, Plus, Users } from "lucide-preact";
import { printable, truncate } from "../../../model/text.js";
import type { Person, Team } from "../../../proto/gen/muster/v1/people_service_pb.js";
import { Action } from "../../components/action.js";
import { Tags } from "../../components/badge.js";
import { Empty } from "../../components/empty.js";
import { SearchBox } from "../../components/filters.js";
import { Field } from "../../components/form.js";
import { keepAnAdmin } from "../../components/last-admin.js";
import { Card, Loaded, Page } from "../../components/page.js";
import { RowsField } from "../../components/rows-field.js";
import { NameCell, Table } from "../../components/table.js";
import { buildLink, useAddress } from "../../data/address.js";
import { client } from "../../data/client.js";
import { describePerson, matchesSearch } from "../../data/directory.js";
import { blameField } from "../../data/field-error.js";
import { mergeNames, readNames, readText } from "../../data/form-values.js";
import { SLOW_POLL_MS, useLive } from "../../data/live.js";
import { CreateGrant, GrantTable } from "./grants.js";

const MAX_PEOPLE_LENGTH = 100;

export function TeamsPage() {
  const { q = "" } = useAddress().query;
  const live = useLive(
    (call) => Promise.all([client.people.listTeams({}, call), client.people.listGrants({}, call)]),
    [],
  );
  return (
    <Page title="Teams" about="People have the roles that their teams have been granted." actions={<CreateTeam />}>
      <div class="row">
        <SearchBox label="Search by team, group or person" />
      </div>
      <Loaded live={live}>
        {([all, { grants }]) => {
          const teams = all.teams.filter(({ name, groups, people }) => matchesSearch(q, [name, ...groups, ...people]));
          return (
            <>
              <Card flush>
                <TeamTable teams={teams} isFiltered={q !== ""} />
              </Card>
              {teams.length > 0 && (
                <Card title="Grants" flush>
                  <GrantTable
                    grants={grants.filter(({ team }) => teams.some(({ name }) => name === team))}
                    mayRevoke
                    empty={
                      <Empty title="No grants yet" icon={KeyRound}>
                        A team gives its people nothing until you choose “Grant a role” in its row.
                      </Empty>
                    }
                  />
                </Card>
              )}
            </>
          );
        }}
      </Loaded>
    </Page>
  );
}

function TeamTable({ teams, isFiltered }: { teams: Team[]; isFiltered: boolean }) {
  const known = listGroups(usePeople());
  const empty = isFiltered ? (
    <Empty title="No team matches" icon={Users}>
      Try part of a team's, a group's or a person's name.
    </Empty>
  ) : (
    <Empty title="No teams yet" icon={Users}>
      Choose “New team”, and name the groups of your identity provider whose people belong in it.
    </Empty>
  );
  return (
    <Table
      rows={teams}
      getKey={({ name }) => name}
      empty={empty}
      columns={[
        {
          title: "Team",
          kind: "main",
          cell: ({ name, people }) => (
            <NameCell name={name}>{truncate(people.join(", "), MAX_PEOPLE_LENGTH) || "Nobody yet"}</NameCell>
          ),
        },
        {
          title: "Groups",
          kind: "text",
          cell: ({ groups }) => <Groups groups={groups} known={known} />,
        },
        {
          title: "People",
          kind: "number",
          cell: ({ name, people }) => <a href={buildLink("people", { q: name })}>{people.length}</a>,
        },
        { title: "Actions", kind: "actions", cell: (team) => <TeamActions team={team} /> },
      ]}
    />
  );
}

/** Group names must match exactly, so one that nobody has signed in with may be a slip. */
function Groups({ groups, known }: { groups: string[]; known: string[] }) {
  if (groups.length === 0) return <span class="muted">None</span>;
  const unknown = known.length > 0 ? groups.filter((group) => !known.includes(group)) : [];
  return (
    <>
      <Tags tags={groups.map(printable)} />
      {unknown.map((group) => {
        const similar = known.find((each) => each.toLowerCase() === group.toLowerCase());
        return (
          <small key={group} class="clipped toned" data-tone="warn">
            {printable(`Nobody has signed in with ${group}${similar ? `; did you mean ${similar}?` : " yet"}`)}
          </small>
        );
      })}
    </>
  );
}

function usePeople(): Person[] {
  return useLive((call) => client.people.listPeople({}, call), [], SLOW_POLL_MS).data?.people ?? [];
}

function listGroups(people: Person[]): string[] {
  return [...new Set(people.flatMap(({ groups }) => groups))].sort();
}

function CreateTeam() {
  const body = (
    <>
      <Field label="Name" name="name" required placeholder="platform" />
      <MembershipFields />
    </>
  );
  const run = (form: FormData) =>
    blameField(
      client.people.createTeam({
        name: readText(form, "name"),
        groups: readNames(form, "groups"),
        members: readNames(form, "members"),
      }),
      { already_exists: "name", not_found: "members" },
    );
  return (
    <Action
      label="New team"
      icon={Plus}
      primary
      confirmation={{ title: "New team", body, verb: "Create the team", run }}
    />
  );
}

function TeamActions({ team }: { team: Team }) {
  const { name } = team;
  return (
    <div class="row end">
      <CreateGrant team={name} />
      <Action
        label="Edit"
        subject={name}
        confirmation={{
          title: `Edit team ${name}`,
          body: <MembershipFields team={team} />,
          verb: "Save",
          run: (form) => keepAnAdmin("person", (force) => saveEdits(team, form, force)),
        }}
      />
      <Action
        label="Delete"
        subject={name}
        confirmation={{
          title: `Delete team ${name}?`,
          body: <p>Its grants go with it, and its people lose those roles at once.</p>,
          verb: "Delete the team",
          isDangerous: true,
          run: () => keepAnAdmin("person", (force) => client.people.deleteTeam({ name, force })),
        }}
      />
    </div>
  );
}

function MembershipFields({ team }: { team?: Team }) {
  const people = usePeople();
  return (
    <>
      <RowsField
        legend="Groups"
        name="groups"
        noun="group"
        hint="Whoever is in one of these at the identity provider is in the team."
        cells={[{ label: "Name", suggestions: listGroups(people).map((group) => [group, printable(group)]) }]}
        initial={team?.groups.map((group) => [group])}
      />
      <RowsField
        legend="Members by name"
        name="members"
        noun="member"
        hint="People who have signed in before, whatever their groups are."
        cells={[{ label: "Name", suggestions: people.map((person) => [person.name, describePerson(person)]) }]}
        initial={team?.members.map((member) => [member])}
      />
    </>
  );
}

/** Sends only what was added and removed, so that what a colleague has changed since the dialog opened stays. */
async function saveEdits(shown: Team, form: FormData, force: boolean): Promise<void> {
  const { name } = shown;
  const without = (names: string[], others: string[]) => names.filter((each) => !others.includes(each));
  const [groups, members] = [readNames(form, "groups"), readNames(form, "members")];
  const hasNewGroups = without(groups, shown.groups).length + without(shown.groups, groups).length > 0;
  const latest = (await client.people.listTeams({})).teams.find((team) => team.name === name) ?? shown;
  const request = {
    name,
    force,
    groups: hasNewGroups ? { names: mergeNames(shown.groups, groups, latest.groups) } : undefined,
    addMembers: without(members, shown.members),
    removeMembers: without(shown.members, members),
  };
  await blameField(client.people.updateTeam(request), { not_found: "members", wrong_state: "members" });
}
