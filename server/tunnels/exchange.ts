import { messageOf } from "../../model/errors.js";
import { refusal, refusalOf } from "../../model/refusal.js";
import { printable, truncate } from "../../model/text.js";
import type { Link } from "../../model/tunnel-link.js";
import { broken, failureFrame, TUNNEL_LIMITS } from "../../model/tunnels.js";
import { formatDuration } from "../../model/units.js";
import { pause } from "../../model/waiting.js";
import { requireLive } from "../access/callers.js";
import { translate } from "../api/interceptor.js";
import type { Context } from "../context.js";
import { dialReplica } from "./relay.js";
import * as store from "./store.js";
import { endOf, keepaliveOf, patienceMs, pingIntervalMs } from "./tickets.js";

/** A request for one end of a tunnel. */
export interface Arrival {
  ticket: string;
  /** It comes from another replica. */
  isRelayed: boolean;
  /** Completes the handshake. Gives nothing if the caller has gone meanwhile. */
  accept(): Link | undefined;
}

const FAILURE_POLL_MS = 1000;

/** Joins each client with its agent. They meet on the client's replica, to which any other relays the agent. */
export class Exchange {
  /** By tunnel: what to do with the agent's end. */
  readonly #waiting = new Map<string, (agent: Link) => void>();
  /** The links that lead to a client, with the token that each counts against, if it does here. */
  readonly #open = new Map<Link, string | undefined>();

  constructor(
    private readonly context: Context,
    private readonly ownPin: string | undefined,
  ) {}

  /** Rejects with the answer to give, if it has not accepted the connection. */
  async admit(arrival: Arrival): Promise<void> {
    const end = endOf(arrival.ticket);
    if (!end) throw refusal("bad_token", 'a tunnel needs "Authorization: Bearer TICKET"; get one from CreateTunnel');
    await (end === "client" ? this.#admitClient(arrival) : this.#admitAgent(arrival));
  }

  /** Tells a waiting client why its agent will not come, if this is an agent's ticket. */
  async turnAway(ticket: string, why: string): Promise<void> {
    const tunnel = endOf(ticket) === "agent" && (await store.findByAgentTicket(this.context.db, ticket));
    if (tunnel) await this.#fail(tunnel, `agent ${tunnel.agentName} cannot dial back: ${why}`);
  }

  close(why: unknown): void {
    for (const link of this.#open.keys()) link.close(failureFrame(why));
  }

  async #admitClient({ ticket, accept }: Arrival): Promise<void> {
    const { db, hints, settings } = this.context;
    const here = { replicaUrl: settings.advertiseUrl ?? "", replicaPin: this.ownPin ?? null };
    const tunnel = await store.takeClientTicket(db, ticket, here, patienceMs(settings));
    if (!tunnel) throw usedTicket();
    const client = accept();
    if (!client) return this.#forget(tunnel);
    const isOverLimit = [...this.#open.values()].filter((id) => id === tunnel.tokenId).length >= TUNNEL_LIMITS.perToken;
    const gone = this.#keep(client, isOverLimit ? undefined : tunnel.tokenId);
    const fail = (error: unknown) => client.close(failureFrame(translate(error, this.context.log)));
    if (isOverLimit) {
      fail(
        refusal("throttled", `this token has reached the limit of ${TUNNEL_LIMITS.perToken} open tunnels; close some`),
      );
      return this.#forget(tunnel);
    }

    const waiting = new AbortController();
    gone.addEventListener("abort", () => waiting.abort());
    const allowed = this.#checkStanding(tunnel);
    this.#waiting.set(tunnel.id, (agent) => {
      waiting.abort();
      // Its order may be out before the check is back, but nothing passes until then.
      allowed.then(
        () => join(client, agent, tunnel),
        () => agent.close(),
      );
    });
    allowed
      .then(() => {
        hints.send(`agent:${tunnel.agentId}`);
        this.#guard(tunnel, gone).catch(fail);
        return this.#awaitAgent(tunnel, waiting.signal);
      })
      .catch(fail)
      .finally(() => this.#forget(tunnel));
  }

  /** Rejects if the agent has not come in time, or another replica says that it will not. */
  async #awaitAgent({ id, jobId, agentName }: store.TunnelRow, settled: AbortSignal): Promise<void> {
    const { db, hints, settings } = this.context;
    const deadline = performance.now() + patienceMs(settings);
    for await (const _ of hints.each([`job:${jobId}`], FAILURE_POLL_MS, settled)) {
      const failure = await store.selectFailure(db, id).catch(() => undefined);
      if (settled.aborted) return;
      if (failure) throw broken(failure);
      if (performance.now() < deadline) continue;
      const waited = formatDuration(patienceMs(settings));
      throw broken(`agent ${agentName} did not dial back within ${waited}; its log may say why`);
    }
  }

