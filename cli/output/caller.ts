import { describeNoRights } from "../../model/login.js";
import { describeReach, fromRightMessage } from "../../model/rights.js";
import { type Right, type WhoAmIResponse, WhoAmIResponseSchema } from "../../proto/gen/muster/v1/token_service_pb.js";
import { formatTimestamp } from "./cells.js";
import type { ResourceView } from "./print.js";

export function createCallerView(serverUrl: string): ResourceView<typeof WhoAmIResponseSchema> {
  return {
    schema: WhoAmIResponseSchema,
    columns: {},
    fields: {
      Server: () => serverUrl,
      Name: ({ userName }) => userName,
      Job: ({ caller }) => (caller.case === "job" ? `${caller.value.jobId}, in pool ${caller.value.pool}` : ""),
      Email: ({ membership }) => membership?.email,
      Groups: ({ membership }) => membership && (membership.groups.join(", ") || "none"),
      Teams: ({ membership }) => membership && (membership.teams.join(", ") || "none"),
      Rights: explainRights,
      Token: ({ caller }) => (caller.case === "user" ? caller.value.id : ""),
      Expires: ({ caller }) => (caller.case === "user" ? formatTimestamp(caller.value.expiresAt) : ""),
    },
    none: "",
  };
}

/** As in "viewer of pool ci, operator of workspaces staging-*". */
export function formatRights(rights: Right[]): string {
  const all = rights.map(fromRightMessage).map((right) => `${right.role} of ${describeReach(right)}`);
  return [...new Set(all)].join(", ");
}

function explainRights({ rights, membership }: WhoAmIResponse): string {
  return membership && rights.length === 0 ? `none: ${describeNoRights(membership)}` : formatRights(rights);
}
