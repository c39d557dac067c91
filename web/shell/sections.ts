import {
  Boxes,
  Braces,
  CalendarClock,
  Cloud,
  FileDiff,
  FolderGit2,
  KeyRound,
  Layers,
  LayoutDashboard,
  ListChecks,
  LockKeyhole,
  type LucideIcon,
  ScrollText,
  Server,
  ShieldCheck,
  UserRound,
  Users,
  Webhook,
  Workflow,
} from "lucide-preact";
import { hasRoleInPool, ownsServer } from "../data/rights.js";

interface Need {
  isMet(): boolean;
  text: string;
}

interface Section {
  path: string;
  label: string;
  Icon: LucideIcon;
  /** Without this, the section is not in the menu, and its pages say what they need. */
  needs?: Need;
}

const POOL: Need = { isMet: () => hasRoleInPool("viewer"), text: "a role in a whole pool" };
const POOL_ADMIN: Need = { isMet: () => hasRoleInPool("admin"), text: "the role admin in a whole pool" };
const OWNER: Need = { isMet: ownsServer, text: "the role admin in every pool" };

/** The menu, in groups. */
export const SECTIONS: Section[][] = [
  [
    { path: "", label: "Overview", Icon: LayoutDashboard },
    { path: "jobs", label: "Jobs", Icon: ListChecks },
    { path: "pipelines", label: "Pipelines", Icon: Workflow },
    { path: "workspaces", label: "Workspaces", Icon: Layers },
    { path: "plans", label: "Plans", Icon: FileDiff },
    { path: "schedules", label: "Schedules", Icon: CalendarClock },
  ],
  [
    { path: "agents", label: "Agents", Icon: Server, needs: POOL },
    { path: "pools", label: "Pools", Icon: Boxes, needs: POOL },
    { path: "machines", label: "Machines", Icon: Cloud, needs: POOL },
    { path: "repos", label: "Repositories", Icon: FolderGit2, needs: POOL },
    { path: "secrets", label: "Secrets", Icon: LockKeyhole, needs: POOL },
    { path: "variable-sets", label: "Variable sets", Icon: Braces, needs: POOL },
    { path: "webhooks", label: "Webhooks", Icon: Webhook, needs: POOL_ADMIN },
  ],
  [
    { path: "people", label: "People", Icon: UserRound, needs: OWNER },
    { path: "teams", label: "Teams", Icon: Users, needs: OWNER },
    { path: "tokens", label: "Tokens", Icon: KeyRound },
    { path: "trust-rules", label: "Trust rules", Icon: ShieldCheck, needs: OWNER },
    { path: "audit", label: "Audit trail", Icon: ScrollText, needs: POOL_ADMIN },
  ],
];

export function findSection(address: string): Section | undefined {
  const [first] = address
    .replace(/^jobs\/pipeline_/, "pipelines/")
    .replace(/^plans\//, "workspaces/")
    .split("/");
  return SECTIONS.flat().find(({ path }) => path === first);
}

/** The pipelines of a workspace are only its schedules' ticks, to which those link. */
export function isInMenu({ path, needs }: Section): boolean {
  return (path === "pipelines" ? POOL : needs)?.isMet() ?? true;
}
