import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { exec } from "preact-iso/router";
import { isBatchId, isPipelineId } from "../model/ids.js";
import { CODE_PAGE, DONE_PAGE } from "../model/login.js";
import { Empty } from "./components/empty.js";
import { loadLazily } from "./components/lazy.js";
import { Page } from "./components/page.js";
import { useAddress } from "./data/address.js";
import { hasRoleInPool } from "./data/rights.js";
import { type Arrival, resumeSession, session } from "./data/session.js";
import { AgentPage } from "./pages/agents/agent.js";
import { AgentsPage } from "./pages/agents/agents.js";
import { CodeLoginPage } from "./pages/code-login.js";
import { BatchPage } from "./pages/job/batch.js";
import { JobPage } from "./pages/job/job.js";
import { PipelinePage } from "./pages/job/pipeline.js";
import { JobsPage } from "./pages/jobs/jobs.js";
import { PipelinesPage } from "./pages/jobs/pipelines.js";
import { RunPage } from "./pages/jobs/run.js";
import { LoginDonePage, LoginPage } from "./pages/login.js";
import { NoRightsPage } from "./pages/no-rights.js";
import { OverviewPage } from "./pages/overview/overview.js";
import { WorkspaceOverviewPage } from "./pages/overview/workspace-overview.js";
import { PlanPage } from "./pages/plan/plan.js";
import { SchedulePage } from "./pages/schedules/schedule.js";
import { SchedulesPage } from "./pages/schedules/schedules.js";
import { ReplacedSessionPage, SignInPage } from "./pages/sign-in.js";
import { PlansPage } from "./pages/workspaces/plans.js";
import { WorkspacePage } from "./pages/workspaces/workspace.js";
import { WorkspacesPage } from "./pages/workspaces/workspaces.js";
import { Reconnecting } from "./shell/connection.js";
import { findSection } from "./shell/sections.js";
import { Shell } from "./shell/shell.js";

// Most visits never reach these.
const AuditPage = loadLazily(async () => (await import("./pages/audit.js")).AuditPage);
const MachinesPage = loadLazily(async () => (await import("./pages/machines.js")).MachinesPage);
const PeoplePage = loadLazily(async () => (await import("./pages/people/people.js")).PeoplePage);
const PersonPage = loadLazily(async () => (await import("./pages/people/person.js")).PersonPage);
const TeamsPage = loadLazily(async () => (await import("./pages/people/teams.js")).TeamsPage);
const PoolsPage = loadLazily(async () => (await import("./pages/pools.js")).PoolsPage);
const RepoPage = loadLazily(async () => (await import("./pages/repos/repo.js")).RepoPage);
const ReposPage = loadLazily(async () => (await import("./pages/repos/repos.js")).ReposPage);
const SecretsPage = loadLazily(async () => (await import("./pages/secrets.js")).SecretsPage);
const TokensPage = loadLazily(async () => (await import("./pages/tokens/tokens.js")).TokensPage);
const TrustRulesPage = loadLazily(async () => (await import("./pages/tokens/trust-rules.js")).TrustRulesPage);
const VariableSetsPage = loadLazily(
  async () => (await import("./pages/variable-sets/variable-sets.js")).VariableSetsPage,
);
const VariableSetPage = loadLazily(async () => (await import("./pages/variable-sets/variable-set.js")).VariableSetPage);
const NewVariableSetPage = loadLazily(async () => (await import("./pages/variable-sets/form.js")).NewVariableSetPage);
const VariableSetSettingsPage = loadLazily(
  async () => (await import("./pages/variable-sets/form.js")).VariableSetSettingsPage,
);
const WebhooksPage = loadLazily(async () => (await import("./pages/webhooks.js")).WebhooksPage);
const NewWorkspacePage = loadLazily(
  async () => (await import("./pages/workspaces/settings/settings.js")).NewWorkspacePage,
);
const WorkspaceSettingsPage = loadLazily(
  async () => (await import("./pages/workspaces/settings/settings.js")).WorkspaceSettingsPage,
);

