import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Log } from "./log.js";
import { LogRow } from "./log-row.js";
import type { Match, Search } from "./search.js";
import { ROW_HEIGHT, type Viewport } from "./viewport.js";

/** How many rows are drawn beyond each edge, since the browser scrolls before it sends the event. */
const MARGIN_ROWS = 20;
const SETTLE_MS = 200;

interface Props {
  log: Log;
  viewport: Viewport;
  search?: Search;
  current?: Match;
  /** Changes whenever the current match is to be brought into view. */
  revealCount: unknown;
  showsTimes: boolean;
  redraw(): void;
}

/** The element that scrolls, holding only the rows in view. */
export function LogPane({ log, viewport, search, current, revealCount, showsTimes, redraw }: Props) {
  const pane = useRef<HTMLElement>(null);
  const settleTimer = useRef<number | undefined>(undefined);
  const scrolledTo = useRef(0);
  const [height, setHeight] = useState(0);

  viewport.resize(log.start.row, log.end.row, height);
  const { from, to, y } = viewport.getVisibleRows(MARGIN_ROWS);
  const matches = search?.listMatchesInRows(from, to) ?? [];

  useEffect(() => {
    const observer = new ResizeObserver(([entry]) => setHeight(entry?.contentRect.height ?? 0));
    if (pane.current) observer.observe(pane.current);
    return () => observer.disconnect();
  }, []);

  useLayoutEffect(() => {
    // Setting it when nothing asked for a move would fight the user's own scrolling.
    if (pane.current && scrolledTo.current !== viewport.scrollTop) pane.current.scrollTop = viewport.scrollTop;
    scrolledTo.current = viewport.scrollTop;
  });

  useLayoutEffect(() => {
    if (revealCount && pane.current) scrollMatchIntoView(pane.current);
  }, [revealCount]);

  function onScroll() {
    // The browser cuts a scroll short when the pane is taller than was last measured. That is not the user's move.
    if (viewport.isFollowing && pane.current && isAtEnd(pane.current)) return;
    viewport.onScroll(pane.current?.scrollTop ?? 0);
    scrolledTo.current = viewport.scrollTop;
    redraw();
    window.clearTimeout(settleTimer.current);
    settleTimer.current = window.setTimeout(() => {
      viewport.syncScrollbar();
      redraw();
    }, SETTLE_MS);
  }

  const size = {
    height: `${viewport.scrollHeight}px`,
    "--row-height": `${ROW_HEIGHT}px`,
    "--digits": String(Math.max(3, String(log.end.line).length)),
    "--time-width": showsTimes ? "12ch" : "0ch",
    "--columns": String(log.widest),
  };
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: whatever scrolls must be within reach of the keyboard
    <section class="log-pane" aria-label="Log output" tabIndex={0} ref={pane} onScroll={onScroll}>
      <div class="log-sheet" style={size}>
        <div class="log-rows" style={{ top: `${y}px` }}>
          {log.listRows(from, to).map((row) => (
            <LogRow key={row.index} row={row} matches={matches} current={current} showsTime={showsTimes} />
          ))}
        </div>
      </div>
    </section>
  );
}

function isAtEnd({ scrollHeight, scrollTop, clientHeight }: HTMLElement): boolean {
  // The heights are rounded to whole pixels, and the position is not.
  return scrollHeight - clientHeight - scrollTop < 2;
}

function scrollMatchIntoView(pane: HTMLElement): void {
  const mark = pane.querySelector("mark.current")?.getBoundingClientRect();
  if (!mark) return;
  const left = mark.left - pane.getBoundingClientRect().left + pane.scrollLeft;
  pane.scrollLeft = left + mark.width < pane.clientWidth ? 0 : left - pane.clientWidth / 3;
}
