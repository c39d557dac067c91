import type { Logger } from "pino";
import { type Connection, type Endpoint, openConnection } from "../client/transport.js";
import { refusalOf } from "../model/refusal.js";
import { printable, truncate } from "../model/text.js";
import { counted } from "../model/units.js";
import { deferred, pause } from "../model/waiting.js";
import { Drain, type WatchResponse } from "../proto/gen/muster/v1/agent_service_pb.js";
import { baseEnvironment } from "./attempts/environment.js";
import { Roster } from "./attempts/roster.js";
import { processExecutor } from "./executors/process.js";
import { diskTrouble } from "./fitness.js";
import { Identity } from "./identity.js";
import { Calls } from "./session/calls.js";
import { Courier } from "./session/courier.js";
import { Heartbeats } from "./session/heartbeats.js";
import type { Condition } from "./session/register.js";
import { Session } from "./session/session.js";
import { watchOrders } from "./session/watch.js";
import { Alarm } from "./supervisor/alarm.js";
import { monotonicMs } from "./supervisor/protocol.js";
import { Reaper } from "./supervisor/reaper.js";
import { SupervisorLink } from "./supervisor-link.js";

export interface AgentOptions {
  endpoint: Endpoint;
  name: string;
  concurrency: number;
  /** The caller holds its lock. */
  dataDir: string;
  passEnv: string[];
  debug: boolean;
  minFreeBytes: number;
  /** Exit after one job. */
  once: boolean;
  idleTimeoutMs: number | undefined;
  drainTimeoutMs: number | undefined;
  log: Logger;
}

/** The steps of shutting down. An agent only ever moves forward through them. */
const STAGES = ["working", "draining", "canceling", "killing"] as const;
export type Stage = (typeof STAGES)[number];

const LAST_WORDS_MS = 10_000;

/** Takes jobs from the server and sees them through. It moves the process into its data folder. */
export class Agent {
  readonly #connection: Connection;
  readonly #supervisor: SupervisorLink;
  readonly #calls: Calls;
  readonly #session: Session;
  readonly #heartbeats: Heartbeats;
  readonly #roster: Roster;
  readonly #over = deferred<"finished" | "detached">();
  readonly #idleAlarm = new Alarm(() => this.advance("draining", "it has been idle for long enough"));
  readonly #drainAlarm = new Alarm(() => this.advance("canceling", "the drain has taken too long"));
  #stage: Stage = "working";
  #registered = false;
  #wasIdle = false;
  #unfit = "";
  /** What `run` is to reject with. */
  #failure: unknown;

