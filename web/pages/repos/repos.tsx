import { FolderGit2 } from "lucide-preact";
import { printable } from "../../../model/text.js";
import type { Repo } from "../../../proto/gen/muster/v1/repo_service_pb.js";
import { Badge } from "../../components/badge.js";
import { Empty } from "../../components/empty.js";
import { Card, Loaded, Page } from "../../components/page.js";
import { NameCell, Table } from "../../components/table.js";
import { Time } from "../../components/time.js";
import { client } from "../../data/client.js";
import { useLive } from "../../data/live.js";
import { hasRoleInPool } from "../../data/rights.js";
import { AddRepo } from "./form.js";

export function ReposPage() {
  const live = useLive((call) => client.repos.listRepos({}, call), []);
  const mayAdd = hasRoleInPool("admin");
  return (
    <Page
      title="Repositories"
      about="Their pushes and pull requests set off plans and jobs, whose results go back to the forge."
      actions={mayAdd && <AddRepo />}
    >
      <Card flush>
        <Loaded live={live}>
          {({ repos }) => (
            <Table
              rows={repos}
              getKey={({ id }) => id}
              empty={
                <Empty title="No repositories yet" icon={FolderGit2}>
                  {mayAdd ? "Choose “Add a repository”" : "Ask an admin"} to connect one on GitHub, Gitea or Forgejo.
                </Empty>
              }
              columns={[
                {
                  title: "Repository",
                  kind: "main",
                  cell: ({ name, url, problem }) => (
                    <NameCell name={name} link={`repos/${name}`}>
                      {printable(problem || url)}
                    </NameCell>
                  ),
                },
                { title: "Status", cell: (repo) => <RepoBadge repo={repo} /> },
                { title: "Pools", cell: ({ pools }) => pools.join(", ") },
                { title: "Need a go-ahead", kind: "number", cell: (repo) => repo.waitingPullRequests },
                { title: "Last read", kind: "number", cell: ({ syncedAt }) => <Time at={syncedAt} /> },
              ]}
            />
          )}
        </Loaded>
      </Card>
    </Page>
  );
}

export function RepoBadge({ repo: { problem } }: { repo: Repo }) {
  return problem ? <Badge label="Failing" tone="bad" /> : <Badge label="Connected" tone="good" />;
}