const ROUTES: Record<string, (id: string) => ComponentChildren> = {
  "": () => (hasRoleInPool("viewer") ? <OverviewPage /> : <WorkspaceOverviewPage />),
  jobs: () => <JobsPage />,
  "jobs/new": () => <RunPage />,
  "jobs/:id": renderJobPage,
  pipelines: () => <PipelinesPage />,
  "pipelines/:id": (id) => <PipelinePage id={id} />,
  agents: () => <AgentsPage />,
  "agents/:id": (id) => <AgentPage id={id} />,
  pools: () => <PoolsPage />,
  machines: () => <MachinesPage />,
  workspaces: () => <WorkspacesPage />,
  // No workspace's name starts with an underscore.
  "workspaces/_new": () => <NewWorkspacePage />,
  "workspaces/:id/settings": (name) => <WorkspaceSettingsPage name={name} />,
  "workspaces/:id": (name) => <WorkspacePage name={name} />,
  plans: () => <PlansPage />,
  "plans/:id": (id) => <PlanPage id={id} />,
  "variable-sets": () => <VariableSetsPage />,
  "variable-sets/_new": () => <NewVariableSetPage />,
  "variable-sets/:id/settings": (name) => <VariableSetSettingsPage name={name} />,
  "variable-sets/:id": (name) => <VariableSetPage name={name} />,
  schedules: () => <SchedulesPage />,
  "schedules/:id": (name) => <SchedulePage name={name} />,
  repos: () => <ReposPage />,
  "repos/:id": (name) => <RepoPage name={name} />,
  secrets: () => <SecretsPage />,
  people: () => <PeoplePage />,
  "people/:id": (name) => <PersonPage name={name} />,
  teams: () => <TeamsPage />,
  "trust-rules": () => <TrustRulesPage />,
  tokens: () => <TokensPage />,
  webhooks: () => <WebhooksPage />,
  audit: () => <AuditPage />,
};

/** The sign-in form is shown in place of the requested page, so that the address survives signing in. */
export function App({ arrival }: { arrival: Arrival | undefined }) {
  const { path } = useAddress();
  const current = session.use();
  useEffect(() => void resumeSession(arrival), [arrival]);
  if (path === DONE_PAGE) return <LoginDonePage />;
  if (current.is === "unknown") return <Reconnecting />;
  if (current.is === "out")
    return <SignInPage notice={current.notice} isForLogin={path === "login" || path === CODE_PAGE} />;
  if (current.is === "replaced") return <ReplacedSessionPage user={current.user} />;
  const { user } = current;
  if (path === "login") return <LoginPage user={user} />;
  if (path === CODE_PAGE) return <CodeLoginPage user={user} />;
  if (user.membership && user.rights.length === 0)
    return <NoRightsPage name={user.name} membership={user.membership} />;
  return <Shell>{renderPage(path)}</Shell>;
}

function renderJobPage(id: string) {
  if (isPipelineId(id)) return <PipelinePage id={id} />;
  return isBatchId(id) ? <BatchPage id={id} /> : <JobPage id={id} />;
}

function renderPage(path: string) {
  const section = findSection(path);
  if (section?.needs && !section.needs.isMet())
    return (
      <Page title={section.label}>
        <Empty title="You have no access to this page" icon={section.Icon}>
          It needs {section.needs.text}. Ask an admin, or start from <a href="./">the overview</a>.
        </Empty>
      </Page>
    );
  for (const [pattern, page] of Object.entries(ROUTES)) {
    const match = exec(path, pattern);
    if (match) return page(match.params.id ?? "");
  }
  return (
    <Page title="Page not found">
      <Empty title="There is no page at this address">
        Check the link, or start from <a href="./">the overview</a>.
      </Empty>
    </Page>
  );
}