  constructor(private readonly options: AgentOptions) {
    const { endpoint, name, log } = options;
    const concurrency = options.once ? 1 : options.concurrency;
    process.chdir(options.dataDir);
    const identity = new Identity();
    const condition = () => this.#condition();
    this.#connection = openConnection(endpoint);
    this.#supervisor = new SupervisorLink(log);
    this.#calls = new Calls(this.#connection.transport, log);
    this.#session = new Session(
      { calls: this.#calls, identity, log, name, concurrency, condition, disown: () => this.#roster.disown() },
      (drain) => this.#onRegistered(drain),
    );
    this.#heartbeats = new Heartbeats(this.#session, this.#calls, {
      condition,
      held: () => this.#roster.live.map(({ allocation: { jobId, number } }) => ({ jobId, number })),
      onReply: (reply, leaseEnd) => {
        this.#roster.renew(reply.renewed, leaseEnd);
        this.#obey(reply);
      },
    });
    const environment = baseEnvironment(process.env, options.passEnv);
    const host = {
      agentName: name,
      serverUrl: endpoint.url,
      environment,
      executor: processExecutor,
      debug: options.debug,
    };
    const courier = new Courier(this.#session, this.#calls);
    this.#roster = new Roster({
      workshop: { host, courier, supervisor: this.#supervisor, reaper: new Reaper(), log },
      identity,
      concurrency,
      accepts: () => this.#accepts(),
      onChange: () => this.#review(),
    });
  }

  get stage(): Stage {
    return this.#stage;
  }

  /** Resolves when the agent is done, after which the process should exit. Rejects if the server turned it away. */
  async run(): Promise<void> {
    await this.#supervisor.open();
    this.#roster.adopt();
    const talking = new AbortController();
    const watching = watchOrders(this.#session, this.#calls, (word) => this.#obey(word), talking.signal);
    for (const loop of [this.#heartbeats.run(talking.signal), watching]) {
      loop.catch((error) => talking.signal.aborted || this.#onRefused(error));
    }

    const how = await this.#over.promise;
    talking.abort();
    this.#session.close();
    if (how === "finished" && this.#registered) {
      // A refusal here means that the session has ended already.
      await Promise.race([this.#heartbeats.sayExited().catch(() => {}), pause(LAST_WORDS_MS)]);
    }
    if (this.#roster.size > 0) {
      this.options.log.info(
        `leaving ${counted(this.#roster.size, "job")} to the next agent in ${this.options.dataDir}`,
      );
    }
    this.#supervisor.close();
    this.#connection.close();
    if (this.#failure) throw this.#failure;
  }

  advance(stage: Stage, why: string): void {
    if (STAGES.indexOf(stage) <= STAGES.indexOf(this.#stage)) return;
    const { log, drainTimeoutMs } = this.options;
    const jobs = counted(this.#roster.size, "job");
    this.#stage = stage;
    log.info(this.#roster.size > 0 ? `${stage} ${jobs}, and then exiting: ${why}` : `exiting: ${why}`);
    if (stage === "draining") {
      this.#roster.declineWaiting();
      if (drainTimeoutMs !== undefined) this.#drainAlarm.set(monotonicMs() + drainTimeoutMs);
    } else {
      this.#roster.stopAll("shutdown", stage === "killing");
    }
    if (stage === "killing") void pause(LAST_WORDS_MS).then(() => this.detach());
    this.#review();
  }

  /** Exits without a word, and leaves the jobs to the supervisor. */
  detach(): void {
    this.#over.resolve("detached");
  }

  #onRegistered(drain: Drain): void {
    this.#registered = true;
    this.#roster.inherit();
    this.#heartbeats.hurry();
    this.#obey({ orders: [], drain });
    this.#review();
  }

  #obey({ orders, drain }: Pick<WatchResponse, "orders" | "drain">): void {
    if (drain === Drain.TOKEN_REVOKED) {
      this.#failure ??= new Error(
        "the agent's token was revoked; get a new one with: muster token create --agent-pool POOL",
      );
      this.advance("draining", "its token was revoked");
    }
    if (drain === Drain.REQUESTED) this.advance("draining", "it was asked to drain");
    for (const order of orders) this.#roster.obey(order);
  }

  #onRefused(error: unknown): void {
    this.#failure = error;
    // A mistyped token at an upgrade must not cost the jobs that the last agent left.
    if (!this.#registered || !refusalOf(error)) {
      if (this.#stage !== "killing") this.detach();
      return;
    }
    this.#registered = false;
    this.#roster.stopAll("disowned", refusalOf(error) === "evicted");
    this.#stage = "killing";
    this.#review();
  }

  #accepts(): boolean {
    if (this.#stage !== "working" || (this.options.once && this.#roster.live.length > 0)) return false;
    if (!this.#condition().unfitReason) return true;
    this.#heartbeats.noteChange();
    return false;
  }

  #condition(): Condition {
    const trouble = this.#supervisor.trouble ?? diskTrouble(this.options.minFreeBytes) ?? this.#roster.trouble;
    // The first wording is kept, or every change in free space would cost a heartbeat.
    if (Boolean(trouble) !== Boolean(this.#unfit)) {
      this.#unfit = truncate(printable(trouble ?? ""), 500);
      if (trouble) this.options.log.warn(`taking no work: ${trouble}`);
      else this.options.log.info("fit for work again");
    }
    return { busy: this.#roster.size > 0, unfitReason: this.#unfit, leaving: this.#stage !== "working" };
  }

  /** Looks at whether it is time to start leaving, or to go. */
  #review(): void {
    const { once, idleTimeoutMs } = this.options;
    const isIdle = this.#registered && this.#roster.size === 0;
    if (isIdle !== this.#wasIdle && idleTimeoutMs !== undefined) {
      if (isIdle) this.#idleAlarm.set(monotonicMs() + idleTimeoutMs);
      else this.#idleAlarm.clear();
    }
    this.#wasIdle = isIdle;
    if (once && this.#roster.ran > 0) this.advance("draining", "it has run its one job");
    this.#heartbeats.noteChange();

    const isShutOut = this.#failure !== undefined && !this.#registered;
    if (isShutOut && this.#roster.live.length === 0) void pause(1000).then(() => this.detach());
    if (this.#stage !== "working" && this.#roster.size === 0) this.#over.resolve("finished");
  }
}
