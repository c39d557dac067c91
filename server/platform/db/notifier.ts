import { randomUUID } from "node:crypto";
import { EventEmitter } from "node:events";
import pg from "pg";
import type { Logger } from "pino";
import { getErrorMessage } from "../../../model/errors.js";
import type { AllocationId } from "../../../model/ids.js";
import { pause, Wakeup } from "../../../model/waiting.js";
import type { Database } from "./database.js";
import { sql } from "./sql.js";

export type NewAllocation = AllocationId & { claimable: boolean };

export type Topic =
  | typeof ALL_TOPICS
  | "schedule"
  | "leader"
  | "agents"
  | "machines"
  | "repos"
  | "policies"
  | `agent:${string}`
  | `job:${string}`
  | `log:${string}`
  | `${typeof ROOM}${string}`;

/** Why a waiter was woken. */
export interface WakeReason {
  /** True unless `allocations` is known to be all that has changed. */
  mustQuery: boolean;
  /** Allocations that this replica has just committed. */
  allocations: NewAllocation[];
}

const CHANNEL = "muster";
const DEBOUNCE_MS = 20;
const PROBE_INTERVAL_MS = 5000;
const PROBE_TIMEOUT_MS = 2000;
/** How often waiters poll while notifications do not arrive. */
const FALLBACK_POLL_MS = 200;
const SOON_MS = 50;
// A NOTIFY holds 8,000 bytes. Past this many topics, one topic for all jobs takes the place of those for single jobs.
const MAX_TOPICS = 150;
const ALL_JOBS = "job:*";
const ROOM = "room:";
export const ALL_TOPICS = "*";

/**
 * Wakes whoever waits for a change in the database: directly on this replica, and by a debounced NOTIFY on the others.
 * It only makes things faster. A notification may be lost, so every waiter also polls.
 *
 * Each replica also sends an empty notification, a probe, every few seconds. Receiving its own shows that LISTEN works,
 * and receiving none from others shows that it can spare itself the NOTIFYs.
 */
