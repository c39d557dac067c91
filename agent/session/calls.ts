import { durationMs } from "@bufbuild/protobuf/wkt";
import { type CallOptions, type Client, Code, ConnectError, createClient, type Transport } from "@connectrpc/connect";
import { backOff } from "exponential-backoff";
import type { Logger } from "pino";
import { messageOf } from "../../model/errors.js";
import { isPassing } from "../../model/refusal.js";
import { AgentService, type Timing } from "../../proto/gen/muster/v1/agent_service_pb.js";

export type AgentClient = Client<typeof AgentService>;

export interface CallPolicy {
  /** Without one, the call carries the pool token. */
  secret?: string;
  /** A large call: it gets more time, and more again after each timeout. */
  bulky?: boolean;
  /** Which failures to try again. Defaults to all that the server did not mean. */
  retryOn?(error: unknown): boolean;
}

const FIRST_DELAY_MS = 50;
const LONGEST_TIMEOUT_MS = 15_000;

/** Makes the agent's calls, each for as long as it takes, at the pace that the server sets. */
export class Calls {
  // Until the server has said otherwise.
  heartbeatMs = 1000;
  leaseMs = 20_000;
  readonly #client: AgentClient;
  #outage: string | undefined;

  constructor(
    transport: Transport,
    private readonly log: Logger,
  ) {
    this.#client = createClient(AgentService, transport);
  }

  follow(timing: Timing | undefined): void {
    if (timing?.heartbeatInterval) this.heartbeatMs = durationMs(timing.heartbeatInterval);
    if (timing?.lease) this.leaseMs = durationMs(timing.lease);
  }

  /** `send` runs anew for each try, so what it sends can be current. */
  async make<T>(send: (client: AgentClient, options: CallOptions) => Promise<T>, policy: CallPolicy = {}): Promise<T> {
    const { secret, bulky, retryOn = isPassing } = policy;
    const headers = secret ? { authorization: `Bearer ${secret}` } : undefined;
    // Short enough that a silent connection leaves time for more tries within the lease.
    let timeoutMs = Math.ceil(
      Math.min(Math.max(this.heartbeatMs, this.leaseMs / 4), LONGEST_TIMEOUT_MS) * (bulky ? 3 : 1),
    );
    const result = await backOff(() => send(this.#client, { headers, timeoutMs }), {
      jitter: "full",
      startingDelay: FIRST_DELAY_MS,
      maxDelay: this.heartbeatMs,
      numOfAttempts: Number.POSITIVE_INFINITY,
      retry: (error) => {
        if (!retryOn(error)) return false;
        if (bulky && ConnectError.from(error).code === Code.DeadlineExceeded)
          timeoutMs = Math.min(2 * timeoutMs, 600_000);
        this.#noteFailure(messageOf(error));
        return true;
      },
    });
    if (this.#outage) this.log.info("the server answers again");
    this.#outage = undefined;
    return result;
  }

  #noteFailure(message: string): void {
    this.log[this.#outage ? "debug" : "warn"](`waiting for the server: ${message}`);
    this.#outage = message;
  }
}
