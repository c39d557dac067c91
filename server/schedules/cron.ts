import { Cron } from "croner";
import { messageOf } from "../../model/errors.js";
import { refusal } from "../../model/refusal.js";
import { printable, quoted } from "../../model/text.js";

export interface Timing {
  cron: string;
  timezone: string;
}

const SHAPE = /^(@[a-z]+|[^\s:]+( [^\s:]+){4,5})$/i;
const EXPECTED = 'expected minute, hour, day, month and weekday, as in "30 2 * * 1-5", or a word such as @daily';

/** Returns it in the form in which it is stored. */
export function checkTiming(given: Timing): Timing {
  const cron = given.cron.trim().replace(/\s+/g, " ");
  // Croner takes anything with a colon for a single date, and has a seventh field for years, which would run out.
  if (!SHAPE.test(cron)) throw refusal("invalid", `${quoted(cron)} is no cron expression: ${EXPECTED}`);
  return { cron, timezone: checkZone(given.timezone.trim() || "UTC") };
}

export function nextTick(timing: Timing, after: Date): Date {
  const next = parse(timing).nextRun(after);
  if (!next) throw refusal("invalid", `${quoted(timing.cron)} names a day that never comes; check its day and month`);
  return next;
}

function parse({ cron, timezone }: Timing): Cron {
  try {
    // By default only a single time of day survives a clock change: "30 2,14 * * *" would lose a tick, or gain one.
    return new Cron(cron, { timezone, fixedTimeRule: "no-wildcard", sloppyRanges: true });
  } catch (error) {
    const problem = cron.startsWith("@") ? "" : `${printable(messageOf(error).replace(/^CronPattern: |\.$/g, ""))}; `;
    throw refusal("invalid", `${quoted(cron)} is no cron expression: ${problem}${EXPECTED}`);
  }
}

function checkZone(timeZone: string): string {
  try {
    const known = new Intl.DateTimeFormat("en", { timeZone }).resolvedOptions().timeZone;
    // Only newer versions of Node take an offset, and every replica must.
    // Abbreviations mislead: BST is read as Bangladesh, and EST knows no summer.
    if (/^[a-z]/i.test(known) && /\/|^(UTC|GMT)$/i.test(timeZone))
      return known.toLowerCase() === timeZone.toLowerCase() ? known : timeZone;
  } catch {}
  throw refusal("invalid", `${quoted(timeZone)} is no time zone; give an IANA name, such as Europe/Berlin or UTC`);
}
