import { expect, it } from "vitest";
import { Batcher } from "../../../agent/session/batcher.js";
import { until } from "../../support/until.js";

it("batches within its limits, answers each item, and goes on after a failed call", async () => {
  const calls: number[][] = [];
  const send = async (items: number[]) => {
    calls.push(items);
    if (items.includes(50)) throw new Error("refused");
    return items.map((item) => -item);
  };
  const batcher = new Batcher(send, { items: 3, bytes: 10, sizeOf: (item) => item });
  const answers = await Promise.all([1, 1, 1, 4, 6, 50, 2].map((item) => batcher.add(item).catch(() => "failed")));
  expect(calls).toEqual([[1, 1, 1], [4, 6], [50], [2]]);
  expect(answers).toEqual([-1, -1, -1, -4, -6, "failed", -2]);
});

it("lingers for more items for as long as it is told to", async () => {
  const calls: number[][] = [];
  const asked: number[] = [];
  const linger = { ms: 3_600_000, isWorthIt: (items: number) => asked.push(items) > 0 && items < 2 };
  const batcher = new Batcher(async (items: number[]) => calls[calls.push(items) - 1], { items: 9, linger });
  const first = batcher.add(1);
  await until("it lingers", () => asked.length > 0);
  await Promise.all([first, batcher.add(2)]);
  expect(calls).toEqual([[1, 2]]);
});
