import { addAbortListener } from "node:events";
import type { Logger } from "pino";
import type { Dialer } from "../../client/connection/dialer.js";
import { createDialer, type Endpoint, normalizeUrl } from "../../client/connection/transport.js";
import { Tunnel } from "../../client/tunnels/tunnel.js";
import { getErrorMessage } from "../../model/errors.js";
import type { AllocationId } from "../../model/ids.js";
import { refusal, refusalOf } from "../../model/refusal.js";
import type { Feature } from "../../model/spec/features.js";
import { createTransientError, describeDisabledTunnel, TUNNEL_LIMITS, toFailureFrame } from "../../model/tunnels.js";
import { pause } from "../../model/waiting.js";
import type { TunnelOrder } from "../../proto/gen/muster/v1/agent_service_pb.js";
import type { TunnelTarget, TunnelTicket } from "../../proto/gen/muster/v1/tunnel_pb.js";
import type { JobAccess } from "../attempts/access/job-access.js";
import { TunnelPipe } from "./pipe.js";
import { attachToCommand, connectToPort, startCommand } from "./targets.js";

export interface TunnelsOptions {
  name: string;
  endpoint: Endpoint;
  features: Feature[];
  log: Logger;
  findAccess(allocation: AllocationId): JobAccess | undefined;
}

// The server shows a job as running shortly before its command is launched, so a tunnel waits this long for the launch.
const LAUNCH_WAIT_MS = 3000;
// The client of an interactive job comes at once, and tries until the launch. Each try is an entry in the audit trail.
const ATTACH_WAIT_MS = 30_000;
const LAUNCH_POLL_MS = 25;
const CLOSE_WAIT_MS = 1000;

/** For each tunnel order, opens a connection to the server and joins it to a port or command in the job. */
export class Tunnels {
  readonly #dialer: Dialer;
  /** The tickets in use. The server repeats an order until it has seen its ticket, so repeats must be ignored. */
  readonly #tickets = new Set<string>();
  readonly #open = new Set<Tunnel>();

  constructor(private readonly options: TunnelsOptions) {
    this.#dialer = createDialer(options.endpoint);
  }

  async obey({ ticket, allocation, target }: TunnelOrder): Promise<void> {
    if (!ticket || !allocation || this.#tickets.has(ticket.secret)) return;
    this.#tickets.add(ticket.secret);
    const tunnel = await this.#dial(ticket, allocation);
    if (tunnel) {
      this.#open.add(tunnel);
      // The client hangs up once it has read the last frame. Hanging up here could cut off data that is still in
      // transit.
      tunnel.send(
        await this.#serve(tunnel, allocation, target).then(
          (exitCode) => ({ case: "done", value: { exitCode } }) as const,
          toFailureFrame,
        ),
      );
      tunnel.receive(() => undefined);
      await tunnel.closed;
      this.#open.delete(tunnel);
    }
    this.#tickets.delete(ticket.secret);
  }

  /** Closes all tunnels as the agent exits, after a moment for the output of its last jobs to arrive. */
  async close(): Promise<void> {
    const allClosed = () =>
      Promise.race([Promise.all([...this.#open].map(({ closed }) => closed)), pause(CLOSE_WAIT_MS)]);
    await allClosed();
    for (const tunnel of this.#open)
      tunnel.close(toFailureFrame(createTransientError(`agent ${this.options.name} has exited`)));
    await allClosed();
  }

  async #dial(ticket: TunnelTicket, { jobId }: AllocationId): Promise<Tunnel | undefined> {
    try {
      return await Tunnel.dial(normalizeUrl(this.options.endpoint.url), this.#dialer, ticket);
    } catch (error) {
      // A used ticket only means that the order was stale.
      const level = refusalOf(error) === "bad_token" ? "debug" : "warn";
      this.options.log[level]({ job: jobId }, `cannot dial back for a tunnel: ${getErrorMessage(error)}`);
      return undefined;
    }
  }

  async #serve(tunnel: Tunnel, allocation: AllocationId, wanted: TunnelTarget | undefined) {
    const { name, features, log } = this.options;
    const { jobId } = allocation;
    const kind = wanted?.kind;
    if (!kind?.case) throw refusal("wrong_state", `agent ${name} is too old for this kind of tunnel; upgrade it`);
    if (!features.includes(kind.case)) throw refusal("forbidden", describeDisabledTunnel(name, kind.case));
    if (this.#open.size > TUNNEL_LIMITS.perAgent)
      throw refusal(
        "throttled",
        `agent ${name} has reached the limit of ${TUNNEL_LIMITS.perAgent} open tunnels; close some`,
      );

    const gone = new AbortController();
    if (kind.case === "attach") {
      // Its client sends nothing before the tunnel has opened, unless it is leaving.
      tunnel.receive(() => void gone.abort());
      void tunnel.closed.then(() => gone.abort());
    }
    const access = await this.#waitForAccess(allocation, kind.case === "attach" ? ATTACH_WAIT_MS : LAUNCH_WAIT_MS);
    log[kind.case === "exec" ? "info" : "debug"]({ job: jobId }, `opening a tunnel for "job ${kind.case}"`);
    const connect = () => {
      if (kind.case === "exec") return startCommand(access, kind.value);
      return kind.case === "attach"
        ? attachToCommand(access, kind.value, gone.signal)
        : connectToPort(access, jobId, kind.value.port);
    };
    const target = await connect();
    const pipe = new TunnelPipe(tunnel);
    const closing = new AbortController();
    const ended = refusal("wrong_state", `${jobId} is no longer running; see: muster job show ${jobId}`);
    const listening = addAbortListener(access.closed, () => void pipe.cutAfterOutput(ended, closing.signal));
    try {
      return await Promise.race([target.serve(pipe), pipe.cut.then((error) => Promise.reject(error))]);
    } finally {
      closing.abort();
      listening[Symbol.dispose]();
      target.release();
    }
  }

  async #waitForAccess(allocation: AllocationId, maxWaitMs: number): Promise<JobAccess> {
    for (let waitedMs = 0; waitedMs < maxWaitMs; waitedMs += LAUNCH_POLL_MS) {
      const access = this.options.findAccess(allocation);
      if (access) return access;
      await pause(LAUNCH_POLL_MS);
    }
    const { jobId } = allocation;
    const problem = `${jobId} is not running its command: it is still being prepared, or has just ended`;
    throw refusal("wrong_state", `${problem}; see: muster job logs ${jobId}`);
  }
}
