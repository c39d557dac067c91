import { type ResourceUsage, takeHighest } from "../../../model/usage.js";
import { findCgroup } from "../../system/cgroup-trees.js";
import { readCgroupUsage, readFirst } from "../../system/job-cgroup.js";

// Asking an engine costs more than a shorter container is likely to use.
const LOOKUP_INTERVAL_MS = 1000;
const MAX_LOOKUPS = 30;
const SAMPLE_INTERVAL_MS = 200;

/**
 * Samples a container's cgroup, which is gone once the engine says that the container has ended. That gives figures for
 * one that cannot report its own, because it is killed or has no shell.
 */
export class CgroupSampler {
  #folders: string[] = [];
  #highest: ResourceUsage | undefined;
  #timer: NodeJS.Timeout;
  #isStopped = false;

  /** `identify` resolves with what `CommandControl.identify` prints. */
  constructor(private readonly identify: () => Promise<string>) {
    this.#timer = setTimeout(() => this.#lookUp(1), LOOKUP_INTERVAL_MS);
  }

  sample(): void {
    const { cpuSeconds, peakMemoryBytes } = readCgroupUsage(this.#folders);
    if (cpuSeconds === 0) return;
    const memory = peakMemoryBytes || Number(readFirst(this.#folders, ["memory.current"]));
    this.#highest = takeHighest(this.#highest, { cpuSeconds, peakMemoryBytes: memory });
  }

  stop(): ResourceUsage | undefined {
    this.#isStopped = true;
    clearTimeout(this.#timer);
    return this.#highest;
  }

  async #lookUp(count: number): Promise<void> {
    const [, pid, id = ""] = /^([1-9]\d*) (\w+)/.exec(await this.identify()) ?? [];
    if (this.#isStopped) return;
    if (pid === undefined) {
      if (count < MAX_LOOKUPS) this.#timer = setTimeout(() => this.#lookUp(count + 1), LOOKUP_INTERVAL_MS);
      return;
    }
    // An engine may be in a virtual machine, or give a container no cgroup. The pid's cgroup is then something else's.
    const folders = ["memory", "cpuacct"].flatMap((controller) => findCgroup(controller, Number(pid))?.folder ?? []);
    this.#folders = folders.filter((folder) => folder.includes(id));
    if (this.#folders.length === 0) return;
    this.sample();
    this.#timer = setInterval(() => this.sample(), SAMPLE_INTERVAL_MS);
  }
}
