import { FileDiff, LockOpen, Settings } from "lucide-preact";
import {
  describeAutoApply,
  describePlanKind,
  describePlanOrigin,
  formatWorkspaceEngine,
  listDriftProblems,
  listDuePlanNotices,
} from "../../../model/plans.js";
import { formatResourceCount } from "../../../model/resource-count.js";
import { formatCommandLine, printable } from "../../../model/text.js";
import { formatSize } from "../../../model/units.js";
import type { StateVersion, Workspace } from "../../../proto/gen/muster/v1/terraform_service_pb.js";
import { Action } from "../../components/action.js";
import { Badge } from "../../components/badge.js";
import { Copyable } from "../../components/copyable.js";
import { Empty } from "../../components/empty.js";
import { Facts } from "../../components/facts.js";
import { Choice } from "../../components/filters.js";
import { Notice } from "../../components/notice.js";
import { Card, Loaded, Page, Pending } from "../../components/page.js";
import { PoolLink, WorkspaceLinks } from "../../components/place-links.js";
import { RepoLink, RevisionCell } from "../../components/revision.js";
import { NameCell, Pager, Table } from "../../components/table.js";
import { Time } from "../../components/time.js";
import { useAddress } from "../../data/address.js";
import { client } from "../../data/client.js";
import { useLive } from "../../data/live.js";
import { hasRole } from "../../data/rights.js";
import { ChangeCounts, PlanBadge } from "../plan/status.js";
import { WorkspaceAccess } from "./access.js";
import { DeleteWorkspace } from "./delete.js";
import { InheritedVariables } from "./inherited.js";
import { LockWorkspace } from "./lock.js";
import { Outputs } from "./outputs.js";
import { PlanBranch } from "./plan-branch.js";
import { LockBadge } from "./workspaces.js";

export function WorkspacePage({ name }: { name: string }) {
  const { history, page = "" } = useAddress().query;
  const { data, error } = useLive((call) => client.terraform.getWorkspace({ name }, call), [name]);
  const workspace = data?.workspace;
  const trail: [string, string][] = [["Workspaces", "workspaces"]];
  if (!workspace)
    return (
      <Page title="Workspace" trail={trail}>
        <Pending error={error} />
      </Page>
    );
  const { settings, lock, state, dependents, driftSchedule } = workspace;
  const place = { pool: settings?.pool ?? "", workspace: name };
  const isOperator = hasRole("operator", place);
  return (
    <Page
      title={name}
      trail={trail}
      badge={<LockBadge workspace={workspace} />}
      actions={
        isOperator && (
          <>
            {settings?.repo && <PlanBranch workspace={name} />}
            <LockWorkspace workspace={workspace} />
            <Unlock workspace={workspace} />
            <a class="button" href={`workspaces/${name}/settings`}>
              <Settings /> Settings
            </a>
            {hasRole("admin", place) && <DeleteWorkspace workspace={workspace} />}
          </>
        )
      }
    >
      {lock && (
        <Notice tone={lock.held ? "bad" : "warn"}>
          {printable(lock.reason)} {lock.jobId && <a href={`jobs/${lock.jobId}`}>See the apply</a>}
        </Notice>
      )}
      {[...listDriftProblems(workspace), ...listDuePlanNotices(workspace)].map((problem) => (
        <Notice key={problem} tone="warn">
          {printable(problem)}
        </Notice>
      ))}
      <Card>
        <Facts
          across
          facts={{
            Pool: <PoolLink pool={place.pool} />,
            Follows: settings?.repo && (
              <p>
                <RepoLink name={settings.repo.name} pool={place.pool} />, on{" "}
                <code>{printable(settings.repo.branch)}</code>
              </p>
            ),
            Engine: formatWorkspaceEngine(workspace),
            "Named workspace": settings?.engine?.tfWorkspace,
            Resources: state && formatResourceCount(state),
            State: state ? `Version ${state.version}` : "None here",
            Runs: settings?.stateOnly && "On users' machines",
            Approval: !settings?.stateOnly && (settings?.requireApproval ? "By someone else" : "By any operator"),
            "Auto-apply": describeAutoApply(workspace),
            After: settings?.after.length ? <WorkspaceLinks names={settings.after} /> : undefined,
            Before: dependents.length > 0 && <WorkspaceLinks names={dependents} />,
            Drift: driftSchedule && <a href={`schedules/${driftSchedule}`}>{settings?.drift}</a>,
            Tags: settings?.tags.join(", "),
            "Working directory": printable(settings?.workingDirectory ?? ""),
            "Shared with": settings?.shareStateWith.join(", "),
          }}
        />
      </Card>
      {state && <Outputs workspace={name} stateVersion={state.version} />}
      <Card
        title="History"
        actions={
          <Choice
            label="History of"
            name="history"
            options={[
              ["", "Plans"],
              ["state", "State versions"],
            ]}
          />
        }
        flush
      >
        {history === "state" ? (
          <States workspace={workspace} pageToken={page} />
        ) : (
          <Plans workspace={name} pageToken={page} mayPlan={hasRole("planner", place)} />
        )}
      </Card>
      <InheritedVariables workspace={workspace} />
      {isOperator && <WorkspaceAccess workspace={name} />}
    </Page>
  );
}

