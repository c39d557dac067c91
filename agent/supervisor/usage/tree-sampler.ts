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
/** Steps that are stopped together share a scan. */
const SCAN_LIFE_MS = 50;
// Linux reports times in hundredths of a second, whatever the kernel's own tick.
const TICKS_PER_SECOND = 100;

const samplers = new Set<TreeSampler>();
let isLooping = false;
let lastScan: { at: number; byParent: Map<number, ProcessInfo[]> } | undefined;

/** Samples a process and its descendants. */
export class TreeSampler {
  #highest: ResourceUsage | undefined;
  readonly #startedAt = monotonicMs();

  constructor(private readonly root: number) {
    samplers.add(this);
    if (!isLooping) scheduleRound(MIN_INTERVAL_MS);
  }

  get isDue(): boolean {
    return monotonicMs() - this.#startedAt >= MIN_INTERVAL_MS / 2;
  }

  /** Takes the time and the largest process's peak before it first yields, so it may be called just before a kill. */
  async sample(): Promise<void> {
    const tree = listTree(this.root);
    if (tree.length === 0) return;
    const sizes = tree.map(({ pid }) => readMemory(pid));
    this.#highest = takeHighest(this.#highest, {
      cpuSeconds: sum(tree.map(({ cpuTicks }) => cpuTicks)) / TICKS_PER_SECOND,
      peakMemoryBytes: Math.max(...sizes.map(({ peak }) => peak)),
    });
    // The exact sum is slow to read, and cannot be above this one, which counts a shared page for each process.
    const mayBeHighest = sum(sizes.map(({ resident }) => resident)) > (this.#highest?.peakMemoryBytes ?? 0);
    if (!mayBeHighest) return;
    const peakMemoryBytes = await measureJointMemory(tree);
    this.#highest = takeHighest(this.#highest, { cpuSeconds: 0, peakMemoryBytes });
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
    for (const sampler of [...samplers]) if (sampler.isDue && samplers.has(sampler)) await sampler.sample();
    scheduleRound(Math.max(MIN_INTERVAL_MS, PAUSE_FACTOR * (monotonicMs() - start)));
  }, inMs).unref();
}

function listTree(root: number): ProcessInfo[] {
  const first = inspectProcess(root);
  if (!first) return [];
  if (!lastScan || monotonicMs() - lastScan.at > SCAN_LIFE_MS) lastScan = scanProcesses();
  // The scan gives only the shape. Each process is read again after its parent, so none is counted in both.
  const tree = [first];
  for (const { pid } of tree) {
    const children = (lastScan.byParent.get(pid) ?? []).flatMap((child) => inspectProcess(child.pid) ?? []);
    tree.push(...children.filter(({ parent }) => parent === pid));
  }
  return tree;
}

function scanProcesses() {
  const byParent = new Map<number, ProcessInfo[]>();
  for (const info of (ignoreErrors(listPids) ?? []).flatMap((pid) => inspectProcess(pid) ?? [])) {
    const siblings = byParent.get(info.parent) ?? [];
    siblings.push(info);
    byParent.set(info.parent, siblings);
  }
  return { at: monotonicMs(), byParent };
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
