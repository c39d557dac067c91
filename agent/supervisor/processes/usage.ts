import type { ResourceUsage } from "../../../model/usage.js";
import { ignoreErrors } from "../../system/files.js";
import { inspectProcess, listPids, readPeakMemory } from "./processes.js";

// Linux reports times in hundredths of a second, whatever the kernel's own tick.
const TICKS_PER_SECOND = 100;

/** Takes the first five words of a `struct rusage`: user and system time, each in seconds and microseconds, and KiB. */
export function decodeRusage(words: number[]): ResourceUsage {
  const [user = 0, userMicroseconds = 0, system = 0, systemMicroseconds = 0, peakKibibytes = 0] = words;
  return {
    cpuSeconds: user + system + (userMicroseconds + systemMicroseconds) / 1e6,
    peakMemoryBytes: peakKibibytes * 1024,
  };
}

/**
 * Measures a process and its descendants while they live. A parent learns only of the usage of children that it has
 * waited for, so a signal that ends them all would lose most of it.
 */
export function measureProcessTree(root: number): ResourceUsage | undefined {
  const all = ignoreErrors(listPids)?.flatMap((pid) => inspectProcess(pid) ?? []) ?? [];
  const tree = all.filter(({ pid }) => pid === root);
  // The list grows while it is walked, which reaches descendants at any depth.
  for (const { pid } of tree) tree.push(...all.filter(({ parent }) => parent === pid));
  if (tree.length === 0) return undefined;
  return {
    cpuSeconds: tree.reduce((sum, { cpuTicks }) => sum + cpuTicks, 0) / TICKS_PER_SECOND,
    peakMemoryBytes: tree.reduce((peak, { pid }) => Math.max(peak, readPeakMemory(pid)), 0),
  };
}
