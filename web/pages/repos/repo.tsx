import { durationMs } from "@bufbuild/protobuf/wkt";
import { Layers, RefreshCw } from "lucide-preact";
import { printable } from "../../../model/text.js";
import { counted, formatDuration } from "../../../model/units.js";
import type { Repo } from "../../../proto/gen/muster/v1/repo_service_pb.js";
import { Action } from "../../components/action.js";
import { Empty } from "../../components/empty.js";
import { Facts } from "../../components/facts.js";
import { Notice } from "../../components/notice.js";
import { Card, Page, Pending } from "../../components/page.js";
import { ForgeLink } from "../../components/revision.js";
import { Time } from "../../components/time.js";
import { useAddress } from "../../data/address.js";
import { client } from "../../data/client.js";
import { useLive } from "../../data/live.js";
import { hasRoleInPool, hasRoleThroughout } from "../../data/rights.js";
import { EditRepo } from "./form.js";
import { PullRequests } from "./pull-requests.js";
import { RepoBadge } from "./repos.js";
import { Triggers } from "./triggers.js";

const TRAIL: [string, string][] = [["Repositories", "repos"]];

export function RepoPage({ name }: { name: string }) {
  const { data, error } = useLive((call) => client.repos.getRepo({ name }, call), [name]);
  const repo = data?.repo;
  if (!repo)
    return (
      <Page title="Repository" trail={TRAIL}>
        <Pending error={error} />
      </Page>
    );
  const { url, pools, problem, pollInterval, eventAt, pendingReports } = repo;
  const places = { pools, workspace: "" };
  const isOperator = hasRoleThroughout("operator", places) && hasRoleInPool("operator");
  return (
    <Page
      title={name}
      trail={TRAIL}
      badge={<RepoBadge repo={repo} />}
      about={<ForgeLink url={url}>{printable(url)}</ForgeLink>}
      actions={
        isOperator && (
          <>
            <Action label="Read now" icon={RefreshCw} run={() => client.repos.syncRepo({ name })} />
            {hasRoleThroughout("admin", places) && <AdminActions repo={repo} />}
          </>
        )
      }
    >
      {problem && <Notice tone="bad">{printable(problem)}</Notice>}
      <Card>
        <Facts
          across
          facts={{
            Pools: pools.join(", ") || "None",
            "Default branch": <code>{printable(repo.defaultBranch)}</code>,
            "Reports as": printable(repo.account),
            "Last read": <Time at={repo.syncedAt} />,
            Polled: pollInterval && `Every ${formatDuration(durationMs(pollInterval))}`,
            "Last webhook event": eventAt ? <Time at={eventAt} /> : "None",
            "Yet to send": pendingReports > 0 && counted(pendingReports, "report"),
          }}
        />
      </Card>
      <PullRequests repo={repo} mayAllow={isOperator} />
      <Triggers repo={repo} />
      <Workspaces usedBy={repo.usedBy} />
    </Page>
  );
}

function AdminActions({ repo }: { repo: Repo }) {
  const { go } = useAddress();
  const { name } = repo;
  return (
    <>
      <EditRepo repo={repo} />
      <Action
        label="Delete"
        confirmation={{
          title: `Delete repository ${name}?`,
          body: <p>No workspace or trigger may still use it. On the forge, remove its webhook and revoke its token.</p>,
          verb: "Delete the repository",
          isDangerous: true,
          run: () => client.repos.deleteRepo({ name }).then(() => go("repos")),
        }}
      />
    </>
  );
}

function Workspaces({ usedBy }: { usedBy: string[] }) {
  const names = usedBy.flatMap((use) => /^workspace (\S+)$/.exec(use)?.[1] ?? []);
  return (
    <Card title="Workspaces" flush={names.length === 0}>
      {names.length === 0 ? (
        <Empty title="No workspace follows it" icon={Layers}>
          Choose this repository in a workspace's settings.
        </Empty>
      ) : (
        <ul class="row">
          {names.map((name) => (
            <li key={name}>
              <a class="button small" href={`workspaces/${name}`}>
                {name}
              </a>
            </li>
          ))}
        </ul>
      )}
    </Card>
  );
}
