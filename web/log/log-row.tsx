import type { ComponentChild } from "preact";
import { toCss } from "./colours.js";
import type { LogViewRow, Span } from "./page.js";
import type { Match } from "./search.js";

interface Props {
  row: LogViewRow;
  /** Sorted by offset. It may include matches of other rows. */
  matches: Match[];
  current?: Match;
  showsTime: boolean;
}

const CLOCK = new Intl.DateTimeFormat("en", {
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  fractionalSecondDigits: 1,
  hourCycle: "h23",
});

export function LogRow({ row, matches, current, showsTime }: Props) {
  return (
    <div class={`log-row ${row.kind}`} data-line={row.line} title={row.kind === "stderr" ? "stderr" : undefined}>
      {showsTime && row.line !== undefined && <RowTime timeMs={row.timeMs} />}
      {row.spans.map((span) => (
        <span key={span.offset} style={toCss(span.style)}>
          {highlightMatches(span, matches, current)}
        </span>
      ))}
      {/* Without it, an empty line would be missing from a copy. */}
      {row.spans.length === 0 && <br />}
    </div>
  );
}

function RowTime({ timeMs }: { timeMs?: number }) {
  if (timeMs === undefined) return <span class="log-time" data-time="–" title="Its agent recorded no time" />;
  const date = new Date(timeMs);
  return (
    <time class="log-time" data-time={CLOCK.format(date)} dateTime={date.toISOString()} title={date.toLocaleString()} />
  );
}

function highlightMatches({ offset, text }: Span, matches: Match[], current?: Match): ComponentChild[] {
  const parts: ComponentChild[] = [];
  let done = 0;
  for (const { from, to } of matches) {
    if (from >= offset + text.length) break;
    if (to <= offset + done) continue;
    const [start, end] = [Math.max(from - offset, done), to - offset];
    parts.push(text.slice(done, start));
    parts.push(<mark class={from === current?.from ? "current" : undefined}>{text.slice(start, end)}</mark>);
    done = end;
  }
  return [...parts, text.slice(done)];
}
