import { median } from "./rounds.js";

/** Three significant digits, or all those before the point. */
export function figure(value: number) {
  if (!Number.isFinite(value)) return "none";
  return value.toLocaleString(
    "en",
    Math.abs(value) < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 },
  );
}

/** The median, and the rounds that it is taken from. */
export function withRounds(values: number[], unit: string) {
  return `${figure(median(values))} ${unit} (rounds: ${values.map(figure).join("; ")})`;
}

export function listed(values: Record<string, number>) {
  return Object.entries(values)
    .map(([name, value]) => `${name} ${figure(value)}`)
    .join(", ");
}
