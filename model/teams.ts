import type { Team, TeamGrant } from "../proto/gen/muster/v1/people_service_pb.js";
import type { Right } from "./rights.js";
import { toRoleName } from "./roles.js";

type Membership = Pick<Team, "groups" | "members">;

/** As in "added group dev; removed members ana, bob". It is empty if nothing has changed. */
export function describeTeamChange(before: Membership, after: Membership): string {
  const describe = (change: string, names: string[], others: string[]) => {
    const changed = names.filter((name) => !others.includes(name));
    return changed.length > 0 ? [`${change}${changed.length > 1 ? "s" : ""} ${changed.join(", ")}`] : [];
  };
  return [
    ...describe("added group", after.groups, before.groups),
    ...describe("removed group", before.groups, after.groups),
    ...describe("added member", after.members, before.members),
    ...describe("removed member", before.members, after.members),
  ].join("; ");
}

export function toGrantedRight({ role, place }: Pick<TeamGrant, "role" | "place">): Right {
  return {
    role: toRoleName(role),
    pool: place.case === "pool" ? place.value : null,
    patterns: place.case === "workspace" ? [place.value] : [],
  };
}
