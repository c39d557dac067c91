import { resolve } from "node:path";
import { type Connection, openConnection } from "../client/connection/transport.js";
import { getErrorMessage } from "../model/errors.js";
import { refusalOf } from "../model/refusal.js";
import { BUILT_IN_FEATURES, type Feature } from "../model/spec/features.js";
import { printable, truncate } from "../model/text.js";
import { counted } from "../model/units.js";
import { pause } from "../model/waiting.js";
import { Drain, type TunnelOrder, type WatchResponse } from "../proto/gen/muster/v1/agent_service_pb.js";
import { AttemptRegistry } from "./attempts/registry.js";
import { findAgentHooks } from "./attempts/services/hooks.js";
import { createJobHost, type JobHostOptions } from "./attempts/services/host.js";
import { KeptFolders } from "./attempts/services/kept-folders.js";
import { SupervisorLink } from "./attempts/services/supervisor-link.js";
import { Slots } from "./attempts/slots.js";
import { findDiskProblem } from "./data-folder/free-space.js";
import { AgentIdentity } from "./data-folder/identity.js";
import { WORK } from "./data-folder/layout.js";
import { keepShortTemp, unlinkShortTemp } from "./data-folder/short-temp.js";
import { detectMachineProfile, type MachineProfile } from "./machine/profile.js";
import { ResourceTracker } from "./machine/resource-tracker.js";
import { AttemptClient } from "./session/attempt-client.js";
import { Heartbeats } from "./session/heartbeats.js";
import { Prefetcher } from "./session/prefetch.js";
import type { Condition } from "./session/register.js";
import { RetryingClient } from "./session/retrying-client.js";
import { AgentSession } from "./session/session.js";
import { watchOrders } from "./session/watch.js";
import { Shutdown, type ShutdownOptions, type ShutdownStage } from "./shutdown.js";
import { Reaper } from "./supervisor/processes/reaper.js";
import type { Tunnels } from "./tunnels/tunnels.js";

export interface AgentOptions extends ShutdownOptions, JobHostOptions, MachineProfile {
  concurrency: number;
  /** The caller must hold the lock on this folder. */
  dataDir: string;
  hooksDir: string | undefined;
  minFreeBytes: number;
  /** How many jobs in a row may fail before the agent is paused. 0 means never. */
  pauseAfterFailures: number;
  /** The kinds of tunnel that the agent's owner allows. */
  tunnels: Feature[];
}

const EXIT_REPORT_WAIT_MS = 10_000;

/**
 * Takes jobs from the server, runs them and reports their results. This class only wires the parts together: `session/`
 * talks to the server, and `attempts/` runs the jobs. It changes the process's working directory to the data folder.
 */
export class Agent {
  readonly #connection: Connection;
  readonly #supervisor: SupervisorLink;
  readonly #rpc: RetryingClient;
  readonly #session: AgentSession;
  readonly #heartbeats: Heartbeats;
  readonly #registry: AttemptRegistry;
  readonly #shutdown: Shutdown;
  #tunnels: Promise<Tunnels> | undefined;
  #hasRegistered = false;
  #unfitReason = "";