function Unlock({ workspace: { name, lock } }: { workspace: Workspace }) {
  if (!lock || (lock.jobId && !lock.held)) return null;
  return (
    <Action
      label="Unlock"
      icon={LockOpen}
      confirmation={{
        title: `Unlock ${name}?`,
        body: (
          <p>
            This frees the lock <code>{lock.id}</code>. First make sure that nothing is still changing its resources,
            and check what was changed. Two writers can corrupt a state.
          </p>
        ),
        verb: "Unlock the workspace",
        isDangerous: true,
        run: () => client.terraform.unlockWorkspace({ name, lockId: lock.id }),
      }}
    />
  );
}

function Plans({ mayPlan, ...request }: { workspace: string; pageToken: string; mayPlan: boolean }) {
  const live = useLive((call) => client.terraform.listPlans(request, call), Object.values(request));
  const command = formatCommandLine(["muster", "tf", "plan", "--workspace", request.workspace]);
  return (
    <Loaded live={live}>
      {({ plans, nextPageToken }) => (
        <>
          <Table
            rows={plans}
            getKey={({ id }) => id}
            empty={
              <Empty
                title="No plans yet"
                icon={FileDiff}
                action={mayPlan && <Copyable what="command" text={command} />}
              >
                {mayPlan && "Run this in your configuration's folder."}
              </Empty>
            }
            columns={[
              {
                title: "Plan",
                kind: "main",
                cell: (plan) => (
                  <NameCell name={`${describePlanKind(plan)} by ${describePlanOrigin(plan)}`} link={`plans/${plan.id}`}>
                    {plan.id}
                  </NameCell>
                ),
              },
              { title: "Status", cell: (plan) => <PlanBadge plan={plan} /> },
              plans.some(({ revision }) => revision) && {
                title: "Commit",
                cell: ({ revision }) => <RevisionCell revision={revision} />,
              },
              { title: "Changes", cell: ({ summary }) => summary && <ChangeCounts summary={summary} /> },
              {
                title: "Approved by",
                cell: ({ approvedBy, abortedApply }) =>
                  abortedApply
                    ? `${abortedApply.approvedBy} (never began)`
                    : approvedBy || <span class="muted">–</span>,
              },
              { title: "Planned", kind: "number", cell: ({ createdAt }) => <Time at={createdAt} /> },
            ]}
          />
          <Pager next={nextPageToken} />
        </>
      )}
    </Loaded>
  );
}

function States({ workspace: { name, state: current }, pageToken }: { workspace: Workspace; pageToken: string }) {
  const live = useLive((call) => client.terraform.listStates({ workspace: name, pageToken }, call), [name, pageToken]);
  const renderStatus = ({ version, recoveryReason }: StateVersion) =>
    recoveryReason ? (
      <Badge label="For recovery" tone="bad" />
    ) : (
      version === current?.version && <Badge label="Current" tone="good" />
    );
  return (
    <Loaded live={live}>
      {({ states, nextPageToken }) => (
        <>
          <Table
            rows={states}
            getKey={({ version }) => version}
            empty={
              <Empty title="Muster holds no state for this workspace">
                The first apply stores one, unless the configuration has its own backend.
              </Empty>
            }
            columns={[
              {
                title: "Version",
                kind: "main",
                cell: ({ version, jobId, author, recoveryReason }) => (
                  <NameCell name={`Version ${version}`} link={jobId && `plans/${jobId}`}>
                    {printable(recoveryReason || `by ${author}`)}
                  </NameCell>
                ),
              },
              { title: "Status", cell: renderStatus },
              { title: "Serial", kind: "number", cell: ({ serial }) => String(serial) },
              { title: "Resources", kind: "number", cell: formatResourceCount },
              { title: "Size", kind: "number", cell: ({ size }) => formatSize(Number(size)) },
              { title: "Stored", kind: "number", cell: ({ createdAt }) => <Time at={createdAt} /> },
            ]}
          />
          <Pager next={nextPageToken} />
        </>
      )}
    </Loaded>
  );
}
