import fc from "fast-check";
import { expect, it } from "vitest";
import { findTailStart } from "../../../../server/core/queries/log-tail.js";

/** A number stands for a gap. Pages have two rows. */
function findStart(pieces: (string | number)[], lines: number) {
  let endPosition = 0;
  const rows = pieces.map((piece) => {
    const data = typeof piece === "string" ? Buffer.from(piece) : null;
    const length = data?.length ?? Number(piece);
    endPosition += length;
    return { data, length, endPosition };
  });
  return findTailStart(async (after) => rows.filter((row) => row.endPosition > after).slice(0, 2), endPosition, lines);
}

it("starts where tail would, however the text is cut into rows", async () => {
  const pieces = fc.array(fc.string({ unit: fc.constantFrom("a", "\n"), minLength: 1, maxLength: 4 }));
  for (const [texts, count] of fc.sample(fc.tuple(pieces, fc.nat(6)), { seed: 1, numRuns: 300 })) {
    const lines = texts.join("").match(/[^\n]*\n|[^\n]+/g) ?? [];
    const expected = lines.slice(Math.max(0, lines.length - count)).join("");
    expect(texts.join("").slice(await findStart(texts, count))).toBe(expected);
  }
});

it("gets past a long line, and a gap of any size", async () => {
  const long = Array.from({ length: 5 }, () => "x".repeat(700_000));
  expect(await findStart(["a\nb", ...long, "\n"], 1)).toBe(2);
  const withGap = ["a\nb\n", 1e15, "c\n"];
  expect([await findStart(withGap, 1), await findStart(withGap, 2)]).toEqual([1e15 + 4, 4]);
});
