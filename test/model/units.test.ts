import fc from "fast-check";
import { expect, it } from "vitest";
import { formatDuration, formatSize, parseDuration, parseSize } from "../../model/units.js";
import { holds } from "../support/property.js";

it.each([
  ["500ms", 500],
  ["90s", 90_000],
  ["1h30m", 5_400_000],
  ["7d", 604_800_000],
  ["15", 15_000],
  ["1.5", 1500],
  [" 1H 30M ", 5_400_000],
])("reads the duration %j", (text, ms) => expect(parseDuration(text)).toBe(ms));

it.each(["", "abc", "-5s", "1h30", "5 parsecs", "1e3", "1,5s", "s", `${"9".repeat(30)}d`])(
  "refuses the duration %j",
  (text) => {
    expect(() => parseDuration(text)).toThrow("expected a duration");
  },
);

it.each([
  ["512Mi", 2 ** 29],
  ["512M", 512e6],
  ["2GiB", 2 ** 31],
  ["2gib", 2 ** 31],
  ["10 MB", 1e7],
  ["1.5k", 1500],
  ["42", 42],
])("reads the size %j", (text, bytes) => expect(parseSize(text)).toBe(bytes));

it.each(["", "Mi", "-1M", "5i", "1X", "1,000", "99999999T"])("refuses the size %j", (text) => {
  expect(() => parseSize(text)).toThrow("expected a size");
});

it("writes durations and sizes as people would", () => {
  expect([-5, 300, 1500, 90_000, 300_000, 3_605_000, 90_000_000].map(formatDuration)).toEqual([
    "0ms",
    "300ms",
    "1.5s",
    "1m30s",
    "5m",
    "1h",
    "1d1h",
  ]);
  expect([0, 1023, 1536, 2 ** 28].map(formatSize)).toEqual(["0 bytes", "1023 bytes", "1.5 KiB", "256 MiB"]);
});

it("reads back what it writes, to within 5%", () => {
  holds(fc.integer({ min: 1, max: 2 ** 40 }), (ms) =>
    expect(Math.abs(parseDuration(formatDuration(ms)) - ms) / ms).toBeLessThanOrEqual(0.05),
  );
});
