import { setImmediate } from "node:timers/promises";

const SLICE_MS = 10;

/** Like `map`, but lets heartbeats and other calls through while it works on a long list. */
export async function mapInSlices<Item, Result>(items: readonly Item[], each: (item: Item, index: number) => Result) {
  const results: Result[] = [];
  let sliceStart = performance.now();
  for (const [index, item] of items.entries()) {
    results.push(each(item, index));
    if (performance.now() - sliceStart < SLICE_MS) continue;
    await setImmediate();
    sliceStart = performance.now();
  }
  return results;
}
