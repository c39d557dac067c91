import { formatDuration, parseDuration } from "../../../model/units.js";

/** An axis runs from 0 to a `top` whose half is a round figure too. */
export interface Scale {
  top(largest: number): number;
  format(value: number): string;
}

const COMPACT = new Intl.NumberFormat(undefined, { notation: "compact", maximumSignificantDigits: 3 });
const ROUND_DURATIONS = "100ms 400ms 1s 2s 4s 10s 20s 40s 1m 2m 4m 6m 10m 20m 40m 1h 2h 4h 12h 1d"
  .split(" ")
  .map(parseDuration);
const DAY_MS = parseDuration("1d");

export const COUNTS: Scale = { top: roundUp, format: (value) => COMPACT.format(value) };

export const DURATIONS: Scale = {
  top: (largest) => ROUND_DURATIONS.find((ms) => ms >= largest) ?? DAY_MS * roundUp(largest / DAY_MS),
  format: (ms) => (ms === 0 ? "0" : formatDuration(ms)),
};

function roundUp(largest: number): number {
  const power = 10 ** Math.floor(Math.log10(Math.max(largest, 1)));
  return power * ([2, 4, 6, 8].find((factor) => factor * power >= largest) ?? 10);
}
