import "./log.css";
import { ArrowDownToLine, ArrowUpToLine, Clock } from "lucide-preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { formatSize } from "../../model/units.js";
import { DownloadButton } from "../components/download-button.js";
import { Store } from "../data/store.js";
import type { LogFeed, LogSource } from "./feed.js";
import { useFeed, useRedraw, useSearch } from "./hooks.js";
import { LogPane } from "./log-pane.js";
import type { Search } from "./search.js";
import { LogSearchBox } from "./search-box.js";
import { Viewport } from "./viewport.js";

interface Props {
  client: LogSource;
  jobId: string;
  /** An attempt that has started. */
  attempt: number;
}

// The choice holds from one job's log to the next.
const timesShown = new Store(false);

/** An attempt's log, live. The CSS variable `--log-height` sets how tall it is. */
export function LogView(props: Props) {
  return <AttemptLog key={`${props.jobId}/${props.attempt}`} {...props} />;
}

function AttemptLog({ client, jobId, attempt }: Props) {
  const redraw = useRedraw();
  const feed = useFeed(client, jobId, attempt, redraw);
  const [viewport] = useState(() => new Viewport());
  const [query, setQuery] = useState("");
  const [revealCount, setRevealCount] = useState(0);
  const frame = useRef<HTMLDivElement>(null);
  const revealedSearch = useRef<Search | undefined>(undefined);
  const showsTimes = timesShown.use();
  const { log } = feed;
  const search = useSearch(log, query, redraw);
  const current = search?.getCurrentMatch();
  const isEmpty = log.end.row === 0;

  function revealMatch() {
    const match = search?.getCurrentMatch();
    if (!match) return;
    viewport.reveal(match.row);
    revealedSearch.current = search;
    setRevealCount((last) => last + 1);
  }

  // Only a search's first match moves the view without the user asking.
  useLayoutEffect(() => {
    if (current && revealedSearch.current !== search) revealMatch();
  });

  function onMove(by: 1 | -1) {
    search?.move(by);
    revealMatch();
  }

  function toStart() {
    viewport.reveal(log.start.row);
    redraw();
  }

  function toggleFollowing() {
    viewport.isFollowing = !viewport.isFollowing;
    redraw();
  }

  /** Takes over Ctrl-F, since the browser's own search would see only the rows in view. */
  function onKeyDown(event: KeyboardEvent) {
    if (event.key !== "f" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    frame.current?.querySelector("input")?.focus();
    frame.current?.querySelector("input")?.select();
  }

  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: it hears keys from the controls inside
    <div class="log-view" data-state={feed.state} ref={frame} onKeyDown={onKeyDown}>
      <div class="log-tools">
        <LogSearchBox query={query} search={search} onQuery={setQuery} onMove={onMove} />
        <span class="log-size">{describeSize(feed)}</span>
        <button
          type="button"
          class="button plain"
          aria-label="Go to the start"
          title="Go to the start"
          onClick={toStart}
        >
          <ArrowUpToLine />
        </button>
        <button
          type="button"
          class="button"
          aria-label="Times"
          title="Show when each line was written"
          aria-pressed={showsTimes}
          onClick={() => timesShown.set(!showsTimes)}
        >
          <Clock /> <span class="log-wide-only">Times</span>
        </button>
        <button type="button" class="button" aria-pressed={viewport.isFollowing} onClick={toggleFollowing}>
          <ArrowDownToLine /> Follow
        </button>
        {feed.position > 0n && (
          <DownloadButton url={client.downloadUrl(jobId, "log", feed.attempt)} label="Download the log">
            <span class="log-wide-only">Download</span>
          </DownloadButton>
        )}
      </div>
      <Notices feed={feed} />
      {isEmpty && feed.state !== "failed" && <p class="log-empty">{explainEmptyLog(feed)}</p>}
      {!isEmpty && (
        <LogPane
          log={log}
          viewport={viewport}
          search={search}
          current={current}
          revealCount={revealCount}
          showsTimes={showsTimes}
          redraw={redraw}
        />
      )}
    </div>
  );
}

function Notices({ feed }: { feed: LogFeed }) {
  return (
    <div class="log-notices" role="status">
      {feed.state === "reconnecting" && <p data-tone="warn">Reconnecting. The log will go on from where it stopped.</p>}
      {feed.state === "failed" && (
        <p data-tone="bad">
          Cannot read the log: {feed.failure}
          <button type="button" class="button small" onClick={() => feed.resume()}>
            Try again
          </button>
        </p>
      )}
      {feed.isIncomplete && (
        <p data-tone="warn">Attempt {feed.attempt} was lost, so the end of its log may be missing.</p>
      )}
      {feed.log.firstPage > 0 && (
        <p data-tone="warn">
          This log is too large for a browser to hold, so its start is left out. Download has it all.
        </p>
      )}
    </div>
  );
}

function describeSize({ log, position, state, isRunning }: LogFeed): string {
  if (position === 0n) return "";
  const { line } = log.end;
  const size = `${line.toLocaleString("en")} ${line === 1 ? "line" : "lines"} · ${formatSize(Number(position))}`;
  return state === "open" && !isRunning ? `Loading… ${size}` : size;
}

function explainEmptyLog({ state, position }: LogFeed): string {
  if (state === "done") return position > 0n ? "The output has no text to show." : "The job wrote no output.";
  return state === "open" ? "No output yet. It will appear here as it is written." : "Loading…";
}
