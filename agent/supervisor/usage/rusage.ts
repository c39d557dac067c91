import { MiB } from "../../../model/units.js";
import type { ResourceUsage } from "../../../model/usage.js";

// The kernel counts pages for each processor, and adds them up only now and then.
const PEAK_SLACK_BYTES = 4 * MiB;

/** Takes the first five words of a `struct rusage`: user and system time, each in seconds and microseconds, and KiB. */
export function decodeRusage(words: number[]): ResourceUsage {
  const [user = 0, userMicroseconds = 0, system = 0, systemMicroseconds = 0, peakKibibytes = 0] = words;
  return {
    cpuSeconds: user + system + (userMicroseconds + systemMicroseconds) / 1e6,
    peakMemoryBytes: peakKibibytes * 1024,
  };
}

/** Linux starts a child's peak at that of the process that launched it, so a lower one is unknown. */
export function dropInheritedPeak(usage: ResourceUsage): ResourceUsage {
  const isInherited = usage.peakMemoryBytes <= 1024 * process.resourceUsage().maxRSS + PEAK_SLACK_BYTES;
  return isInherited ? { ...usage, peakMemoryBytes: 0 } : usage;
}
