import { allocationKey } from "../../model/ids.js";
import { type Drain, type Order, OrderKind } from "../../proto/gen/muster/v1/agent_service_pb.js";
import type { AgentCaller } from "../access/callers.js";
import type { Context } from "../context.js";
import { orderFor } from "../jobs/orders.js";
import { drainOf, hasLiveSession, sessionEnded } from "./session.js";
import { selectStandingWithJobs } from "./store.js";

/** Sends every order once, and an empty message as a keepalive. */
export async function* watchOrders(
  { db, hints, settings }: Context,
  caller: AgentCaller,
  session: number,
  signal: AbortSignal,
) {
  let sent: Set<string> | undefined;
  let drain: Drain | undefined;
  let sentAt = 0;
  for await (const _ of hints.each([`agent:${caller.id}`], settings.heartbeatMs / 2, signal)) {
    const agent = await selectStandingWithJobs(db, caller.id);
    if (!agent || agent.session !== session || !hasLiveSession(agent)) throw sessionEnded(agent, session);
    const all = agent.jobs.map(orderFor);
    const orders = all.filter((order) => !sent?.has(gist(order)));
    sent = new Set(all.map(gist));
    const isQuiet = orders.length === 0 && drain === drainOf(agent);
    if (isQuiet && performance.now() - sentAt < settings.heartbeatMs * 0.45) continue;
    drain = drainOf(agent);
    sentAt = performance.now();
    yield { orders, drain };
  }
}

/** An agent that was sent `allocated` needs no telling that it has started the job. */
function gist({ allocation, kind, force }: Order): string {
  return [allocation && allocationKey(allocation), kind === OrderKind.STOP, force].join();
}
