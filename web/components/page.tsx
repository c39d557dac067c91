import "./page.css";
import { ChevronRight } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { printable } from "../../model/text.js";
import type { Live } from "../data/live.js";
import { Notice } from "./notice.js";

/** The server tells users of the command line where to look for a name, which the menu does here. */
const COMMAND_ADVICE = /; see:? "?muster .*/;

interface PageProps {
  title: string;
  /** The pages above this one, as label and link. */
  trail?: [string, string][];
  badge?: ComponentChildren;
  about?: ComponentChildren;
  actions?: ComponentChildren;
  children: ComponentChildren;
}

export function Page({ title, trail, badge, about, actions, children }: PageProps) {
  useEffect(() => {
    document.title = `${printable(title)} · Muster`;
  }, [title]);
  return (
    <>
      <div class="page-head">
        {trail && (
          <nav aria-label="Breadcrumb">
            {trail.map(([label, link]) => (
              <span key={link}>
                <a href={link}>{label}</a> <ChevronRight />
              </span>
            ))}
          </nav>
        )}
        <div class="page-title">
          <div class="row">
            <h1>{printable(title)}</h1> {badge}
          </div>
          {about && <p class="muted">{about}</p>}
        </div>
        <div class="row">{actions}</div>
      </div>
      {children}
    </>
  );
}

interface CardProps {
  title?: string;
  actions?: ComponentChildren;
  /** Leaves out the padding, for content that brings its own, as a table does. */
  flush?: boolean;
  children: ComponentChildren;
}

export function Card({ title, actions, flush, children }: CardProps) {
  return (
    <section class="card" aria-label={title}>
      {title && (
        <div class="card-head row apart">
          <h2>{title}</h2>
          <div class="row">{actions}</div>
        </div>
      )}
      {flush ? children : <div class="card-body stack">{children}</div>}
    </section>
  );
}

/** Shows the data once it has loaded, and until then a placeholder or the error. */
export function Loaded<T>({ live, children }: { live: Live<T>; children: (data: T) => ComponentChildren }) {
  return <>{live.data === undefined ? <Pending error={live.error} /> : children(live.data)}</>;
}

export function Pending({ error }: { error: string | undefined }) {
  if (error)
    return (
      <Notice tone="bad" isAlert>
        {error.replace(COMMAND_ADVICE, "")}
      </Notice>
    );
  return (
    <div class="pending" aria-busy="true">
      <span class="visually-hidden">Loading</span>
    </div>
  );
}
