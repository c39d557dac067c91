import { create } from "@bufbuild/protobuf";
import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { FORGE_BY_NAME } from "../../../model/repos.js";
import {
  OpenPullRequestSchema,
  PullRequestState,
  type Repo,
  RepoSchema,
} from "../../../proto/gen/muster/v1/repo_service_pb.js";
import type { User } from "../../base/access/callers.js";
import { canSee, listWholePools } from "../../base/access/rights.js";
import { only, type Queries } from "../../platform/db/database.js";
import { toTimestamp } from "../../platform/db/timestamps.js";
import { findVisibleRepo } from "./common/access.js";
import type { RepoContext, RepoUse } from "./common/consumer.js";
import { EVENTS_PATH } from "./events.js";
import { type Head, selectOpenPulls } from "./store/head-store.js";
import { type RepoRow, type RepoWithHealth, selectReposWithHealth } from "./store/repo-store.js";

const MAX_PULLS = 200;
const STATES: Partial<Record<Head["state"], PullRequestState>> = {
  open: PullRequestState.ALLOWED,
  waiting: PullRequestState.WAITING,
  ignored: PullRequestState.IGNORED,
};

export async function listRepos(context: RepoContext, user: User): Promise<Repo[]> {
  const rows = await selectReposWithHealth(context.db, listWholePools(user));
  return rows.map((row) => toRepoMessage(context, user, row));
}

export async function getRepo(context: RepoContext, user: User, name: string): Promise<Repo> {
  const { db } = context;
  const repo = await findVisibleRepo(db, user, name);
  const uses = await listUses(context, db, repo);
  const pullRequests = (await selectOpenPulls(db, repo.id, MAX_PULLS)).map(({ pull, commit, branch, ...head }) =>
    create(OpenPullRequestSchema, {
      ...pull,
      commit,
      branch,
      fork: pull.isFork,
      state: STATES[head.state],
      allowedBy: (head.allowedCommit === commit && head.allowedBy) || "",
      changedAt: toTimestamp(head.changedAt),
    }),
  );
  const usedBy = uses.filter((use) => canSee(user, use)).map(({ description }) => description);
  return { ...(await describeRepo(context, db, user, repo.id)), usedBy, pullRequests };
}

export async function describeRepo(context: RepoContext, db: Queries, user: User, id: string): Promise<Repo> {
  return toRepoMessage(context, user, only(await selectReposWithHealth(db, null, id)));
}

export async function listUses(context: RepoContext, db: Queries, repo: RepoRow): Promise<RepoUse[]> {
  const consumers = await context.loadHeadConsumers();
  return (await Promise.all(consumers.map((consumer) => consumer.listUses(db, repo)))).flat();
}

function toRepoMessage({ settings }: RepoContext, user: User, row: RepoWithHealth): Repo {
  const { id, name, url, account, defaultBranch, createdBy, problem, pendingReports } = row;
  return create(RepoSchema, {
    id,
    name,
    url,
    account,
    defaultBranch,
    createdBy,
    problem,
    pendingReports,
    forge: FORGE_BY_NAME[row.forge],
    pools: row.pools.filter((pool) => canSee(user, { pool })),
    pollInterval: durationFromMs(row.pollIntervalMs),
    webhookUrl: `${settings.publicUrl ?? ""}${EVENTS_PATH}/${id}`,
    createdAt: toTimestamp(row.createdAt),
    syncedAt: toTimestamp(row.syncedAt),
    eventAt: toTimestamp(row.eventAt),
    waitingPullRequests: row.waitingPulls,
  });
}
