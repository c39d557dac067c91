import { getErrorMessage } from "../../../model/errors.js";
import { lacksKey } from "../../base/secrets/binding.js";
import type { Context } from "../../core/state/context.js";
import type { JobMove } from "../../core/state/move.js";
import type { Transaction } from "../../platform/db/database.js";
import type { Notifier } from "../../platform/db/notifier.js";
import { selectDueChecks } from "./store.js";

const MAX_RUNNING = 2;
/** With these, a check outlasts an outage of about a quarter of an hour. */
const MAX_TRIES = 14;
const MAX_BACKOFF_MS = 120_000;

/** Wakes the checker when a plan may have been made. */
export function noticeEndedPlans(tx: Transaction, notifier: Notifier, moves: JobMove[]): void {
  if (moves.some(({ job, to }) => job.kind === "terraform" && to === "succeeded"))
    tx.afterCommit(() => notifier.send("policies"));
}

/**
 * Runs the checks that are due. A check is due until its verdict is stored, so one that a restart cuts short is simply
 * made again. A policy checks one plan at a time and then goes to the back, so that a slow one cannot starve the others.
 */
export class PolicyChecker {
  readonly #running = new Map<string, Promise<void>>();
  /** The plans whose checks have met a fault of the server's, such as an outage of its store. */
  readonly #faults = new Map<string, { tries: number; retryAt: number }>();
  #lastStarts = new Map<string, number>();

  constructor(
    private readonly context: Context,
    private readonly stopping: AbortSignal,
  ) {}

  async startDueChecks(now = performance.now()): Promise<void> {
    const { db, settings } = this.context;
    const resting = [...this.#faults].filter(([, { retryAt }]) => retryAt > now).map(([id]) => id);
    const due = await selectDueChecks(db, resting);
    if (due.length === 0 && resting.length === 0) this.#faults.clear();
    const getLastStart = (policy: string) => this.#lastStarts.get(policy) ?? 0;
    this.#lastStarts = new Map(due.map(({ policy }) => [policy, getLastStart(policy)]));
    if (due.length === 0 || (await lacksKey(db, settings))) return;
    const waiting = due
      .filter(({ policy }) => !this.#running.has(policy))
      .sort((a, b) => Number(b.isUrgent) - Number(a.isUrgent) || getLastStart(a.policy) - getLastStart(b.policy));
    for (const { policy, id } of waiting.slice(0, MAX_RUNNING - this.#running.size)) {
      this.#lastStarts.set(policy, performance.now());
      this.#running.set(policy, this.#check(policy, id));
    }
  }

  /** Resolves once the checks that have been started have ended. */
  async settled(): Promise<void> {
    await Promise.all(this.#running.values());
  }

  async #check(policy: string, planId: string): Promise<void> {
    const { notifier, log } = this.context;
    const tries = (this.#faults.get(planId)?.tries ?? 0) + 1;
    try {
      const { checkPlan } = await import("./check.js");
      await checkPlan(this.context, policy, planId, { signal: this.stopping, isLastTry: tries >= MAX_TRIES });
    } catch (error) {
      this.#faults.set(planId, { tries, retryAt: performance.now() + Math.min(500 * 2 ** tries, MAX_BACKOFF_MS) });
      if (!this.stopping.aborted) log.warn(`policy ${policy} has yet to check ${planId}: ${getErrorMessage(error)}`);
    }
    this.#running.delete(policy);
    notifier.sendLocally("policies");
  }
}
