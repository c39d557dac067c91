import { GitPullRequest } from "lucide-preact";
import { shortenCommit } from "../../../model/repos.js";
import { printable } from "../../../model/text.js";
import { type OpenPullRequest, PullRequestState, type Repo } from "../../../proto/gen/muster/v1/repo_service_pb.js";
import { Action } from "../../components/action.js";
import { Badge, type BadgeStyle } from "../../components/badge.js";
import { Empty } from "../../components/empty.js";
import { Notice } from "../../components/notice.js";
import { Card } from "../../components/page.js";
import { ForgeLink } from "../../components/revision.js";
import { Table } from "../../components/table.js";
import { Time } from "../../components/time.js";
import { client } from "../../data/client.js";

const STYLES: Record<PullRequestState, BadgeStyle> = {
  [PullRequestState.UNSPECIFIED]: { label: "Unknown", tone: "quiet" },
  [PullRequestState.ALLOWED]: { label: "Allowed", tone: "good" },
  [PullRequestState.WAITING]: { label: "Needs a go-ahead", tone: "warn" },
  [PullRequestState.IGNORED]: { label: "Not run", tone: "quiet" },
};

export function PullRequests({ repo, mayAllow }: { repo: Repo; mayAllow: boolean }) {
  return (
    <Card title="Open pull requests" flush>
      <Table
        rows={repo.pullRequests}
        getKey={({ number }) => number}
        empty={<Empty title="None is open" icon={GitPullRequest} />}
        columns={[
          {
            title: "Pull request",
            kind: "main",
            cell: (pull) => (
              <div class="subject">
                <ForgeLink url={pull.url}>{printable(`#${pull.number} ${pull.title}`)}</ForgeLink>
                <small>{describeOrigin(pull)}</small>
              </div>
            ),
          },
          {
            title: "Status",
            cell: ({ state, allowedBy }) => (
              <>
                <Badge {...(STYLES[state] ?? STYLES[PullRequestState.UNSPECIFIED])} />
                {allowedBy && <small class="clipped">by {printable(allowedBy)}</small>}
              </>
            ),
          },
          { title: "Commit", cell: ({ commit }) => <code title={commit}>{shortenCommit(commit)}</code> },
          { title: "Changed", kind: "number", cell: ({ changedAt }) => <Time at={changedAt} /> },
          mayAllow && {
            title: "Actions",
            kind: "actions",
            cell: (pull) => pull.state !== PullRequestState.ALLOWED && <Allow repo={repo} pull={pull} />,
          },
        ]}
      />
    </Card>
  );
}

function describeOrigin({ author, fork, branch }: OpenPullRequest): string {
  return printable(`by ${author}${fork ? ", from a fork" : ""}, for ${branch}`);
}

/** The dialog keeps the commit that it was opened on, so that a later push is never allowed unseen. */
function Allow({ repo: { name, url }, pull }: { repo: Repo; pull: OpenPullRequest }) {
  const { number, commit } = pull;
  const body = (
    <>
      <p>
        This is for one commit, {describeOrigin(pull)}:{" "}
        <ForgeLink url={`${url}/commit/${commit}`}>
          <code>{commit}</code>
        </ForgeLink>
      </p>
      <Notice tone="warn">
        Its code then runs on your agents, with the secrets of the workspaces and triggers that it sets off. Read the
        whole pull request first.
      </Notice>
    </>
  );
  return (
    <Action
      label="Allow"
      subject={`#${number}`}
      confirmation={{
        title: `Let pull request #${number} run?`,
        body,
        verb: "Allow this commit",
        isDangerous: true,
        run: () => client.repos.allowPullRequest({ name, number, commit }),
      }}
    />
  );
}
