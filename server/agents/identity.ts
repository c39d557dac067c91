import { isOnline } from "../../model/agent-statuses.js";
import type { RegisterRequest } from "../../proto/gen/muster/v1/agent_service_pb.js";
import type { AgentRow } from "./store.js";

export type Holder = Pick<AgentRow, "place" | "placeCounter" | "status" | "removed" | "acknowledgedBeat">;
export type Claim = Pick<RegisterRequest, "place" | "counter" | "arrivedAtBeat">;
export type Ruling = "open" | "repeat" | "stale" | "copy" | "wait for silence" | "wait for attempts";

/** Decides a claim to an identity that the server knows, by someone who has its secret. */
export function rule(holder: Holder, claim: Claim, hasAttemptInPlay: boolean): Ruling {
  if (claim.place === holder.place) {
    // The folder's lock means that whoever had the session before is gone.
    if (claim.counter === holder.placeCounter) return "repeat";
    return claim.counter > holder.placeCounter ? "open" : "stale";
  }
  // A heartbeat alone proves nothing, as it may have been delayed. Having seen a later reply does.
  if (claim.arrivedAtBeat !== undefined && holder.acknowledgedBeat > claim.arrivedAtBeat) return "copy";
  if (isOnline(holder.status) && !holder.removed) return "wait for silence";
  return hasAttemptInPlay ? "wait for attempts" : "open";
}
