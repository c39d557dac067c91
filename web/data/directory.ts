import { timestampMs } from "@bufbuild/protobuf/wkt";
import type { Right } from "../../model/rights.js";
import { toGrantedRight } from "../../model/teams.js";
import { printable } from "../../model/text.js";
import type { Person, TeamGrant } from "../../proto/gen/muster/v1/people_service_pb.js";
import { client } from "./client.js";
import { type Live, SLOW_POLL_MS, useLive } from "./live.js";

export interface Directory {
  people: Person[];
  grants: TeamGrant[];
}

export function useDirectory(): Live<Directory> {
  return useLive(
    async (call) => {
      const [{ people }, { grants }] = await Promise.all([
        client.people.listPeople({}, call),
        client.people.listGrants({}, call),
      ]);
      return { people, grants };
    },
    [],
    SLOW_POLL_MS,
  );
}

export function listGrants({ grants }: Directory, { teams }: Person): TeamGrant[] {
  return grants.filter(({ team }) => teams.includes(team));
}

export function listRights(directory: Directory, person: Person): Right[] {
  return listGrants(directory, person).map(toGrantedRight);
}

/** Whether the person's rights count now, for which the identity provider must have vouched for them lately. */
export function isActive({ disabledAt, confirmedUntil }: Person): boolean {
  return !disabledAt && confirmedUntil !== undefined && timestampMs(confirmedUntil) > Date.now();
}

/** A name is only what the provider said at the first sign-in, so the address helps to choose the right person. */
export function describePerson({ name, email }: Person): string {
  return email ? `${name} (${printable(email)})` : name;
}

export function matchesSearch(search: string, texts: string[]): boolean {
  return texts.some((text) => text.toLowerCase().includes(search.trim().toLowerCase()));
}
