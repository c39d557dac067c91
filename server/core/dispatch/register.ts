import type { MessageInitShape } from "@bufbuild/protobuf";
import { refusal } from "../../../model/refusal.js";
import { findLabelProblem, findResourceProblem } from "../../../model/resources.js";
import { quoted } from "../../../model/text.js";
import type { RegisterRequest, RegisterResponseSchema } from "../../../proto/gen/muster/v1/agent_service_pb.js";
import { type PoolCaller, requireValidToken } from "../../base/access/callers.js";
import { findDisabledName } from "../../base/access/people-store.js";
import { claimToken, findAgentsBySecrets, hashToken, lockToken, type TokenRow } from "../../base/access/store.js";
import type { Transaction } from "../../platform/db/database.js";
import { type AgentRow, insertAgentEvent, lockAgent, openSession } from "../state/agent-store.js";
import { mayHaveRunningAttempt } from "../state/attempt-store.js";
import type { Context } from "../state/context.js";
import { unparkJobs } from "../state/parking-store.js";
import { announceRoom } from "../state/room.js";
import { loseAgentJobs } from "./finish-jobs.js";
import { decideRegistration } from "./identity.js";
import { takeBackAllocations } from "./orders.js";
import { toDrain } from "./session.js";

type Verdict = NonNullable<MessageInitShape<typeof RegisterResponseSchema>["verdict"]>;

const COPY: Verdict = { case: "copy", value: {} };

export function register(context: Context, caller: PoolCaller, request: RegisterRequest): Promise<Verdict> {
  const problem = [
    ...Object.entries(request.labels).map(([name, value]) => findLabelProblem(name, value)),
    ...Object.entries(request.resources).map(([name, amount]) => findResourceProblem(name, amount)),
  ].find(Boolean);
  if (problem) throw refusal("invalid", problem);
  return context.db.transaction(
    async (tx): Promise<Verdict> => {
      const token = (await lockToken(tx, caller.token.id, caller.token.oneAgent ? "change" : "share")) ?? caller.token;
      const holder = await lockAgent(tx, request.agentId);
      const mayHaveAttempts = holder !== undefined && (await mayHaveRunningAttempt(tx, holder.id, holder.leaseLive));
      // An agent that is draining after a revocation may come back for its jobs, or no cancel could reach them.
      if (!(mayHaveAttempts && holder.tokenId === token.id && !token.evicted)) requireValidToken(token);
      if (holder?.tokenId !== token.id) await requireEnabledCreator(tx, token);
      if (token.oneAgent && (token.claimedBy ?? request.agentId) !== request.agentId) {
        throw refusal("bad_token", `token ${quoted(token.name)} is good for one agent, and another has used it`);
      }
      const [ownerOfSecret] = await findAgentsBySecrets(tx, [request.agentSecret]);
      if (ownerOfSecret?.id !== holder?.id) return COPY;
      if (!holder) return startSession(context, tx, token, request, undefined);

      const wait = (reason: string): Verdict => {
        return { case: "wait", value: { arrivedAtBeat: request.arrivedAtBeat ?? BigInt(holder.beat), reason } };
      };
      switch (decideRegistration(holder, request, mayHaveAttempts)) {
        case "open":
          return startSession(context, tx, token, request, holder);
        case "reboot":
          // Retries still wait for the lease, so that not even a perfect clone could make two attempts overlap.
          await loseAgentJobs(context, tx, holder.id, `agent ${holder.name} was rebooted`, holder.leaseUntil);
          return startSession(context, tx, token, request, holder);
        case "repeat":
          return { case: "accepted", value: { session: holder.session, pool: holder.pool, drain: toDrain(holder) } };
        case "stale":
          return { case: "stale", value: { counter: holder.placeCounter } };
        case "copy":
          return COPY;
        case "wait for results":
          return wait("waiting until the results that it has from there are delivered");
        case "wait for silence":
          return wait("waiting to see whether it still runs there");
        case "wait for attempts":
          return wait("waiting until its attempts there have ended, or their leases have");
      }
    },
    { lock: `register ${request.agentId}` },
  );
}

/** Someone who has left may have kept the token. Its agents go on, since a fleet must not stop when they leave. */
async function requireEnabledCreator(tx: Transaction, { name, creatorIds, pools }: TokenRow): Promise<void> {
  const creator = await findDisabledName(tx, creatorIds);
  if (creator === undefined) return;
  const problem = `token ${quoted(name)} takes no new agents, since its creator ${creator} has been disabled`;
  throw refusal("bad_token", `${problem}; get a new one with: muster token create --agent-pool ${pools?.[0]}`);
}

async function startSession(
  context: Context,
  tx: Transaction,
  token: TokenRow,
  request: RegisterRequest,
  before: AgentRow | undefined,
): Promise<Verdict> {
  const { agentId: id, name, concurrency, version, place, condition, labels, resources, features } = request;
  const pool = token.pools?.[0] ?? "";
  const session = Math.max(before?.session ?? 0, request.lastSession) + 1;
  if (token.oneAgent) await claimToken(tx, token.id, id);
  await openSession(tx, {
    id,
    secretHash: hashToken(request.agentSecret),
    tokenId: token.id,
    name,
    pool,
    version,
    concurrency,
    labels,
    resources,
    features,
    pauseAfterFailures: request.pauseAfterFailures,
    status: condition?.busy ? "busy" : "idle",
    session,
    place,
    placeCounter: request.counter,
    home: request.home,
    unfitReason: condition?.unfitReason ?? "",
    leaving: condition?.leaving ?? false,
  });
  unparkJobs(tx, { id, pool, labels, resources, features });
  await insertAgentEvent(tx, id, `registered, as session ${session}`);
  // The agent's pool, slots, labels or resources may have changed, so its allocations may no longer fit.
  await takeBackAllocations(context, tx, id, "it registered again");
  tx.afterCommit(() => {
    context.log.info({ agent: id, pool, session }, `agent ${name} registered`);
    context.notifier.send("agents");
    context.notifier.send(`agent:${id}`);
    announceRoom(context.notifier, id);
  });
  const drain = toDrain({ revoked: token.revokedAt !== null || token.expired, draining: before?.draining ?? false });
  return { case: "accepted", value: { session, pool, drain } };
}
