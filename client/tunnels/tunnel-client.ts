import type { Duplex } from "node:stream";
import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Client } from "@connectrpc/connect";
import type { TunnelTargetSchema } from "../../proto/gen/muster/v1/tunnel_pb.js";
import type { TunnelService } from "../../proto/gen/muster/v1/tunnel_service_pb.js";
import type { Dialer } from "../connection/dialer.js";
import { requireField } from "../connection/replies.js";
import { createDialer, type Endpoint } from "../connection/transport.js";
import { openCommand } from "./exec.js";
import { ForwardedConnection } from "./forward.js";
import { TunnelSession } from "./session.js";
import { Tunnel } from "./tunnel.js";
import type { ExecOptions, RemoteCommand, TunnelOptions } from "./types.js";

type Target = MessageInitShape<typeof TunnelTargetSchema>["kind"];

/** Opens a client's tunnels. */
export class TunnelClient {
  readonly #dialer: Dialer;

  constructor(
    private readonly endpoint: Endpoint,
    private readonly service: Client<typeof TunnelService>,
    /** Aborts when the client is closed, which cuts all its tunnels. */
    private readonly closing: AbortSignal,
  ) {
    this.#dialer = createDialer(endpoint);
  }

  async forward(jobId: string, port: number, { signal }: TunnelOptions = {}): Promise<Duplex> {
    return ForwardedConnection.open(await this.#openSession(jobId, { case: "forward", value: { port } }, signal));
  }

  async exec(jobId: string, argv: string[], { terminal, signal }: ExecOptions = {}): Promise<RemoteCommand> {
    const value = { argv, terminal: toTerminal(terminal) };
    return openCommand(await this.#openSession(jobId, { case: "exec", value }, signal));
  }

  async attach(jobId: string, { terminal, signal }: ExecOptions = {}): Promise<RemoteCommand> {
    const value = { terminal: toTerminal(terminal) };
    return openCommand(await this.#openSession(jobId, { case: "attach", value }, signal));
  }

  async #openSession(jobId: string, kind: Target, signal: AbortSignal | undefined): Promise<TunnelSession> {
    const { ticket } = await this.service.createTunnel({ jobId, target: { kind } }, { signal });
    const tunnel = await Tunnel.dial(this.endpoint.url, this.#dialer, requireField(ticket), signal);
    return new TunnelSession(tunnel, signal ? [signal, this.closing] : [this.closing]);
  }
}

function toTerminal(given: ExecOptions["terminal"]) {
  return given && { size: { rows: given.rows, columns: given.columns }, type: given.type };
}
