import { LIMITS } from "../../../model/limits.js";
import { refusal } from "../../../model/refusal.js";

const WINDOW_MS = 60_000;
const MAX_REMEMBERED = 100_000;

/**
 * Stops an address from guessing tokens. A proxy puts many callers behind one address, so tokens that have worked
 * here before still get through, and one bad token that is tried over and over counts once.
 */
export class LoginThrottle {
  readonly #knownGood = new Set<string>();
  readonly #failures = new Map<string, Set<string>>();
  #windowStart = 0;

  constructor(private readonly now = () => performance.now()) {}

  check(address: string, tokenHash: string): void {
    if (this.now() - this.#windowStart >= WINDOW_MS) {
      this.#failures.clear();
      this.#windowStart = this.now();
    }
    const limit = LIMITS.failedLoginsPerMinute;
    if ((this.#failures.get(address)?.size ?? 0) < limit || this.#knownGood.has(tokenHash)) return;
    throw refusal(
      "throttled",
      `this address has reached the limit of ${limit} failed logins a minute; wait, and try again`,
    );
  }

  recordFailure(address: string, tokenHash: string): void {
    this.#failures.set(address, (this.#failures.get(address) ?? new Set<string>()).add(tokenHash));
  }

  recordSuccess(tokenHash: string): void {
    // A set keeps its order of insertion, so the first is the one that was used longest ago.
    this.#knownGood.delete(tokenHash);
    this.#knownGood.add(tokenHash);
    if (this.#knownGood.size > MAX_REMEMBERED) this.#knownGood.delete(this.#knownGood.values().next().value ?? "");
  }
}

/** Counts how often something has happened to each key in the current minute. */
export class MinuteCounter {
  readonly #counts = new Map<string, number>();
  #windowStart = 0;

  constructor(private readonly now = () => performance.now()) {}

  get(key: string): number {
    if (this.now() - this.#windowStart >= WINDOW_MS) {
      this.#counts.clear();
      this.#windowStart = this.now();
    }
    return this.#counts.get(key) ?? 0;
  }

  /** Returns the new count. */
  add(key: string): number {
    const count = this.get(key) + 1;
    this.#counts.set(key, count);
    return count;
  }
}

export class StreamThrottle {
  readonly #open = new Map<string, number>();

  constructor(private readonly limit: number = LIMITS.streamsPerCaller) {}

  /** Refuses a stream past the limit. Call the returned function when the stream closes. */
  open(account: string): () => void {
    const count = this.#open.get(account) ?? 0;
    if (count >= this.limit) {
      throw refusal("throttled", `this caller has reached the limit of ${this.limit} open streams; close some first`);
    }
    this.#open.set(account, count + 1);
    let closed = false;
    return () => {
      if (closed) return;
      closed = true;
      const left = (this.#open.get(account) ?? 1) - 1;
      if (left > 0) this.#open.set(account, left);
      else this.#open.delete(account);
    };
  }
}