  /** Rejects once the tunnel may no longer be open. An outage of the database is no reason to cut it. */
  async #guard(tunnel: store.TunnelRow, gone: AbortSignal): Promise<void> {
    for (;;) {
      await pause(pingIntervalMs(this.context.settings), gone);
      if (gone.aborted) return;
      await this.#checkStanding(tunnel).catch((error) => {
        if (refusalOf(error)) throw error;
      });
    }
  }

  async #checkStanding(tunnel: store.TunnelRow): Promise<void> {
    const standing = await store.selectStanding(this.context.db, tunnel);
    if (!standing) throw refusal("bad_token", "this server no longer knows the token that opened the tunnel");
    requireLive(standing);
    if (standing.isAgentEvicted) throw refusal("wrong_state", `agent ${tunnel.agentName} was evicted`);
  }

  async #admitAgent({ ticket, isRelayed, accept }: Arrival): Promise<void> {
    const { db, settings } = this.context;
    const tunnel = await store.findByAgentTicket(db, ticket);
    if (!tunnel) throw usedTicket();
    const meet = this.#waiting.get(tunnel.id);
    if (meet) {
      const agent = accept();
      if (!agent) return;
      this.#waiting.delete(tunnel.id);
      return meet(agent);
    }
    if (isRelayed) throw refusal("not_found", "the replica that answered there is not the client's");

    const client = await dialReplica(tunnel, ticket, keepaliveOf(settings)).catch(async (error) => {
      if (refusalOf(error) === "bad_token") throw error;
      const problem = `the agent's replica cannot reach the client's at ${tunnel.replicaUrl}: ${messageOf(error)}`;
      const failure = `${problem}; give each replica an --advertise-url of its own`;
      await this.#fail(tunnel, failure);
      throw broken(failure);
    });
    this.#keep(client, undefined);
    const agent = accept();
    if (agent) join(client, agent, tunnel);
    else client.close(failureFrame(broken(`agent ${tunnel.agentName} hung up`)));
  }

  /** Returns a signal that aborts when either side has hung up. */
  #keep(link: Link, tokenId: string | undefined): AbortSignal {
    const gone = new AbortController();
    this.#open.set(link, tokenId);
    void link.hungUp.then(() => {
      this.#open.delete(link);
      gone.abort();
    });
    return gone.signal;
  }

  async #fail({ id, jobId }: store.TunnelRow, failure: string): Promise<void> {
    await store.storeFailure(this.context.db, id, truncate(printable(failure), 1000));
    this.context.hints.send(`job:${jobId}`);
  }

  async #forget({ id }: store.TunnelRow): Promise<void> {
    this.#waiting.delete(id);
    // If this fails, the row expires.
    await store.deleteTunnel(this.context.db, id).catch(() => {});
  }
}

/** Passes messages on unread. A client stops at its first `done` or `failure`, so one more does no harm. */
function join(client: Link, agent: Link, { agentName }: store.TunnelRow): void {
  client.receive((message) => agent.send(message));
  agent.receive((message) => client.send(message));
  void client.hungUp.then(() => agent.close());
  void agent.closed.then((fate) => client.close(failureFrame(broken(`lost agent ${agentName}: ${fate}`))));
}

function usedTicket(): Error {
  return refusal("bad_token", "the ticket has been used, or has expired; get a new one from CreateTunnel");
}
