import "./filters.css";
import { Search } from "lucide-preact";
import { useEffect, useRef } from "preact/hooks";
import { parseDuration } from "../../model/units.js";
import { useAddress } from "../data/address.js";

const DEBOUNCE_MS = 200;
const WINDOWS = ["15m", "1h", "6h", "24h", "7d"];
const DEFAULT_WINDOW = "1h";

/** A search box that keeps its text in the address, as `q`. The key "/" focuses it. */
export function SearchBox({ label }: { label: string }) {
  const address = useAddress();
  const search = address.query.q ?? "";
  const latest = useRef(address);
  latest.current = address;
  const input = useRef<HTMLInputElement>(null);
  const timer = useRef<number | undefined>(undefined);
  useEffect(() => {
    if (input.current && timer.current === undefined) input.current.value = search;
  }, [search]);
  useEffect(() => {
    const focus = (event: KeyboardEvent) => {
      if (event.key !== "/" || document.activeElement?.closest("input, textarea, select, dialog")) return;
      event.preventDefault();
      input.current?.focus();
    };
    addEventListener("keydown", focus);
    return () => {
      removeEventListener("keydown", focus);
      clearTimeout(timer.current);
    };
  }, []);
  const onInput = () => {
    clearTimeout(timer.current);
    timer.current = setTimeout(() => {
      timer.current = undefined;
      latest.current.go(latest.current.linkWith({ q: input.current?.value ?? "" }), true);
    }, DEBOUNCE_MS);
  };
  return (
    <div class="search">
      <Search />
      <input ref={input} type="search" aria-label={label} placeholder={label} maxLength={200} onInput={onInput} />
    </div>
  );
}

interface ChoiceProps {
  label: string;
  /** The query parameter that holds the choice. */
  name: string;
  /** Values with their labels. */
  options: [string, string][];
  initial?: string;
}

/** A row of links, of which one is current. */
export function Choice({ label, name, options, initial = "" }: ChoiceProps) {
  const { query, linkWith } = useAddress();
  const chosen = query[name] ?? initial;
  return (
    <nav class="choice" aria-label={label}>
      {options.map(([value, text]) => (
        <a
          key={value}
          href={linkWith({ [name]: value === initial ? "" : value })}
          aria-current={value === chosen || undefined}
        >
          {text}
        </a>
      ))}
    </nav>
  );
}

export function SubmitterChoice() {
  return (
    <Choice
      label="Filter by submitter"
      name="by"
      options={[
        ["", "Anyone's"],
        ["me", "Mine"],
      ]}
    />
  );
}

export function WindowChoice() {
  return (
    <Choice label="Time span" name="window" initial={DEFAULT_WINDOW} options={WINDOWS.map((span) => [span, span])} />
  );
}

/** Filters a list by when its jobs ended. The list covers all time unless a span is chosen. */
export function EndedChoice() {
  const options = WINDOWS.map((span): [string, string] => [span, span]);
  return <Choice label="Ended within" name="window" options={[["", "Any time"], ...options]} />;
}

export function useTimeWindow() {
  const { window: given = "" } = useAddress().query;
  const label = WINDOWS.includes(given) ? given : DEFAULT_WINDOW;
  return { label, ms: parseDuration(label), isChosen: label === given };
}

/** Switches between a chart and, for those who cannot use that, a table of the same data. */
export function ViewChoice() {
  return (
    <Choice
      label="View"
      name="view"
      options={[
        ["", "Chart"],
        ["table", "Table"],
      ]}
    />
  );
}
