import { timestampMs } from "@bufbuild/protobuf/wkt";
import { describeReach } from "../../model/rights.js";
import { toRoleName } from "../../model/roles.js";
import { toGrantedRight } from "../../model/teams.js";
import {
  type GetWorkspaceAccessResponse,
  type Person,
  PersonSchema,
  type Team,
  type TeamGrant,
  TeamGrantSchema,
  TeamSchema,
} from "../../proto/gen/muster/v1/people_service_pb.js";
import { formatAgo } from "./cells.js";
import { type Cell, type Columns, formatTable, type ResourceView } from "./print.js";

const PERSON_COLUMNS: Columns<Person> = {
  NAME: (person) => person.name,
  EMAIL: (person) => person.email,
  STATUS: statusCell,
  "SIGNED IN": (person) => formatAgo(person.signedInAt),
  TEAMS: (person) => person.teams.join(", "),
  GROUPS: (person) => person.groups.join(", "),
};

export const PERSON: ResourceView<typeof PersonSchema> = {
  schema: PersonSchema,
  none: "nobody has signed in through an identity provider yet",
  columns: PERSON_COLUMNS,
  fields: PERSON_COLUMNS,
};

const TEAM_COLUMNS: Columns<Team> = {
  NAME: (team) => team.name,
  GROUPS: (team) => team.groups.join(", "),
  "NAMED MEMBERS": (team) => team.members.join(", "),
  PEOPLE: (team) => team.people.length,
};

export const TEAM: ResourceView<typeof TeamSchema> = {
  schema: TeamSchema,
  none: "there are no teams; make one with: muster team create NAME --group GROUP",
  columns: TEAM_COLUMNS,
  fields: TEAM_COLUMNS,
};

const GRANT_COLUMNS: Columns<TeamGrant> = {
  ID: (grant) => grant.id,
  TEAM: (grant) => grant.team,
  ROLE: (grant) => toRoleName(grant.role),
  ON: (grant) => describeReach(toGrantedRight(grant)),
  GRANTED: (grant) => `${formatAgo(grant.createdAt)} by ${grant.createdBy}`,
};

export const GRANT: ResourceView<typeof TeamGrantSchema> = {
  schema: TeamGrantSchema,
  none: "there are no grants; make one with: muster grant ROLE --team TEAM --pool POOL",
  columns: GRANT_COLUMNS,
  fields: GRANT_COLUMNS,
};

/** Teams are listed too, since they also stand for people who have not signed in yet. */
export function formatWorkspaceAccess({ grants, people, tokens, trustRules }: GetWorkspaceAccessResponse): string[] {
  const rows = [
    ...grants.map((grant) => {
      const through = `${grant.id}, on ${describeReach(toGrantedRight(grant))}`;
      return { kind: "team", name: grant.team, role: grant.role, through };
    }),
    ...people.map((person) => ({ ...person, kind: "person", through: person.teams.join(", ") })),
    ...tokens.map((token) => ({ ...token, kind: "token", through: "" })),
    ...trustRules.map((rule) => ({ ...rule, kind: "trust rule", through: "" })),
  ];
  const columns: Columns<(typeof rows)[number]> = {
    KIND: (row) => row.kind,
    NAME: (row) => row.name,
    ROLE: (row) => toRoleName(row.role),
    THROUGH: (row) => row.through,
  };
  return formatTable(columns, rows);
}

function statusCell({ disabledAt, confirmedUntil }: Person): Cell {
  if (disabledAt) return { text: "disabled", colour: "red" };
  const isConfirmed = confirmedUntil && timestampMs(confirmedUntil) > Date.now();
  return isConfirmed ? { text: "active", colour: "green" } : { text: "must sign in", colour: "yellow" };
}
