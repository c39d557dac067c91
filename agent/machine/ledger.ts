import { amountOf, formatResources, type Resources, sumOf, timesItFits } from "../../model/fit.js";
import { counted } from "../../model/units.js";
import { Wakeup } from "../../model/waiting.js";
import type { Holding } from "../supervisor/journal.js";

/**
 * Who holds what of the agent's resources. The server keeps count too, but not of the attempts that it has given up on
 * and that still run here.
 */
export class Ledger {
  /** The devices behind the units of `gpu`. */
  readonly gpus: string[];
  readonly #holdings = new Map<string, Holding>();
  readonly #waiters = new Set<Wakeup>();

  /** `visibleDevices` is the agent's own CUDA_VISIBLE_DEVICES. */
  constructor(
    private readonly total: Resources,
    visibleDevices: string | undefined,
  ) {
    this.gpus = devicesOf(amountOf(total, "gpu"), visibleDevices);
  }

  /** Waits until that much is free, and calls `onWait` if it has to. Rejects when the signal aborts. */
  async acquire(key: string, resources: Resources, signal: AbortSignal, onWait: () => void): Promise<Holding> {
    if (timesItFits(resources, this.total) === 0) {
      const needs = formatResources(resources);
      throw new Error(`it needs ${needs}, and the agent now has ${formatResources(this.total)}; submit it again`);
    }
    const wakeup = new Wakeup();
    let holding = this.#take(key, resources);
    if (!holding) onWait();
    while (!holding) {
      this.#waiters.add(wakeup);
      await wakeup.wait(Number.POSITIVE_INFINITY, signal);
      this.#waiters.delete(wakeup);
      signal.throwIfAborted();
      holding = this.#take(key, resources);
    }
    return holding;
  }

  /** For an attempt that runs already, whether or not it fits. */
  restore(key: string, holding: Holding): void {
    this.#holdings.set(key, holding);
  }

  release(key: string): void {
    if (this.#holdings.delete(key)) for (const { wake } of this.#waiters) wake();
  }

  #take(key: string, resources: Resources): Holding | undefined {
    const held = [...this.#holdings.values()];
    if (timesItFits(resources, this.total, sumOf(held.map((holding) => holding.resources))) === 0) return undefined;
    const taken = new Set(held.flatMap(({ gpus }) => gpus));
    const holding = {
      resources,
      gpus: this.gpus.filter((gpu) => !taken.has(gpu)).slice(0, amountOf(resources, "gpu")),
    };
    this.#holdings.set(key, holding);
    return holding;
  }
}

function devicesOf(count: number, visible: string | undefined): string[] {
  if (visible === undefined) return Array.from({ length: count }, (_, index) => String(index));
  const names = visible.split(",").map((name) => name.trim());
  // CUDA stops at the first entry that is no device, which is how -1 hides them all.
  const end = [...names, ""].findIndex((name) => name === "" || name.startsWith("-"));
  const devices = [...new Set(names.slice(0, end))];
  if (devices.length >= count) return devices.slice(0, count);
  const listed = counted(devices.length, "device");
  throw new Error(
    `--resource gpu=${count} is more than the ${listed} in CUDA_VISIBLE_DEVICES; lower it, or unset that`,
  );
}
