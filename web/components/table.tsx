import "./table.css";
import { ChevronRight, ChevronsLeft } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useAddress } from "../data/address.js";

export interface Column<Row> {
  title: string;
  cell: (row: Row) => ComponentChildren;
  /** `main` takes the room that is left, and is clipped. `text` wraps. `actions` has a hidden title. */
  kind?: "main" | "text" | "number" | "actions";
  /** Left out where there is little room. */
  minor?: boolean;
}

interface TableProps<Row> {
  rows: Row[];
  columns: (Column<Row> | false)[];
  keyOf: (row: Row) => string | number;
  empty?: ComponentChildren;
}

export function Table<Row>({ rows, columns, keyOf, empty }: TableProps<Row>) {
  if (rows.length === 0) return <>{empty}</>;
  const shown = columns.filter((column) => column !== false);
  return (
    <div class="table">
      <table>
        <thead>
          <tr>
            {shown.map(({ title, kind, minor }) => (
              <th key={title} scope="col" data-kind={kind} data-minor={minor}>
                <span class={kind === "actions" ? "visually-hidden" : undefined}>{title}</span>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={keyOf(row)}>
              {shown.map(({ title, cell, kind, minor }) => (
                <td key={title} data-kind={kind} data-minor={minor}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** The main cell of a row: a name, and a line about it. */
export function Subject({ name, link, children }: { name: string; link?: string; children?: ComponentChildren }) {
  return (
    <div class="subject">
      {link ? (
        <a class="clipped" href={link} title={name}>
          {name}
        </a>
      ) : (
        <strong class="clipped" title={name}>
          {name}
        </strong>
      )}
      {children && (
        <small class="clipped" title={typeof children === "string" ? children : undefined}>
          {children}
        </small>
      )}
    </div>
  );
}

/** The page's token is in the address, so the browser's Back is the way to the page before. */
export function Pager({ next }: { next: string }) {
  const { query, linkWith } = useAddress();
  if (!next && !query.page) return null;
  const toTop = () => scrollTo(0, 0);
  return (
    <nav class="pager row end" aria-label="Pages">
      {query.page && (
        <a class="button" href={linkWith({})} onClick={toTop}>
          <ChevronsLeft /> Newest
        </a>
      )}
      {next && (
        <a class="button" href={linkWith({ page: next })} onClick={toTop}>
          Older <ChevronRight />
        </a>
      )}
    </nav>
  );
}
