import { expect, it } from "vitest";
import { Batcher } from "../../../agent/session/batcher.js";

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
