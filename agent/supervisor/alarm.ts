import { monotonicMs } from "./protocol.js";

const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** A timer for a time on the monotonic clock, which may be further off than `setTimeout` reaches. */
export class Alarm {
  #timer: NodeJS.Timeout | undefined;

  constructor(private readonly ring: () => void) {}

  set(time: number): void {
    this.clear();
    const check = () => (monotonicMs() >= time ? this.ring() : this.set(time));
    this.#timer = setTimeout(check, Math.max(0, Math.min(time - monotonicMs(), LONGEST_TIMER_MS)));
  }

  clear(): void {
    clearTimeout(this.#timer);
  }
}