  constructor(private readonly options: AgentOptions) {
    const { endpoint, name, log, pauseAfterFailures } = options;
    const concurrency = options.once ? 1 : options.concurrency;
    const machine = detectMachineProfile(name, options);
    const resourceTracker = new ResourceTracker(machine.resources, process.env.CUDA_VISIBLE_DEVICES);
    const hooks = options.hooksDir === undefined ? undefined : findAgentHooks(options.hooksDir);
    if (hooks && !hooks.before && !hooks.after) log.warn(`${hooks.folder} has no hook named before or after`);
    process.chdir(options.dataDir);
    const identity = new AgentIdentity();
    const host = createJobHost(options, hooks);
    for (const warning of host.executors.warnings) log.warn(warning);
    const features = [...host.executors.features, ...options.tunnels, ...BUILT_IN_FEATURES];
    const profile = { name, concurrency, pauseAfterFailures, features, ...machine };
    const condition = () => this.#readCondition();
    this.#connection = openConnection(endpoint);
    this.#shutdown = new Shutdown(options);
    this.#supervisor = new SupervisorLink(log);
    this.#rpc = new RetryingClient(this.#connection, log);
    this.#session = new AgentSession(
      { rpc: this.#rpc, identity, log, profile, condition, disown: () => this.#registry.disown() },
      (drain) => this.#onRegistered(drain),
    );
    this.#heartbeats = new Heartbeats(this.#session, this.#rpc, {
      condition,
      held: () => this.#registry.live.map(({ allocation: { jobId, number } }) => ({ jobId, number })),
      ready: () => this.#registry.ready,
      onReply: (reply, leaseEnd) => {
        this.#registry.renew(reply.renewed, leaseEnd);
        this.#obey(reply);
      },
    });
    const prefetcher = new Prefetcher();
    const attemptClient = new AttemptClient(this.#session, this.#rpc, prefetcher);
    this.#registry = new AttemptRegistry({
      services: {
        host,
        attemptClient,
        resourceTracker,
        log,
        transport: this.#connection.transport,
        supervisor: this.#supervisor,
        reaper: new Reaper(),
        kept: new KeptFolders(() => identity.current.id),
        findAgentSecret: ({ agentId }) => identity.findSecret(agentId) ?? "",
      },
      identity,
      slots: new Slots(concurrency, prefetcher),
      accepts: () => this.#accepts(),
      onChange: () => {
        this.#shutdown.checkForExit();
        this.#heartbeats.noteChange();
      },
    });
  }

  /** Resolves when the agent is done, after which the process should exit. Rejects if the server refused the agent. */
  async run(): Promise<void> {
    const { log, dataDir } = this.options;
    const { exit } = this.#shutdown;
    const earlyExit = await Promise.race([this.#supervisor.open(), exit]);
    if (earlyExit) return;
    this.#registry.adopt();
    this.#shutdown.watch(this.#registry);
    const loops = new AbortController();
    const watching = watchOrders(
      this.#session,
      this.#rpc,
      { obey: (message) => this.#obey(message), onBlocked: () => this.#heartbeats.sendSoon() },
      loops.signal,
    );
    for (const loop of [this.#heartbeats.run(loops.signal), watching]) {
      loop.catch((error) => {
        if (!loops.signal.aborted) this.#onRefused(error);
      });
    }

    const renewal = keepShortTemp(resolve(WORK), () => this.#registry.size > 0);
    const exitKind = await exit;
    clearInterval(renewal);
    loops.abort();
    this.#session.close();
    if (exitKind === "finished" && this.#hasRegistered) {
      // A refusal here means that the session has ended already.
      await Promise.race([this.#heartbeats.reportExit().catch(() => {}), pause(EXIT_REPORT_WAIT_MS)]);
    }
    if (this.#registry.size > 0)
      log.info(`leaving ${counted(this.#registry.size, "job")} to the next agent in ${dataDir}`);
    else unlinkShortTemp(resolve(WORK));
    await this.#tunnels?.then((tunnels) => tunnels.close()).catch(() => {});
    this.#supervisor.close();
    this.#connection.close();
    if (this.#shutdown.failure) throw this.#shutdown.failure;
  }

  advance(stage: ShutdownStage, why: string): void {
    this.#shutdown.advance(stage, why);
    this.#heartbeats.noteChange();
  }

  detach(): void {
    this.#shutdown.detach();
  }

  #onRegistered(drain: Drain): void {
    this.#hasRegistered = true;
    this.#registry.reportForeignAttempts();
    this.#heartbeats.sendSoon();
    this.#obey({ orders: [], drain, tunnels: [] });
    this.#shutdown.noteSession();
  }

  #obey({ orders, drain, tunnels }: Pick<WatchResponse, "orders" | "drain" | "tunnels">): void {
    if (drain === Drain.TOKEN_REVOKED) {
      const remedy = "get a new one with: muster token create --agent-pool POOL";
      this.#shutdown.failure ??= new Error(`the agent's token was revoked, or has expired; ${remedy}`);
      this.advance("draining", "its token was revoked, or has expired");
    }
    if (drain === Drain.REQUESTED) this.advance("draining", "it was asked to drain");
    for (const order of orders) this.#registry.obey(order);
    for (const order of tunnels) this.#openTunnel(order);
  }

  #openTunnel(order: TunnelOrder): void {
    const { name, endpoint, log, tunnels: features } = this.options;
    // The tunnel code is loaded on demand, because most agents never open a tunnel.
    this.#tunnels ??= import("./tunnels/tunnels.js").then(
      ({ Tunnels }) =>
        new Tunnels({ name, endpoint, log, features, findAccess: (id) => this.#registry.findAccess(id) }),
    );
    this.#tunnels
      .then((tunnels) => tunnels.obey(order))
      .catch((error) => log.error(`a tunnel failed: ${getErrorMessage(error)}`));
  }

  #onRefused(error: unknown): void {
    const refused = refusalOf(error);
    // A token that is refused at the first registration may just be mistyped. The agent then detaches, so that the jobs
    // left by the previous agent keep running.
    if (this.#registry.size > 0 && (refused === "evicted" || (refused === "bad_token" && this.#hasRegistered))) {
      this.#shutdown.stopAfterRefusal(error, refused === "evicted");
    } else {
      this.#shutdown.failure = error;
      this.detach();
    }
  }

  #accepts(): boolean {
    if (this.#shutdown.stage !== "working" || (this.options.once && this.#registry.live.length > 0)) return false;
    if (!this.#readCondition().unfitReason) return true;
    this.#heartbeats.noteChange();
    return false;
  }

  #readCondition(): Condition {
    const problem = this.#supervisor.problem ?? findDiskProblem(this.options.minFreeBytes) ?? this.#registry.problem;
    // The first message is kept while the problem lasts, or every change in free space would trigger a heartbeat.
    if (Boolean(problem) !== Boolean(this.#unfitReason)) {
      this.#unfitReason = truncate(printable(problem ?? ""), 500);
      if (problem) this.options.log.warn(`taking no work: ${problem}`);
      else this.options.log.info("fit for work again");
    }
    return {
      busy: this.#registry.size > 0,
      unfitReason: this.#unfitReason,
      leaving: this.#shutdown.stage !== "working",
    };
  }
}
