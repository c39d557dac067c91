import type { ServiceImpl } from "@connectrpc/connect";
import type { PeopleService } from "../../../proto/gen/muster/v1/people_service_pb.js";
import type { Context } from "../../core/state/context.js";
import { createGrant, listGrants, revokeGrant } from "../../features/people/grants.js";
import { handOverSchedule } from "../../features/people/hand-over.js";
import { disablePerson, enablePerson, listPeople } from "../../features/people/people.js";
import { createTeam, deleteTeam, listTeams, updateTeam } from "../../features/people/teams.js";
import { getWorkspaceAccess } from "../../features/people/workspace-access.js";
import { getCaller } from "./authenticator.js";

export function createPeopleService(context: Context): ServiceImpl<typeof PeopleService> {
  const { db } = context;
  return {
    listPeople: async () => ({ people: await listPeople(db) }),
    disablePerson: (request, call) => disablePerson(db, getCaller(call, "user"), request),
    enablePerson: async ({ name }, call) => ({ person: await enablePerson(db, getCaller(call, "user"), name) }),
    handOverSchedule: async (request, call) => ({
      schedule: await handOverSchedule(context, getCaller(call, "user"), request),
    }),
    createTeam: async (request, call) => ({ team: await createTeam(db, getCaller(call, "user"), request) }),
    updateTeam: async (request, call) => ({ team: await updateTeam(db, getCaller(call, "user"), request) }),
    listTeams: async () => ({ teams: await listTeams(db) }),
    deleteTeam: (request, call) => deleteTeam(db, getCaller(call, "user"), request).then(() => ({})),
    createGrant: async (request, call) => ({ grant: await createGrant(db, getCaller(call, "user"), request) }),
    listGrants: async ({ team }) => ({ grants: await listGrants(db, team) }),
    revokeGrant: async (request, call) => ({ grant: await revokeGrant(db, getCaller(call, "user"), request) }),
    getWorkspaceAccess: ({ workspace }, call) => getWorkspaceAccess(db, getCaller(call, "user"), workspace),
  };
}
