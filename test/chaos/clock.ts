import { readFileSync } from "node:fs";

/** Milliseconds since boot, in steps of 10: the one clock that a shell can read without starting a process. */
export function now() {
  return fromUptime(readFileSync("/proc/uptime", "latin1"));
}

export function fromUptime(text: string) {
  return Math.round(Number.parseFloat(text) * 1000);
}
