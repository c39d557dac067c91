import { toForgeName } from "../../model/repos.js";
import { counted } from "../../model/units.js";
import {
  type OpenPullRequest,
  PullRequestState,
  type Repo,
  RepoSchema,
} from "../../proto/gen/muster/v1/repo_service_pb.js";
import { formatAgo, formatSpan } from "./cells.js";
import { type Cell, type Columns, formatTable, type ResourceView } from "./print.js";

const PULL_COLUMNS: Columns<OpenPullRequest> = {
  NUMBER: (pull) => pull.number,
  STATE: describePullState,
  // A go-ahead takes the full hash.
  COMMIT: (pull) => pull.commit,
  INTO: (pull) => pull.branch,
  AUTHOR: (pull) => pull.author,
  TITLE: (pull) => pull.title,
};

export const REPO: ResourceView<typeof RepoSchema> = {
  schema: RepoSchema,
  none: "there are no repositories; see: muster repo add --help",
  columns: {
    NAME: (repo) => repo.name,
    URL: (repo) => repo.url,
    POOLS: (repo) => repo.pools.join(","),
    READ: (repo) => formatAgo(repo.syncedAt),
    WAITING: (repo) => repo.waitingPullRequests || "",
    PROBLEM: describeProblem,
  },
  fields: {
    Name: (repo) => repo.name,
    URL: (repo) => repo.url,
    Forge: (repo) => `${toForgeName(repo.forge)}, as ${repo.account}`,
    Pools: (repo) => repo.pools.join(", "),
    "Used by": (repo) => repo.usedBy.join(", ") || "nothing yet",
    Read: (repo) => `${formatAgo(repo.syncedAt)}, and every ${formatSpan(repo.pollInterval)}`,
    Webhook: (repo) => repo.webhookUrl,
    "Last event": (repo) => (repo.eventAt ? formatAgo(repo.eventAt) : "none yet"),
    "To send": (repo) => (repo.pendingReports > 0 ? counted(repo.pendingReports, "report") : ""),
    Problem: describeProblem,
    Added: (repo) => `${formatAgo(repo.createdAt)}, by ${repo.createdBy}`,
  },
  sections: (repo) => ({ "Open pull requests": formatTable(PULL_COLUMNS, repo.pullRequests) }),
};

function describeProblem({ problem }: Repo): Cell {
  return problem && { text: problem, colour: "red" };
}

function describePullState({ state, allowedBy }: OpenPullRequest): Cell {
  if (allowedBy) return `allowed by ${allowedBy}`;
  if (state === PullRequestState.WAITING) return { text: "waits for a go-ahead", colour: "yellow" };
  return state === PullRequestState.IGNORED ? { text: "not followed", colour: "dim" } : "followed";
}
