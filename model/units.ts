const MS_PER_UNIT: Record<string, number> = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };
const NUMBER = String.raw`(\d+(?:\.\d+)?)`;
const DURATION_PART = new RegExp(`${NUMBER}(ms|s|m|h|d)`, "g");
const BARE_NUMBER = new RegExp(`^${NUMBER}$`);
const SIZE = new RegExp(`^${NUMBER} ?(?:([kmgt])(i)?)?b?$`);

export const KiB = 1024;
export const MiB = 1024 * KiB;

/** Reads `500ms`, `1h30m`, `7d` or bare seconds, as milliseconds. */
export function parseDuration(text: string): number {
  const trimmed = text.trim().toLowerCase();
  const withUnits = BARE_NUMBER.test(trimmed) ? `${trimmed}s` : trimmed;
  let total = 0;
  const rest = withUnits.replace(DURATION_PART, (_part, amount: string, unit: string) => {
    total += Number(amount) * (MS_PER_UNIT[unit] ?? Number.NaN);
    return "";
  });
  if (trimmed === "" || rest.trim() !== "" || total > Number.MAX_SAFE_INTEGER) {
    throw new Error("expected a duration such as 500ms, 90s, 1h30m or 7d");
  }
  return Math.round(total);
}

/** Formats a duration in its two largest units, as in `1h30m`. */
export function formatDuration(ms: number): string {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))}ms`;
  if (ms < 10_000) return `${Number((ms / 1000).toFixed(1))}s`;
  const parts: string[] = [];
  let rest = Math.round(ms / 1000) * 1000;
  for (const [unit, size] of Object.entries(MS_PER_UNIT)) {
    const amount = Math.floor(rest / size);
    rest -= amount * size;
    if (amount > 0 || parts.length > 0) parts.push(amount > 0 ? `${amount}${unit}` : "");
  }
  return parts.slice(0, 2).join("");
}

/** Reads `512Mi`, `512M` or `2GiB` in any letter case, as bytes. An `i` means powers of 1024. */
export function parseSize(text: string): number {
  const [, amount, prefix, binary] = SIZE.exec(text.trim().toLowerCase()) ?? [];
  const bytes = Math.round(Number(amount) * (binary ? 1024 : 1000) ** (prefix ? "kmgt".indexOf(prefix) + 1 : 0));
  if (!Number.isSafeInteger(bytes)) throw new Error("expected a size such as 512Mi, 512M or 2GiB");
  return bytes;
}

export function formatSize(bytes: number): string {
  const units = ["bytes", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${units[power]}`;
}

export function counted(count: number, noun: string): string {
  return `${count} ${count === 1 ? noun : `${noun.replace(/(?<=[^aeou])y$/, "ie")}s`}`;
}