export class Notifier {
  readonly #replica = randomUUID();
  readonly #topics = new EventEmitter().setMaxListeners(0);
  readonly #outbox = new Set<string>();
  readonly #delayed = new Map<Topic, NodeJS.Timeout>();
  readonly #stopping = new AbortController();
  readonly #ownNotificationArrived = new Wakeup();
  #sending: Promise<void> | undefined;
  #listenLoop: Promise<void> | undefined;
  #ownNotifications = 0;
  #isListening = false;
  #hasWarned = false;
  #peerHeardAt = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly db: Database,
    private readonly log: Logger,
  ) {}

  /**
   * Give `allocations` if they are the only change, so that a waiter on this replica need not query for
   * them.
   */
  send(topic: Topic, allocations?: NewAllocation[]): void {
    // This notification stands in for a delayed one.
    clearTimeout(this.#delayed.get(topic));
    this.#delayed.delete(topic);
    this.#emit(topic, allocations);
    if (!this.isOnlyReplica) this.#enqueue(topic);
  }

  /** Merges the calls for one topic within a short time into one notification. */
  sendSoon(topic: Topic): void {
    if (this.#delayed.has(topic)) return;
    const timer = setTimeout(() => {
      if (!this.#stopping.signal.aborted) this.send(topic);
    }, SOON_MS);
    this.#delayed.set(topic, timer.unref());
  }

  get isListening(): boolean {
    return this.#isListening;
  }

  get isOnlyReplica(): boolean {
    return this.#isListening && performance.now() - this.#peerHeardAt >= 3 * PROBE_INTERVAL_MS;
  }

  /** For changes that are too frequent for NOTIFY. Other replicas find them by polling. */
  sendLocally(topic: Topic): void {
    this.#topics.emit(topic);
  }

  on(topic: Topic, listener: () => void): void {
    this.#topics.on(topic, listener).on(ALL_TOPICS, listener);
  }

  /** Listens to the topics `room:AGENT` of all agents, which say that one may be able to take more jobs. */
  onRoom(listener: (agentId: string) => void): void {
    this.#topics.on(ROOM, listener);
  }

  /** Yields at once, then after each notification, and every `pollMs` without one, until the signal aborts. */
  async *watch(topics: Topic[], pollMs: number | (() => number), signal: AbortSignal): AsyncGenerator<WakeReason> {
    const wakeup = new Wakeup();
    let next: WakeReason = { mustQuery: true, allocations: [] };
    const listener = (allocations?: NewAllocation[]) => {
      if (allocations) next.allocations.push(...allocations);
      else next.mustQuery = true;
      wakeup.wake();
    };
    const names = [...topics, ALL_TOPICS, ...(topics.some(isJobTopic) ? [ALL_JOBS] : [])];
    const unsubscribe = () => {
      signal.removeEventListener("abort", unsubscribe);
      for (const name of names) this.#topics.off(name, listener);
    };
    for (const name of names) this.#topics.on(name, listener);
    // A generator that is abandoned at a yield never reaches `finally`.
    signal.addEventListener("abort", unsubscribe);
    try {
      while (!signal.aborted) {
        const reason = next;
        next = { mustQuery: !this.#isListening, allocations: [] };
        yield reason;
        const waitMs = typeof pollMs === "number" ? pollMs : pollMs();
        await wakeup.wait(this.#isListening ? waitMs : Math.min(waitMs, FALLBACK_POLL_MS), signal);
      }
    } finally {
      unsubscribe();
    }
  }

  start(): void {
    this.#listenLoop = this.#keepListening();
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    await Promise.all([this.#listenLoop, this.#sending]);
  }

  #emit(topic: string, allocations?: NewAllocation[]): void {
    if (topic.startsWith(ROOM)) this.#topics.emit(ROOM, topic.slice(ROOM.length));
    else this.#topics.emit(topic, allocations);
  }

  #enqueue(topic?: Topic): void {
    this.#outbox.add(topic ?? "");
    this.#sending ??= this.#flush();
  }

  async #flush(): Promise<void> {
    while (this.#outbox.size > 0) {
      const all = [...this.#outbox];
      const topics =
        all.length > MAX_TOPICS ? [...new Set(all.map((topic) => (isJobTopic(topic) ? ALL_JOBS : topic)))] : all;
      this.#outbox.clear();
      try {
        while (topics.length > 0) await this.#notify(topics.splice(0, MAX_TOPICS));
      } catch (error) {
        this.log.debug(`cannot notify other replicas: ${getErrorMessage(error)}`);
      }
      await pause(DEBOUNCE_MS);
    }
    this.#sending = undefined;
  }

  async #notify(topics: string[]): Promise<void> {
    await this.db.rows(sql`select pg_notify(${CHANNEL}, ${[this.#replica, ...topics].join(" ")})`);
  }

  async #keepListening(): Promise<void> {
    const { signal } = this.#stopping;
    for (let silentConnections = 0; !signal.aborted; ) {
      const client = new pg.Client({ ...this.db.config, connectionTimeoutMillis: 5000, query_timeout: 5000 });
      try {
        silentConnections = (await this.#listenOn(client)) ? 0 : silentConnections + 1;
      } catch (error) {
        this.log.debug(`cannot listen for notifications: ${getErrorMessage(error)}`);
      }
      if (silentConnections >= 2 && !this.#hasWarned) {
        this.#hasWarned = true;
        this.log.warn("database notifications do not arrive (PgBouncer in transaction mode?); polling instead");
      }
      this.#setListening(false);
      void client.end().catch(() => {});
      await pause(silentConnections < 2 ? 250 : PROBE_INTERVAL_MS, signal);
    }
  }

  /** Returns whether any probe arrived. Behind PgBouncer, LISTEN can succeed and still deliver nothing. */
  async #listenOn(client: pg.Client): Promise<boolean> {
    const { signal } = this.#stopping;
    const broken = new AbortController();
    const ended = AbortSignal.any([signal, broken.signal]);
    client.on("error", (error) => broken.abort(error));
    client.on("notification", ({ payload }) => this.#receive(payload ?? ""));
    await client.connect();
    await client.query(`listen ${CHANNEL}`);
    let hasReceived = false;
    while (!ended.aborted) {
      const before = this.#ownNotifications;
      await this.#notify([]);
      const deadline = performance.now() + PROBE_TIMEOUT_MS;
      while (this.#ownNotifications === before && performance.now() < deadline && !ended.aborted) {
        await this.#ownNotificationArrived.wait(deadline - performance.now(), ended);
      }
      if (this.#ownNotifications === before) break;
      hasReceived = true;
      if (this.#hasWarned) this.log.info("database notifications arrive again");
      this.#hasWarned = false;
      this.#setListening(true);
      await pause(PROBE_INTERVAL_MS, ended);
    }
    broken.signal.throwIfAborted();
    return hasReceived || signal.aborted;
  }

  #receive(payload: string): void {
    const [sender, ...topics] = payload.split(" ");
    if (sender === this.#replica) {
      this.#ownNotifications++;
      this.#ownNotificationArrived.wake();
      return;
    }
    // A replica that has just started is answered at once, so that it starts to send its notifications.
    if (performance.now() - this.#peerHeardAt > PROBE_INTERVAL_MS / 5) this.#enqueue();
    this.#peerHeardAt = performance.now();
    for (const topic of topics) this.#emit(topic);
  }

  #setListening(isListening: boolean): void {
    if (isListening === this.#isListening) return;
    this.#isListening = isListening;
    this.#topics.emit(ALL_TOPICS);
  }
}

function isJobTopic(topic: string): boolean {
  return topic.startsWith("job:");
}
