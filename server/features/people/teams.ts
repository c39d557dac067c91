import { create } from "@bufbuild/protobuf";
import { refusal } from "../../../model/refusal.js";
import { describeTeamChange } from "../../../model/teams.js";
import { quoted } from "../../../model/text.js";
import {
  type CreateTeamRequest,
  type DeleteTeamRequest,
  type Team,
  TeamSchema,
  type UpdateTeamRequest,
} from "../../../proto/gen/muster/v1/people_service_pb.js";
import type { User } from "../../base/access/callers.js";
import { changeKeepingAnAdmin } from "../../base/access/last-admin.js";
import { audit } from "../../base/audit/audit.js";
import type { Database, Queries, Transaction } from "../../platform/db/database.js";
import { toTimestamp } from "../../platform/db/timestamps.js";
import { findTeam, summarizeGrant } from "./grants.js";
import { findPeople } from "./people.js";
import * as store from "./team-store.js";

export function createTeam(db: Database, user: User, { name, groups, members }: CreateTeamRequest): Promise<Team> {
  return db.transaction(async (tx) => {
    const isNew = await store.insertTeamIfNew(tx, name);
    if (!isNew) throw refusal("already_exists", `team ${name} already exists; change it with: muster team set`);
    const team = await setMembership(tx, name, groups, members);
    const detail = describeTeamChange({ groups: [], members: [] }, team);
    audit(tx, user, { action: "team.create", subject: name, detail });
    return team;
  });
}

export function updateTeam(db: Database, user: User, request: UpdateTeamRequest): Promise<Team> {
  const { name, addMembers, removeMembers, force } = request;
  return changeKeepingAnAdmin(db, force, async (tx) => {
    const before = await findTeam(tx, name);
    await findPeople(tx, removeMembers);
    const listed = [...(request.members?.names ?? before.members), ...addMembers];
    const members = listed.filter((member) => !removeMembers.includes(member));
    const team = await setMembership(tx, name, request.groups?.names ?? before.groups, members);
    // The caller would otherwise believe that the person has lost the team's rights.
    const remaining = removeMembers.find((member) => team.people.includes(member));
    if (remaining !== undefined) {
      const problem = `${remaining} would still be in team ${name}, by a group`;
      throw refusal("wrong_state", `${problem}; first take them out of that, at the identity provider`);
    }
    audit(tx, user, { action: "team.set", subject: name, detail: describeTeamChange(before, team) });
    return team;
  });
}

export async function listTeams(db: Queries): Promise<Team[]> {
  return (await store.selectTeams(db)).map(describeTeam);
}

export function deleteTeam(db: Database, user: User, { name, force }: DeleteTeamRequest): Promise<void> {
  return changeKeepingAnAdmin(db, force, async (tx) => {
    await findTeam(tx, name);
    const grants = (await store.selectGrants(tx, name)).map(summarizeGrant);
    store.deleteTeamWithGrants(tx, name);
    const detail = grants.length > 0 ? `it had ${grants.join(", and ")}` : "";
    audit(tx, user, { action: "team.delete", subject: name, detail });
  });
}

async function setMembership(tx: Transaction, name: string, groups: string[], members: string[]): Promise<Team> {
  const padded = groups.find((group) => group !== group.trim());
  if (padded !== undefined) throw refusal("invalid", `the group ${quoted(padded)} starts or ends with a space`);
  const personIds = (await findPeople(tx, members)).map(({ id }) => id);
  store.storeMembership(tx, name, [...new Set(groups)], personIds);
  return describeTeam(await findTeam(tx, name));
}

function describeTeam({ createdAt, ...row }: store.TeamRow): Team {
  return create(TeamSchema, { ...row, createdAt: toTimestamp(createdAt) });
}
