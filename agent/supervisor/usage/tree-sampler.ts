// The wait that reaps a step tells only of the processes that were waited for, and only of the largest one's memory. So
// a step that lasts is also sampled while it runs. A sample can only be too low, and the highest figure counts.
import { readFile } from "node:fs/promises";
import { type ResourceUsage, takeHighest } from "../../../model/usage.js";
import { ignoreErrors } from "../../system/files.js";
import { monotonicMs } from "../common/protocol.js";
import { inspectProcess, listPids, type ProcessInfo, readMemory } from "../processes/processes.js";

const MIN_INTERVAL_MS = 1000;
/** Sampling pauses for this many times as long as it took, so that it takes at most 1% of a processor. */
const PAUSE_FACTOR = 100;
// Linux reports times in hundredths of a second, whatever the kernel's own tick.
const TICKS_PER_SECOND = 100;

const samplers = new Set<TreeSampler>();
let isLooping = false;

/** Samples a process and its descendants. */
export class TreeSampler {
  #highest: ResourceUsage | undefined;
  /** The tree as it was last seen, with each process after its parent. */
  #known: ProcessInfo[] = [];
  readonly #startedAt = monotonicMs();

  constructor(private readonly root: number) {
    samplers.add(this);
    if (!isLooping) scheduleRound(MIN_INTERVAL_MS);
  }

  get isDue(): boolean {
    return monotonicMs() - this.#startedAt >= MIN_INTERVAL_MS / 2;
  }

  async sample(childrenByParent: Map<number, ProcessInfo[]>): Promise<void> {
    const first = inspectProcess(this.root);
    this.#known = first ? [first] : [];
    // The list grows while it is walked, which reaches descendants at any depth.
    for (const { pid } of this.#known) this.#known.push(...(childrenByParent.get(pid) ?? []));
    // The exact sum is slow to read, and cannot be above this one, which counts a shared page for each process.
    const mayBeHighest = this.sampleKnown() > (this.#highest?.peakMemoryBytes ?? 0);
    if (!mayBeHighest) return;
    const peakMemoryBytes = await measureJointMemory(this.#known);
    this.#highest = takeHighest(this.#highest, { cpuSeconds: 0, peakMemoryBytes });
  }

  /**
   * Reads only the processes that the last round found, which is quick enough to do before a signal. Returns the sum of
   * their resident bytes.
   */
  sampleKnown(): number {
    // Each is read after its parent, so no child's time is also counted as that of a child that was waited for.
    this.#known = this.#known.flatMap(({ pid, startTime }) => {
      const now = inspectProcess(pid);
      return now?.startTime === startTime ? now : [];
    });
    if (this.#known.length === 0) return 0;
    const sizes = this.#known.map(({ pid }) => readMemory(pid));
    this.#highest = takeHighest(this.#highest, {
      cpuSeconds: sum(this.#known.map(({ cpuTicks }) => cpuTicks)) / TICKS_PER_SECOND,
      peakMemoryBytes: Math.max(...sizes.map(({ peak }) => peak)),
    });
    return sum(sizes.map(({ resident }) => resident));
  }

  stop(): ResourceUsage | undefined {
    samplers.delete(this);
    return this.#highest;
  }
}

function scheduleRound(inMs: number): void {
  isLooping = samplers.size > 0;
  if (!isLooping) return;
  setTimeout(async () => {
    const start = monotonicMs();
    const due = [...samplers].filter(({ isDue }) => isDue);
    const childrenByParent = due.length > 0 ? scanProcesses() : new Map();
    for (const sampler of due) if (samplers.has(sampler)) await sampler.sample(childrenByParent);
    scheduleRound(Math.max(MIN_INTERVAL_MS, PAUSE_FACTOR * (monotonicMs() - start)));
  }, inMs).unref();
}

function scanProcesses(): Map<number, ProcessInfo[]> {
  const byParent = new Map<number, ProcessInfo[]>();
  for (const info of (ignoreErrors(listPids) ?? []).flatMap((pid) => inspectProcess(pid) ?? [])) {
    const siblings = byParent.get(info.parent) ?? [];
    siblings.push(info);
    byParent.set(info.parent, siblings);
  }
  return byParent;
}

/** Adds up the processes' proportional shares of their pages. Returns 0 if it may have counted a page twice. */
async function measureJointMemory(tree: ProcessInfo[]): Promise<number> {
  const living = tree.filter(({ dead }) => !dead);
  const rollups = await Promise.all(
    living.map(({ pid }) => readFile(`/proc/${pid}/smaps_rollup`, "latin1").catch(() => "")),
  );
  // A copy that exits or execs meanwhile leaves its share to the others. After a vfork, it even had all its parent's pages.
  const hasChanged = living.some(({ pid, isCopy }) => {
    const now = isCopy ? inspectProcess(pid) : undefined;
    return isCopy && (!now?.isCopy || now.dead);
  });
  return hasChanged ? 0 : 1024 * sum(rollups.map((text) => Number(/^Pss:\s*(\d+)/m.exec(text)?.[1] ?? 0)));
}

function sum(values: number[]): number {
  return values.reduce((total, value) => total + value, 0);
}
