import { formatDuration, formatSize } from "./units.js";

/** What some processes have used. A peak of 0 is unknown. */
export interface ResourceUsage {
  cpuSeconds: number;
  peakMemoryBytes: number;
}

/** Combines the usage of separate runs, whose times add up while their peaks do not. */
export function addUsage(a: ResourceUsage | undefined, b: ResourceUsage | undefined): ResourceUsage | undefined {
  if (!a || !b) return a ?? b;
  return { cpuSeconds: a.cpuSeconds + b.cpuSeconds, peakMemoryBytes: Math.max(a.peakMemoryBytes, b.peakMemoryBytes) };
}

/** Combines two measurements of one run, either of which may have missed something. */
export function takeHighest(a: ResourceUsage | undefined, b: ResourceUsage | undefined): ResourceUsage | undefined {
  if (!a || !b) return a ?? b;
  return {
    cpuSeconds: Math.max(a.cpuSeconds, b.cpuSeconds),
    peakMemoryBytes: Math.max(a.peakMemoryBytes, b.peakMemoryBytes),
  };
}

export function formatProcessorTime(usage: { cpuSeconds: number } | undefined): string | undefined {
  return usage && formatDuration(usage.cpuSeconds * 1000);
}

export function formatPeakMemory(usage: { peakMemoryBytes: bigint } | undefined): string | undefined {
  return usage?.peakMemoryBytes ? formatSize(Number(usage.peakMemoryBytes)) : undefined;
}
