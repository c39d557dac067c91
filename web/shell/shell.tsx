import "./shell.css";
import { LogOut, Menu } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { Right } from "../../model/rights.js";
import { ROLES } from "../../model/roles.js";
import { DialogHost, openMessage, showError } from "../components/dialog.js";
import { RightList } from "../components/rights.js";
import { useAddress } from "../data/address.js";
import { SLOW_POLL_MS, useLive } from "../data/live.js";
import { getCurrentUser, reloadUser, signOut } from "../data/session.js";
import { useTask } from "../data/task.js";
import { Brand } from "./brand.js";
import { LiveMark, Reconnecting } from "./connection.js";
import { findSection, isInMenu, SECTIONS } from "./sections.js";
import { ThemeButton } from "./theme.js";

export function Shell({ children }: { children: ComponentChildren }) {
  const { path } = useAddress();
  const main = useRef<HTMLElement>(null);
  const shownPath = useRef(path);
  const [isMenuOpen, setMenuOpen] = useState(false);
  useEffect(() => {
    if (shownPath.current === path) return;
    shownPath.current = path;
    // Moves the focus as loading a page would, so that keyboards and screen readers start at the new content.
    main.current?.focus();
    scrollTo(0, 0);
    setMenuOpen(false);
  }, [path]);

  return (
    <div class="shell">
      <header class="sidebar" data-open={isMenuOpen}>
        <button type="button" class="button skip" onClick={() => main.current?.focus()}>
          Skip to content
        </button>
        <div class="sidebar-top">
          <a href="./">
            <Brand />
          </a>
          <LiveMark />
          <button
            type="button"
            class="button plain menu"
            aria-label="Menu"
            aria-expanded={isMenuOpen}
            onClick={() => setMenuOpen(!isMenuOpen)}
          >
            <Menu />
          </button>
        </div>
        <Navigation section={findSection(path)?.path} />
        <Account />
      </header>
      <main ref={main} tabIndex={-1}>
        <Reconnecting />
        <div class="stack" key={path}>
          {children}
          <DialogHost />
        </div>
      </main>
    </div>
  );
}

function Navigation({ section }: { section: string | undefined }) {
  return (
    <nav aria-label="Main">
      {SECTIONS.filter((links) => links.some(isInMenu)).map((links) => (
        <ul key={links[0]?.path}>
          {links.filter(isInMenu).map(({ path, label, Icon }) => (
            <li key={path}>
              <a href={path || "./"} aria-current={path === section ? "page" : undefined}>
                <Icon /> {label}
              </a>
            </li>
          ))}
        </ul>
      ))}
    </nav>
  );
}

/** Naming the highest role would claim too much for someone who has it only in places. */
function summarizeRights(rights: Right[]): string {
  const highest = ROLES.findLast((role) => rights.some((right) => right.role === role)) ?? "viewer";
  const isEverywhere = rights.some(({ role, pool, patterns }) => role === highest && pool === null && !patterns.length);
  return isEverywhere ? highest : "your access";
}

function Account() {
  const user = getCurrentUser();
  const rights = user?.rights ?? [];
  const task = useTask(showError);
  // A person's rights change with their teams, while those of a token never do.
  useLive(async () => user?.membership && reloadUser(), [user?.tokenId], SLOW_POLL_MS);
  return (
    <div class="account">
      <div>
        <strong class="clipped">{user?.name}</strong>
        <button type="button" class="access" onClick={() => openMessage("Your access", <RightList rights={rights} />)}>
          {summarizeRights(rights)}
        </button>{" "}
        <small>· v{user?.serverVersion}</small>
      </div>
      <ThemeButton />
      <button
        type="button"
        class="button plain"
        aria-label="Sign out"
        title="Sign out"
        onClick={() => task.start(signOut)}
      >
        <LogOut />
      </button>
    </div>
  );
}
