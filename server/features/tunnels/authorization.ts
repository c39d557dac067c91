import { fromBinary } from "@bufbuild/protobuf";
import { refusal, refusalOf } from "../../../model/refusal.js";
import { pause } from "../../../model/waiting.js";
import { type TunnelTarget, TunnelTargetSchema } from "../../../proto/gen/muster/v1/tunnel_pb.js";
import { TunnelService } from "../../../proto/gen/muster/v1/tunnel_service_pb.js";
import { toUser, type User } from "../../base/access/callers.js";
import { authorize } from "../../base/access/permissions.js";
import { getTrust, isAtLeast, minTrust } from "../../base/access/trust.js";
import { type ConfiningAgent, getTrustForUnisolated } from "../../core/scheduler/confinement.js";
import { selectAttempt } from "../../core/state/attempt-store.js";
import type { Context } from "../../core/state/context.js";
import { findJob } from "../../core/state/find-job.js";
import type { JobRow } from "../../core/state/job-store.js";
import type { Queries } from "../../platform/db/database.js";
import { selectAuthorization, selectTunnelAgent, type TunnelRow } from "./store.js";
import { getPingIntervalMs } from "./tickets.js";

/** Throws if the tunnel's user may no longer enter the job, or its agent has been evicted. */
export async function requireAuthorized(db: Queries, tunnel: TunnelRow): Promise<void> {
  const token = await selectAuthorization(db, tunnel);
  if (!token) throw refusal("bad_token", "this server no longer knows the token that opened the tunnel");
  const user = authorize(toUser(token), TunnelService.method.createTunnel);
  if (token.isAgentEvicted) throw refusal("wrong_state", `agent ${tunnel.agentName} was evicted`);
  // Only a person's rights can change.
  if (!token.person) return;
  const [job, agent] = await Promise.all([findJob(db, user, tunnel.jobId), selectTunnelAgent(db, tunnel.agentId)]);
  if (agent) await checkTrust(db, user, job, agent, fromBinary(TunnelTargetSchema, tunnel.target).kind.case);
}

/** A command in an unisolated job runs unisolated too, so entering the job needs as much trust as submitting it did. */
export async function checkTrust(
  db: Queries,
  user: User,
  job: JobRow,
  agent: ConfiningAgent,
  kind: TunnelTarget["kind"]["case"],
): Promise<void> {
  if (kind === "forward" && !agent.isBuiltIn) return;
  if (isAtLeast(getTrust(user, job.pool), minTrust(job.trust, getTrustForUnisolated(agent)))) return;
  if ((await selectAttempt(db, job.id, job.attempt))?.isolated) return;
  const why = agent.isBuiltIn
    ? "on the built-in agent, which reaches the server's files; only an admin of every pool may enter it"
    : `on agent ${job.agentName}; only an admin may enter it`;
  throw refusal("forbidden", `${job.id} runs unisolated ${why}`);
}

/**
 * Repeats `requireAuthorized` until `gone` aborts, and rejects when it refuses. A database outage does not close the
 * tunnel.
 */
export async function watchAuthorization(
  { db, settings }: Context,
  tunnel: TunnelRow,
  gone: AbortSignal,
): Promise<void> {
  for (;;) {
    await pause(getPingIntervalMs(settings), gone);
    if (gone.aborted) return;
    await requireAuthorized(db, tunnel).catch((error) => {
      if (refusalOf(error)) throw error;
    });
  }
}
